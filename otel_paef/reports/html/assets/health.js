// PAEF's five dimensions, one card each, with the measures that belong to it.

import { currentScope } from "./address.js";
import { measurePlot } from "./charts.js";
import { div, fold, footnote, heading, html, lead, quiet, rows, section, span, svg, tag } from "./dom.js";
import { noRuns } from "./empty.js";
import { source } from "./source.js";
import { counted, number } from "./wording.js";

/** @type {Record<MeasureView["status"], [string, string]>} */
const STATUSES = {
  alert: ["bad", "▲ Alert"],
  flagged: ["warn", "◆ Flagged"],
  errors: ["warn", "◆ Calls fail"],
  ok: ["good", "✓ OK"],
  learning: ["", "○ Learning"],
  "not measured": ["", "Not measured"],
};

/** @param {SeriesView} series @param {number} index */
function legendItem({ subject, detail, status, score, is_drawn }, index) {
  const sample = is_drawn && svg("polyline", { points: "0,4 22,4" });
  return html(
    "li",
    {},
    svg("svg", { "aria-hidden": true, viewBox: "0 0 22 8", class: `series-${index}` }, sample),
    span("", subject, quiet(detail)),
    // The tool score is about partial results alone, and would look perfect beside calls that failed.
    span("latest", status !== "ok" && tag(...STATUSES[status]), status !== "errors" && ` ${score.toFixed(2)}`),
  );
}

/** @param {SeriesView[]} series */
const legend = (series) => html("ul", { class: "legend" }, series.map(legendItem));

/** @param {MeasureView} measure */
function measureBlock(measure) {
  const others = measure.series.filter((series) => !series.is_drawn);
  const isLearning = measure.series.some((series) => series.status === "learning");
  const notes = [
    legend(measure.series.filter((series) => series.is_drawn)),
    others.length > 0 && fold(measure.name.split(" ")[0], `${number(others.length)} more`, legend(others)),
    isLearning && footnote(`Learning: it takes ${measure.learns_from} to call one healthy.`),
    footnote(`Plotted: ${measure.statistic}. Flagged when: ${measure.rule}.`),
  ];
  return div(
    "measure",
    html("header", {}, html("h3", {}, measure.question, " ", quiet(measure.name)), tag(...STATUSES[measure.status])),
    measure.plot
      ? div("readings", measurePlot(measure.plot, measure), div("", notes))
      : footnote(`Needs ${measure.needs}.`),
  );
}

/** @type {ViewMaker} */
export async function healthView() {
  const { runs, dimensions, unwatched } = await source.overview(currentScope());
  const title = heading("Health in five dimensions");
  if (!runs && !dimensions.some(({ measures }) => measures.some(({ plot }) => plot))) {
    return { title: "Health", content: [title, await noRuns("health")] };
  }
  const unwatchedRows = unwatched.map(({ subject, observations }) =>
    html("li", { class: "row" }, `${subject}: seen ${counted(observations, "time")}`),
  );
  return {
    title: "Health",
    content: [
      title,
      lead(
        "Slow decay that no single run shows. Each point is a window of runs: ◆ past its limit, ○ not full yet. ",
        "An alert rises only once chance is ruled out.",
      ),
      dimensions.map(({ name, measures }) =>
        html("article", { class: "card dimension" }, html("h2", {}, name), measures.map(measureBlock)),
      ),
      unwatched.length > 0 &&
        section(
          "Not watched, so no alert can rise for them",
          "Raise measures.max_agents or measures.max_tools, or keep ids out of names.",
          div("card", rows(unwatchedRows)),
        ),
    ],
  };
}

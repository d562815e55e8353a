// PAEF's five dimensions, one card each, with the measures that belong to it.

const STATUSES = {
  alert: ["bad", "▲ Alert"],
  flagged: ["warn", "◆ Flagged"],
  errors: ["warn", "◆ Calls fail"],
  ok: ["good", "✓ OK"],
  learning: ["", "○ Learning"],
  "not measured": ["", "Not measured"],
};

const statusTag = (status) => tag(...STATUSES[status]);

const legend = (all) =>
  html(
    "ul",
    { class: "legend" },
    all.map((series, index) =>
      html(
        "li",
        {},
        svg(
          "svg",
          { "aria-hidden": true, viewBox: "0 0 22 8", class: `series-${index}` },
          series.drawn && svg("polyline", { points: "0,4 22,4" }),
        ),
        html("span", {}, series.name, quiet(series.detail)),
        // The tool score is about partial results alone, and would look perfect beside calls that failed.
        html(
          "span",
          { class: "latest" },
          series.status !== "ok" && statusTag(series.status),
          series.status !== "errors" && ` ${series.score.toFixed(2)}`,
        ),
      ),
    ),
  );

function measureBlock(measure) {
  const others = measure.series.filter((series) => !series.drawn);
  const isLearning = measure.series.some((series) => series.status === "learning");
  return div(
    "measure",
    html("header", {}, html("h3", {}, measure.question, " ", quiet(measure.name)), statusTag(measure.status)),
    measure.plot
      ? div(
          "readings",
          measurePlot(measure),
          html(
            "div",
            {},
            legend(measure.series.filter((series) => series.drawn)),
            others.length > 0 &&
              html("details", {}, html("summary", {}, `${number(others.length)} more`), legend(others)),
            isLearning &&
              html("p", { class: "footnote" }, `Learning: it takes ${measure.learnsFrom} to call one healthy.`),
            html("p", { class: "footnote" }, `Plotted: ${measure.statistic}. Flagged when: ${measure.rule}.`),
          ),
        )
      : html("p", { class: "footnote" }, `Needs ${measure.needs}.`),
  );
}

async function healthView() {
  const { dimensions, unwatched } = await source.overview(currentPeriod());
  const unwatchedRow = ({ name, count, unit }) => html("li", { class: "row" }, `${name}: ${counted(count, unit)}`);
  return {
    title: "Health",
    content: [
      heading("Health in five dimensions"),
      lead(
        "Slow decay that no single run shows. Each point is a window of runs: ◆ past its limit, ○ not full yet. An alert rises only once chance is ruled out.",
      ),
      dimensions.map(({ name, measures }) =>
        html("article", { class: "card dimension" }, html("h2", {}, name), measures.map(measureBlock)),
      ),
      unwatched.length > 0 &&
        section(
          "Not watched, so no alert can rise for them",
          "Raise measures.max_agents or measures.max_tools, or keep ids out of names.",
          html("ol", { class: "card rows" }, unwatched.slice(0, PAGE_SIZE).map(unwatchedRow)),
        ),
    ],
  };
}

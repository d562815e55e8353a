// A group's rate over time, a rate's interval, and a measure's windows.

import { div, html, span, svg } from "./dom.js";
import { clock, counted, moment, number, percent, shortName } from "./wording.js";

const MOST_RELEASE_MARKS = 6;

/** @param {FailureGroup} group */
const highestRate = (group) => Math.max(0, ...group.trend.map(({ rate }) => rate));

/** One bar for each stretch of time. A stretch with no runs is blank. @param {FailureGroup} group */
export function trendBars(group) {
  const top = highestRate(group) || 1;
  const bars = group.trend.map(({ start_ms, runs, failed, rate }) =>
    html(
      "span",
      {
        class: runs ? "" : "empty",
        title: `From ${clock(start_ms)}: ${number(failed)} of ${counted(runs, "run")} (${percent(rate)})`,
      },
      failed > 0 && html("i", { style: { height: `${(100 * rate) / top}%` } }),
    ),
  );
  const label = `Its share of the runs over time, which reaches ${percent(highestRate(group))}`;
  return html("div", { class: `bars ${group.state}`, role: "img", "aria-label": label }, bars);
}

/** The bars with their axes, under the releases that were running. @param {FailureGroup} group @param {Overview} overview */
export function trendChart(group, { totals, releases }) {
  const [start, end] = [totals.start_ms ?? 0, totals.end_ms ?? 0];
  const own = releases
    .filter(({ service, name }) => service === group.group.service && group.releases.some((each) => each.name === name))
    .slice(-MOST_RELEASE_MARKS);
  const names = own.map(({ name }) => name);
  const lefts = [...own.map(({ first_ms }) => Math.max(0, (100 * (first_ms - start)) / (end - start || 1))), 100];
  const marks = own.map(({ name, first_ms }, index) => {
    const style = { left: `${lefts[index]}%`, width: `${lefts[index + 1] - lefts[index]}%` };
    const title = `Release ${name}, from ${clock(first_ms)}`;
    return html("div", { class: "release", style, title }, shortName(name, names));
  });
  return div(
    "chart",
    div("scale", span("", percent(highestRate(group))), span("", "0%")),
    div("area", marks, trendBars(group)),
    div("times", moment(start), moment((start + end) / 2), moment(end)),
  );
}

/** A line over the interval, with a dot at the rate. @param {Rate} rate @param {number} top The rate at the right end. */
export const intervalBar = ({ value, low, high }, top) =>
  html(
    "div",
    { class: "interval", "aria-hidden": true },
    html("i", { style: { left: `${(100 * low) / top}%`, width: `${(100 * (high - low)) / top}%` } }),
    html("b", { style: { left: `${(100 * value) / top}%` } }),
  );

/** @param {Point[]} points @param {number} index */
function plotLine(points, index) {
  const marks = points.map(({ x, y, flagged, provisional, caption }) => {
    const [title, kind] = [svg("title", {}, caption), provisional ? "provisional" : points.length > 12 && "hover"];
    return flagged
      ? svg("path", { class: "flag", d: `M${x} ${y}m0-4 4 4-4 4-4-4z` }, title)
      : svg("circle", { cx: x, cy: y, r: 3, class: kind }, title);
  });
  const line = svg("polyline", { points: points.map(({ x, y }) => `${x},${y}`).join(" ") });
  return svg("g", { class: `series-${index}` }, line, marks);
}

/** Draws what plots.py has laid out. @param {Plot} plot @param {MeasureView} measure */
export function measurePlot(plot, { statistic, threshold }) {
  /** @param {string} kind @param {number} y */
  const across = (kind, y) => svg("line", { class: kind, x1: plot.left, x2: plot.right, y1: y, y2: y });
  const anchors = plot.x_ticks[0][0] < plot.x_ticks[2][0] ? ["start", "middle", "end"] : ["middle"];
  const label = `${statistic} over time. The latest values follow.`;
  return svg(
    "svg",
    { class: "plot", viewBox: "0 0 420 148", role: "img", "aria-label": label },
    plot.y_ticks.map(([y, text]) => [
      across("grid", y),
      svg("text", { x: plot.left - 6, y: y + 3.5, "text-anchor": "end" }, text),
    ]),
    anchors.map((anchor, index) =>
      svg("text", { x: plot.x_ticks[index][0], y: plot.bottom + 16, "text-anchor": anchor }, plot.x_ticks[index][1]),
    ),
    plot.threshold_y !== null && [
      across("threshold", plot.threshold_y),
      svg("text", { class: "threshold", x: plot.left + 4, y: plot.threshold_y + 12 }, `threshold ${threshold}`),
    ],
    plot.lines.map(plotLine).reverse(),
  );
}

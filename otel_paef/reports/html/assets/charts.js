// A group's rate over time, and a measure's windows.

const MOST_RELEASE_MARKS = 6;

const highestRate = (group) => Math.max(0, ...group.trend.map(([, , , rate]) => rate));

/** One bar for each stretch of time. A stretch with no runs is blank. */
function trendBars(group) {
  const top = highestRate(group) || 1;
  const bar = ([start, runs, failed, rate]) =>
    html(
      "span",
      {
        class: runs ? "" : "empty",
        title: `From ${clock(start)}: ${number(failed)} of ${counted(runs, "run")} (${percent(rate, 1)})`,
      },
      failed > 0 && html("i", { style: { height: `${(100 * rate) / top}%` } }),
    );
  const label = `Its share of the runs over time, which reaches ${percent(highestRate(group), 1)}`;
  return html("div", { class: `bars ${group.state}`, role: "img", "aria-label": label }, group.trend.map(bar));
}

/** The bars with their axes, under the releases that were running. */
function trendChart(group, { start, end, releases }) {
  const own = releases
    .filter((release) => release.service === group.service && group.releases.some(({ name }) => name === release.name))
    .slice(-MOST_RELEASE_MARKS);
  const place = (time) => (100 * (time - start)) / (end - start || 1);
  const mark = (release, index) => {
    const left = Math.max(0, place(release.start));
    const style = { left: `${left}%`, width: `${(own[index + 1] ? place(own[index + 1].start) : 100) - left}%` };
    return html(
      "div",
      { class: "release", style, title: `Release ${release.name}, from ${clock(release.start)}` },
      release.name,
    );
  };
  return div(
    "chart",
    div("scale", html("span", {}, percent(highestRate(group), 1)), html("span", {}, "0%")),
    div("area", own.map(mark), trendBars(group)),
    div("times", moment(start), moment((start + end) / 2), moment(end)),
  );
}

/** Draws what plots.py has laid out. */
function measurePlot({ plot, statistic, threshold }) {
  const across = (kind, y) => svg("line", { class: kind, x1: plot.left, x2: plot.right, y1: y, y2: y });
  const anchors = plot.x_ticks[0][0] < plot.x_ticks[2][0] ? ["start", "middle", "end"] : ["middle"];
  const point = ([x, y, flagged, provisional, caption], _, all) =>
    flagged
      ? svg("path", { class: "flag", d: `M${x} ${y}m0-4 4 4-4 4-4-4z` }, svg("title", {}, caption))
      : svg(
          "circle",
          { cx: x, cy: y, r: 3, class: provisional ? "provisional" : all.length > 12 && "hover" },
          svg("title", {}, caption),
        );
  const line = (points, index) =>
    svg(
      "g",
      { class: `series-${index}` },
      svg("polyline", { points: points.map(([x, y]) => `${x},${y}`).join(" ") }),
      points.map(point),
    );
  return svg(
    "svg",
    {
      class: "plot",
      viewBox: "0 0 420 148",
      role: "img",
      "aria-label": `${statistic} over time. The latest values follow.`,
    },
    plot.y_ticks.map(([y, text]) => [
      across("grid", y),
      svg("text", { x: plot.left - 6, y: y + 3.5, "text-anchor": "end" }, text),
    ]),
    anchors.map((anchor, index) =>
      svg("text", { x: plot.x_ticks[index][0], y: plot.bottom + 16, "text-anchor": anchor }, plot.x_ticks[index][1]),
    ),
    threshold !== null && [
      across("threshold", plot.threshold_y),
      svg("text", { class: "threshold", x: plot.left + 4, y: plot.threshold_y + 12 }, `threshold ${threshold}`),
    ],
    plot.lines.map(line).reverse(),
  );
}

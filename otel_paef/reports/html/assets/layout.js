// Places a run's steps. Time runs down the page, and steps that ran side by side share a row.
// An edge to the next row goes straight there; a longer one takes a lane in the left margin.

const NODE = { width: 280, narrowest: 200, height: 52, across: 14, down: 34 };
const MARGIN = 14;

function layOut(steps, available) {
  const columns = Math.max(1, Math.floor((available - 90) / (NODE.narrowest + NODE.across)));
  const rows = intoRows(steps, columns);
  const nodes = new Map(rows.flatMap((row, r) => row.map((step, c) => [step.index, { step, row: r, column: c }])));
  const edges = steps.flatMap((step) =>
    step.uses
      .filter(([source]) => nodes.has(source))
      .map(([source, evidence]) => ({ from: nodes.get(source), to: nodes.get(step.index), evidence })),
  );

  const lanes = assignLanes(edges.filter((edge) => edge.to.row - edge.from.row !== 1));
  const laneWidth = Math.min(12, available / 6 / lanes);
  const left = MARGIN + (lanes ? lanes * laneWidth + 14 : 0);
  const widest = rows.reduce((most, row) => Math.max(most, row.length), 1);
  const share = (available - left - MARGIN + NODE.across) / widest - NODE.across;
  const width = Math.max(NODE.narrowest, Math.min(NODE.width + (widest === 1 ? 30 : 0), share));
  for (const node of nodes.values()) {
    node.x = left + node.column * (width + NODE.across);
    node.y = MARGIN + node.row * (NODE.height + NODE.down);
    node.width = width;
  }
  for (const edge of edges) {
    edge.path = edge.lane === undefined ? directPath(edge) : lanePath(edge, left - 20 - edge.lane * laneWidth);
    // Packed lanes would drown out the edges of the selected step and of the failure.
    edge.faint = edge.lane !== undefined && laneWidth < 6;
  }
  return {
    nodes,
    rows: rows.map((row) => row.map((step) => nodes.get(step.index))),
    edges,
    width: Math.max(available, left + widest * (width + NODE.across)),
    height: rows.length * (NODE.height + NODE.down) - NODE.down + 2 * MARGIN,
  };
}

function intoRows(steps, columns) {
  const rows = [];
  const sources = (step) => step.uses.map(([source]) => source);
  for (const step of steps) {
    const row = rows.at(-1);
    const beside = (other) =>
      !sources(step).includes(other.index) &&
      ((step.start < other.start + other.duration && other.start < step.start + step.duration) ||
        (step.type === "EXEC" && step.uses.length && String(sources(step)) === String(sources(other))));
    if (row && row.length < columns && row.every(beside)) row.push(step);
    else rows.push([step]);
  }
  return rows;
}

/** Edges from one step share a lane, and short ones lie innermost. Returns the number of lanes. */
function assignLanes(edges) {
  const bundles = [...Map.groupBy(edges, (edge) => edge.from)].map(([from, members]) => ({
    members,
    top: from.row,
    bottom: members.reduce((lowest, edge) => Math.max(lowest, edge.to.row), from.row),
  }));
  const lanes = [];
  for (const bundle of bundles.sort((a, b) => a.bottom - a.top - (b.bottom - b.top))) {
    let lane = lanes.findIndex((taken) => taken.every(({ top, bottom }) => bottom < bundle.top || top > bundle.bottom));
    if (lane < 0) lane = lanes.push([]) - 1;
    lanes[lane].push(bundle);
    for (const edge of bundle.members) edge.lane = lane;
  }
  return lanes.length;
}

function directPath({ from, to }) {
  const shift = Math.sign(to.column - from.column) * 34;
  const [x1, x2] = [from.x + from.width / 2 + shift, to.x + to.width / 2 - shift];
  const [y1, y2] = [from.y + NODE.height, to.y - ARROW];
  const turn = y1 + 15;
  if (x1 === x2) return `M${x1} ${y1}V${y2}`;
  return roundedPath([[x1, y1], [x1, turn], [x2, turn], [x2, y2]]);
}

/** A step that is not first in its row reaches the margin through the gap under or over the row. */
function lanePath({ from, to }, x) {
  const [under, over] = [from.y + NODE.height + 9, to.y - ARROW - 5];
  const leaving = from.column
    ? [[from.x + 20, from.y + NODE.height], [from.x + 20, under], [x, under]]
    : [[from.x, from.y + 38], [x, from.y + 38]];
  const arriving = to.column
    ? [[x, over], [to.x + 30, over], [to.x + 30, to.y - ARROW]]
    : [[x, to.y + 22], [to.x - ARROW, to.y + 22]];
  return roundedPath([...leaving, ...arriving]);
}

/** Edges stop this far short of their step, and the arrowhead covers the rest. */
const ARROW = 8;

function roundedPath(points) {
  const toward = ([x, y], [x2, y2]) => {
    const share = Math.min(0.5, 7 / Math.hypot(x2 - x, y2 - y));
    return `${x + (x2 - x) * share} ${y + (y2 - y) * share}`;
  };
  const corners = points.slice(1, -1).map((at, i) => `L${toward(at, points[i])}Q${at} ${toward(at, points[i + 2])}`);
  return `M${points[0]}${corners.join("")}L${points.at(-1)}`;
}

// Arranges a run's steps. Time runs down the page, and steps that ran side by side share a row. The browser
// sizes the boxes, so that no label is cut. An edge to the next row goes straight there; a longer one takes
// a lane in the left margin.

const NARROWEST_NODE = 220;
/** Edges stop this far short of their step, and the arrowhead covers the rest. */
export const ARROW = 8;

/** On a narrow screen the step's panel is a sheet that opens on request. Keep it equal to the width in run.css. */
export const isNarrow = () => matchMedia("(max-width: 900px)").matches;

/** @param {Step[]} steps @param {HTMLElement[]} elements One for each step. @param {Link[]} links @param {number} available */
export function layOut(steps, elements, links, available) {
  let position = 0;
  const rows = intoRows(steps, Math.max(1, Math.floor((available - 90) / NARROWEST_NODE))).map((each, row) =>
    each.map((step, column) => ({ step, row, column, element: elements[position++] })),
  );
  const nodes = new Map(rows.flat().map((node) => [node.step.index, node]));
  /** @type {GraphEdge[]} */
  const edges = links.flatMap(([source, target, kind]) => {
    const [from, to] = [nodes.get(source), nodes.get(target)];
    return from && to ? [{ from, to, kind }] : [];
  });
  const lanes = assignLanes(edges.filter((edge) => edge.to.row - edge.from.row !== 1));
  const laneWidth = Math.min(12, available / 9 / lanes);
  const margin = lanes ? lanes * laneWidth + 16 : 0;
  for (const edge of edges) {
    if (edge.lane === undefined) continue;
    edge.x = margin - 20 - edge.lane * laneWidth;
    // Many lanes would drown out the edges of the selected step and of the failure.
    edge.faint = lanes > 3;
  }
  return { rows, edges, margin };
}

/** @param {Step[]} steps @param {number} columns */
function intoRows(steps, columns) {
  /** @type {Step[][]} */
  const rows = [];
  /** @param {Step} step */
  const sources = (step) => step.uses.map(([source]) => source);
  for (const step of steps) {
    const row = rows.at(-1);
    /** @param {Step} other */
    const beside = (other) =>
      !sources(step).includes(other.index) &&
      ((step.start < other.start + other.duration && other.start < step.start + step.duration) ||
        (step.type === "EXEC" && step.uses.length && String(sources(step)) === String(sources(other))));
    if (row && row.length < columns && row.every(beside)) row.push(step);
    else rows.push([step]);
  }
  return rows;
}

/** Edges from one step share a lane, and short ones lie innermost. Returns the number of lanes. @param {GraphEdge[]} edges */
function assignLanes(edges) {
  const bundles = [...Map.groupBy(edges, (edge) => edge.from)].map(([from, members]) => ({
    members,
    top: from.row,
    bottom: members.reduce((lowest, edge) => Math.max(lowest, edge.to.row), from.row),
  }));
  /** @type {Array<typeof bundles>} */
  const lanes = [];
  for (const bundle of bundles.sort((a, b) => a.bottom - a.top - (b.bottom - b.top))) {
    let lane = lanes.findIndex((taken) => taken.every(({ top, bottom }) => bottom < bundle.top || top > bundle.bottom));
    if (lane < 0) lane = lanes.push([]) - 1;
    lanes[lane].push(bundle);
    for (const edge of bundle.members) edge.lane = lane;
  }
  return lanes.length;
}

/** @param {GraphNode} node */
const boxOf = ({ element, column }) => ({
  x: element.offsetLeft,
  y: element.offsetTop,
  width: element.offsetWidth,
  height: element.offsetHeight,
  column,
});
/** @typedef {ReturnType<typeof boxOf>} Box */

/** An edge's path. Call it once the nodes are on the page. @param {GraphEdge} edge */
export const edgePath = ({ from, to, x }) =>
  x === undefined ? directPath(boxOf(from), boxOf(to)) : lanePath(boxOf(from), boxOf(to), x);

/** @param {Box} from @param {Box} to */
function directPath(from, to) {
  const [left, right] = [Math.max(from.x, to.x), Math.min(from.x + from.width, to.x + to.width)];
  const [y1, y2] = [from.y + from.height, to.y - ARROW];
  if (right - left > 60) return `M${(left + right) / 2} ${y1}V${y2}`;
  const shift = Math.sign(to.x - from.x) * 34;
  const [x1, x2] = [from.x + from.width / 2 + shift, to.x + to.width / 2 - shift];
  return roundedPath([
    [x1, y1],
    [x1, y1 + 10],
    [x2, y1 + 10],
    [x2, y2],
  ]);
}

/** A path along the margin. A step that is not first in its row gets there through the gap under or over the row.
 * @param {Box} from @param {Box} to @param {number} x */
function lanePath(from, to, x) {
  const bottom = from.y + from.height;
  const [under, over] = [bottom + 7, to.y - ARROW - 5];
  const leaving = from.column
    ? [
        [from.x + 20, bottom],
        [from.x + 20, under],
        [x, under],
      ]
    : [
        [from.x, bottom - 12],
        [x, bottom - 12],
      ];
  const arriving = to.column
    ? [
        [x, over],
        [to.x + 30, over],
        [to.x + 30, to.y - ARROW],
      ]
    : [
        [x, to.y + 14],
        [to.x - ARROW, to.y + 14],
      ];
  return roundedPath([...leaving, ...arriving]);
}

/** @param {number[][]} points */
function roundedPath(points) {
  /** @param {number[]} corner @param {number[]} next */
  const toward = ([x, y], [x2, y2]) => {
    const share = Math.min(0.5, 7 / Math.hypot(x2 - x, y2 - y));
    return `${x + (x2 - x) * share} ${y + (y2 - y) * share}`;
  };
  const corners = points.slice(1, -1).map((at, i) => `L${toward(at, points[i])}Q${at} ${toward(at, points[i + 2])}`);
  return `M${points[0]}${corners.join("")}L${points.at(-1)}`;
}

// Draws a run's steps. A failure shows in words, symbols, border and line weight as well as colour.

import { all, button, div, dotted, html, marked, quiet, refill, span, svg } from "./dom.js";
import { ARROW, edgePath, layOut } from "./layout.js";
import { contentOf, spreadRoute, stepsOf } from "./runs.js";
import { prose, stepLabel, verdictLabel } from "./wording.js";

/** Up to this many passes through an agent's loop are not worth numbering. */
const FEW_LOOPS = 3;

/** Fills `canvas`, which must be on the page. Returns a function that marks a step and returns its element.
 * @param {HTMLElement} canvas @param {Run} run @param {Step[]} shown @param {Step[]} path @param {SelectStep} onSelect */
export function drawGraph(canvas, run, shown, path, onSelect) {
  const steps = stepsOf(run);
  const shows = {
    agent: new Set(steps.map((step) => step.agent)).size > 1,
    loop: steps.some((step) => step.iteration >= FEW_LOOPS),
  };
  const elements = shown.map((step, position) => {
    const element = drawNode(run, step, path.length > 1 && step === path.at(-1), shows);
    element.addEventListener("click", () => onSelect(step.index, true));
    element.addEventListener("keydown", (event) => {
      const { key, altKey, metaKey } = event;
      const move = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, Home: -position, End: shown.length }[key];
      if (move === undefined || altKey || metaKey) return;
      event.preventDefault();
      onSelect(shown[Math.max(0, Math.min(position + move, shown.length - 1))].index, false);
    });
    return element;
  });
  const { rows, edges, margin } = layOut(shown, elements, linksOf(steps), canvas.clientWidth);
  const edgeLayer = svg("g");
  const markers = svg("defs", {}, arrowhead("arrow", 7), arrowhead("arrow-near", 8), arrowhead("arrow-spread", 13));
  const attributes = {
    class: "dag",
    role: "group",
    "aria-label": "Steps. Arrow keys move between them.",
    style: { paddingLeft: `${margin}px` },
  };
  const levels = rows.map((row) => div("level", ...row.map((node) => node.element)));
  refill(canvas, html("div", attributes, svg("svg", { "aria-hidden": true }, markers, edgeLayer), levels));
  const lines = edges.map((edge) =>
    svg("path", { class: `edge ${edge.kind}${edge.faint ? " faint" : ""}`, d: edgePath(edge) }),
  );
  refill(edgeLayer, lines);

  return (/** @type {number} */ index) => {
    const chosen = elements[shown.indexOf(steps[index])];
    for (const element of elements) {
      element.ariaPressed = String(element === chosen);
      element.tabIndex = element === chosen ? 0 : -1;
    }
    for (const [at, { from, to }] of edges.entries()) {
      lines[at].classList.toggle("near", from.element === chosen || to.element === chosen);
    }
    for (const onTop of [".near", ".spread"]) edgeLayer.append(...all(onTop, edgeLayer));
    return chosen;
  };
}

/** The graph's edges, and the way of each failure, which may lead where a finding points and no edge does.
 * @param {Step[]} steps */
function linksOf(steps) {
  /** @type {Map<string, Link>} */
  const links = new Map();
  /** @param {Link} link */
  const add = (...link) => links.set(`${link[0]} ${link[1]}`, link);
  for (const step of steps) {
    for (const [source, evidence] of step.uses) add(source, step.index, evidence === "order" ? "weak" : "");
  }
  for (const route of steps.map((step) => spreadRoute(step, steps))) {
    for (const [before, step] of route.slice(1).entries()) add(route[before].index, step.index, "spread");
  }
  return [...links.values()];
}

/** @param {string} id @param {number} size */
const arrowhead = (id, size) =>
  svg(
    "marker",
    {
      id,
      markerUnits: "userSpaceOnUse",
      markerWidth: ARROW,
      markerHeight: size,
      refX: 1,
      refY: size / 2,
      orient: "auto",
    },
    svg("path", { d: `M0 0L${ARROW} ${size / 2}L0 ${size}z` }),
  );

/** @param {Run} run @param {Step} step @param {boolean} isSymptom @param {{agent: boolean, loop: boolean}} shows */
function drawNode(run, step, isSymptom, shows) {
  const { heard, cited, passages, marks } = contentOf(run, step);
  const said = (step.type === "EXEC" && cited.at(-1)) || passages.at(-1);
  const kind = step.type === "EXEC" ? "tool" : "model";
  return button(
    { class: `node ${step.verdict}`, "data-span": step.span_id },
    heard && span("said", html("b", {}, "User: "), heard.slice(0, 300)),
    span(
      "title",
      html("strong", {}, stepLabel(step)),
      quiet(dotted(kind, shows.agent && step.agent, shows.loop && `loop ${step.iteration + 1}`)),
      isSymptom ? span("verdict", "◎ Symptom") : verdictLabel(step.verdict),
    ),
    step.evidence && span("why", prose(step.evidence, stepsOf(run))),
    said && span("said", marked(said.text.slice(0, 300), marks)),
  );
}

export const graphKey = () =>
  Object.entries({ spread: "the failure spreads", plain: "uses the output", weak: "order in time only" }).map(
    ([kind, meaning]) =>
      span("", svg("svg", { "aria-hidden": true }, svg("path", { class: `edge ${kind}`, d: "M0 4H26" })), meaning),
  );

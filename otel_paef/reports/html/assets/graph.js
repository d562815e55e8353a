// Draws a run's steps as SVG. A failure shows in words, symbols, border and line weight as well as colour.

const ruler = document.createElement("canvas").getContext("2d");
const FONT_FAMILY = getComputedStyle(document.body).fontFamily;

function fitted(text, width, size) {
  ruler.font = `600 ${size}px ${FONT_FAMILY}`;
  const letters = [...text].slice(0, 80);
  if (ruler.measureText(text).width <= width) return text;
  while (letters.length && ruler.measureText(`${letters.join("")}…`).width > width) letters.pop();
  return `${letters.join("")}…`;
}

/** Returns the drawing, and `mark(index)`, which selects a step in it and returns its element. */
function drawGraph(steps, shown, path, available, onSelect) {
  const layout = layOut(shown, available);
  const hops = (route) => route.slice(1).map((step, i) => `${route[i].index} ${step.index}`);
  const spreading = new Set(steps.flatMap((step) => hops(spreadRoute(step, steps))));
  const spreads = ({ from, to }) => spreading.has(`${from.step.index} ${to.step.index}`);
  const severalAgents = new Set(steps.map((step) => step.agent)).size > 1;

  const { edges } = layout;
  for (const edge of edges) {
    const kind = spreads(edge) ? "spread" : edge.evidence === "order" ? "weak" : "";
    const title = `${stepLabel(edge.from.step)} → ${stepLabel(edge.to.step)}: ${edgeEvidence(edge.evidence)}`;
    edge.element = svg("path", { class: `edge ${kind}${edge.faint ? " faint" : ""}`, d: edge.path }, svg("title", {}, title));
  }
  const nodes = [...layout.nodes.values()];
  nodes.forEach((node, position) => {
    node.element = drawNode(node, path.length > 1 && node.step === path.at(-1), severalAgents);
    node.element.addEventListener("click", () => onSelect(node.step.index));
    node.element.addEventListener("keydown", (event) => {
      const moves = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, Home: -position, End: nodes.length };
      if (!(event.key in moves) || event.altKey || event.metaKey) return;
      event.preventDefault();
      onSelect(nodes[Math.max(0, Math.min(position + moves[event.key], nodes.length - 1))].step.index);
    });
  });

  const edgeLayer = svg("g", {}, edges.map((edge) => edge.element));
  const element = svg(
    "svg",
    { class: "dag", width: layout.width, height: layout.height, role: "group", "aria-label": "Steps. Arrow keys move between them." },
    svg("defs", {}, arrowhead("arrow", 7), arrowhead("arrow-near", 8), arrowhead("arrow-spread", 13)),
    edgeLayer,
    nodes.map((node) => node.element),
    layout.rows.map((row) => drawEvidence(row, steps, layout.width)),
  );

  function mark(index) {
    const chosen = layout.nodes.get(index);
    for (const node of nodes) {
      node.element.setAttribute("aria-pressed", node === chosen);
      node.element.setAttribute("tabindex", node === chosen ? 0 : -1);
    }
    for (const edge of edges) edge.element.classList.toggle("near", edge.from === chosen || edge.to === chosen);
    for (const onTop of [".near", ".spread"]) edgeLayer.append(...edgeLayer.querySelectorAll(onTop));
    return chosen.element;
  }
  return { element, mark };
}

const arrowhead = (id, size) =>
  svg(
    "marker",
    { id, markerUnits: "userSpaceOnUse", markerWidth: ARROW, markerHeight: size, refX: 1, refY: size / 2, orient: "auto" },
    svg("path", { d: `M0 0L${ARROW} ${size / 2}L0 ${size}z` }),
  );

function drawNode({ step, x, y, width }, isSymptom, severalAgents) {
  const state = isSymptom ? "◎ Symptom" : VERDICTS[step.verdict];
  const details = [words(step.category), step.iteration && `loop ${step.iteration + 1}`, severalAgents && step.agent];
  const detail = details.filter(Boolean).join(" · ");
  const label = `${stepLabel(step)}, ${step.type}, ${words(step.verdict)}, ${outOfFive(step.score)}`;
  ruler.font = `600 12px ${FONT_FAMILY}`;
  const stateWidth = ruler.measureText(state).width + 8;
  return svg(
    "g",
    { class: `node ${step.verdict}`, transform: `translate(${x} ${y})`, role: "button", "aria-label": label, "data-span": step.id },
    svg("title", {}, [label, detail, step.evidence].filter(Boolean).join("\n")),
    svg("rect", { class: "ring", x: -5, y: -5, width: width + 10, height: NODE.height + 10, rx: 12 }),
    svg("rect", { class: "box", width, height: NODE.height, rx: 8 }),
    svg("text", { x: 13, y: 22 }, fitted(stepLabel(step), width - 30 - step.type.length * 7, 13)),
    svg("text", { class: "type", x: width - 11, y: 21, "text-anchor": "end" }, step.type),
    svg("text", { class: "state", x: 13, y: 41 }, state),
    svg("text", { class: "detail", x: 13 + stateWidth, y: 41 }, fitted(detail, width - 54 - stateWidth, 11.5)),
    svg("text", { class: "state", x: width - 11, y: 41, "text-anchor": "end" }, step.score?.toFixed(1) ?? "–"),
  );
}

/** Beside the row, where there is room. The panel always has it. */
function drawEvidence(row, steps, available) {
  const { x, y, width } = row.at(-1);
  const left = x + width + 16;
  const said = row.map((node) => node.step).filter((step) => step.evidence);
  if (!said.length || available - left < 190) return null;
  const text = said.map((step) => (row.length > 1 ? `${step.index + 1}: ` : "") + step.evidence).join(" ");
  return svg(
    "foreignObject",
    { x: left, y: y - 2, width: available - left - MARGIN, height: NODE.height + 4 },
    html("div", { class: "aside" }, html("span", {}, prose(text, steps))),
  );
}

function graphKey() {
  const line = (kind, meaning) =>
    html("span", {}, svg("svg", { "aria-hidden": true }, svg("path", { class: `edge ${kind}`, d: "M0 4H26" })), meaning);
  return [line("spread", "the failure spreads"), line("", "uses the output"), line("weak", "order in time only")];
}

// Draws a run's steps. A failure shows in words, symbols, border and line weight as well as colour.

/** Up to this many passes through an agent's loop are not worth numbering. */
const FEW_LOOPS = 3;

/** Fills `canvas`, which must be on the page. Returns a function that marks a step and returns its element. */
function drawGraph(canvas, steps, shown, path, onSelect) {
  const { nodes: byIndex, rows, edges, margin } = layOut(shown, linksOf(steps), canvas.clientWidth);
  const nodes = [...byIndex.values()];
  const shows = {
    agent: new Set(steps.map((step) => step.agent)).size > 1,
    loop: steps.some((step) => step.iteration >= FEW_LOOPS),
  };
  nodes.forEach((node, position) => {
    node.element = drawNode(node.step, steps, path.length > 1 && node.step === path.at(-1), shows);
    node.element.addEventListener("click", () => onSelect(node.step.index, true));
    node.element.addEventListener("keydown", (event) => {
      const moves = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, Home: -position, End: nodes.length };
      if (!(event.key in moves) || event.altKey || event.metaKey) return;
      event.preventDefault();
      onSelect(nodes[Math.max(0, Math.min(position + moves[event.key], nodes.length - 1))].step.index, false);
    });
  });

  const edgeLayer = svg("g");
  const markers = svg("defs", {}, arrowhead("arrow", 7), arrowhead("arrow-near", 8), arrowhead("arrow-spread", 13));
  const attributes = {
    class: "dag",
    role: "group",
    "aria-label": "Steps. Arrow keys move between them.",
    style: { paddingLeft: `${margin}px` },
  };
  const levels = rows.map((row) =>
    div(
      "level",
      row.map((node) => node.element),
    ),
  );
  refill(canvas, html("div", attributes, svg("svg", { "aria-hidden": true }, markers, edgeLayer), levels));

  for (const node of nodes) {
    const { offsetLeft: x, offsetTop: y, offsetWidth: width, offsetHeight: height } = node.element;
    Object.assign(node, { x, y, width, height });
  }
  for (const edge of edges) {
    edge.element = edgeLayer.appendChild(
      svg("path", { class: `edge ${edge.kind}${edge.faint ? " faint" : ""}`, d: edgePath(edge) }),
    );
  }

  return (index) => {
    const chosen = byIndex.get(index);
    for (const node of nodes) {
      node.element.ariaPressed = node === chosen;
      node.element.tabIndex = node === chosen ? 0 : -1;
    }
    for (const edge of edges) edge.element.classList.toggle("near", edge.from === chosen || edge.to === chosen);
    for (const onTop of [".near", ".spread"]) edgeLayer.append(...edgeLayer.querySelectorAll(onTop));
    return chosen.element;
  };
}

/** The graph's edges, and the way of each failure, which may lead where a finding points and no edge does. */
function linksOf(steps) {
  const uses = steps.flatMap((step) =>
    step.uses.map(([source, evidence]) => [source, step.index, evidence === "order" ? "weak" : ""]),
  );
  const hops = (route) => route.slice(1).map((step, i) => [route[i].index, step.index, "spread"]);
  const spreads = steps.flatMap((step) => hops(spreadRoute(step, steps)));
  return [...new Map([...uses, ...spreads].map((link) => [`${link[0]} ${link[1]}`, link])).values()];
}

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

function drawNode(step, steps, isSymptom, shows) {
  const { heard, cited, passages, marks } = contentOf(step);
  const said = (step.type === "EXEC" && cited.at(-1)) || passages.at(-1);
  const line = (kind, ...children) => html("span", { class: kind }, children);
  return button(
    { class: `node ${step.verdict}`, "data-span": step.id },
    heard && line("said", html("b", {}, "User: "), heard),
    line(
      "title",
      html("strong", {}, stepLabel(step)),
      quiet(
        dotted(
          step.type === "EXEC" ? "tool" : "model",
          shows.agent && step.agent,
          shows.loop && `loop ${step.iteration + 1}`,
        ),
      ),
      isSymptom ? line("verdict", "◎ Symptom") : verdictLabel(step.verdict),
    ),
    step.evidence && line("why", prose(step.evidence, steps)),
    said && line("said", marked(said[1].slice(0, 300), marks)),
  );
}

function graphKey() {
  const line = (kind, meaning) =>
    html(
      "span",
      {},
      svg("svg", { "aria-hidden": true }, svg("path", { class: `edge ${kind}`, d: "M0 4H26" })),
      meaning,
    );
  return [line("spread", "the failure spreads"), line("", "uses the output"), line("weak", "order in time only")];
}

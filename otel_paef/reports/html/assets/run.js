// One run: its summary, the path from root cause to symptom, the graph and the selected step.

const BASES = { structure: "structure only", content: "structure and content", judge: "content, with a judge" };
const PATH_ENDS = 3;

let redrawRun = () => {};

function showRun(run) {
  const steps = stepsOf(run);
  const path = failurePath(run, steps);
  const failing = steps.filter((step) => ["root_cause", "propagated", "recovered"].includes(step.verdict));
  const involved = new Set(failing.flatMap((step) => spreadRoute(step, steps)));
  const troubled = steps.filter((step) => involved.has(step));
  const canvas = html("div", { class: "canvas" });
  const panel = html("aside", { class: "card step", "aria-label": "Selected step", tabindex: 0 });
  const onlyTroubled = html("input", { type: "checkbox", onchange: () => draw() });
  let selected = run.rootCause ?? troubled[0]?.index ?? 0;
  let graph;

  function draw() {
    if (onlyTroubled.checked && !troubled.includes(steps[selected])) selected = troubled[0].index;
    graph = drawGraph(steps, onlyTroubled.checked ? troubled : steps, path, canvas.clientWidth - 17, select);
    canvas.replaceChildren(graph.element);
    describe();
  }

  function describe() {
    panel.replaceChildren(stepPanel(run, steps, steps[selected], select));
    panel.scrollTop = 0;
    return graph.mark(selected);
  }

  function select(index) {
    selected = index;
    if (onlyTroubled.checked && !troubled.includes(steps[index])) {
      onlyTroubled.checked = false;
      draw();
    }
    const node = describe();
    node.focus({ preventScroll: true });
    const { top } = node.getBoundingClientRect();
    const isFar = top < -innerHeight / 4 || top > innerHeight * 1.25;
    node.scrollIntoView({ block: isFar ? "center" : "nearest", inline: "nearest" });
  }

  const canHide = troubled.length > 0 && troubled.length < steps.length;
  const key = html("div", { class: "key" }, graphKey(), canHide && html("label", {}, onlyTroubled, "Only failing steps"));
  byId("run-view").replaceChildren(
    html(
      "div",
      {},
      runToolbar(run, steps[selected]),
      html("h1", { tabindex: -1 }, verdictLabel(run.verdict), prose(run.summary, steps)),
      runFacts(run),
      !run.complete && html("p", { class: "note" }, "This is part of a run: some of its spans had not arrived."),
      run.departure && html("p", { class: "note" }, prose(run.departure, steps)),
      path.length > 0 && pathList(path, select),
      steps.length > 0 && html("div", { class: "workspace" }, html("div", { class: "card" }, key, canvas), panel),
    ),
  );
  redrawRun = steps.length ? draw : () => {};
  redrawRun();
}

function runToolbar(run, firstShown) {
  const position = list.matches.indexOf(run);
  const neighbour = (id, text, key, other) =>
    position >= 0 && other && html("a", { id, class: "button", href: runAddress(other), title: `Key: ${key}` }, text);
  const spanId = run.rootCause === null ? run.top : firstShown.id;
  return html(
    "div",
    { class: "toolbar" },
    html("a", { href: list.address, title: "Key: Esc" }, "← Runs"),
    neighbour("previous-run", "Previous run", "k", list.matches[position - 1]),
    neighbour("next-run", "Next run", "j", list.matches[position + 1]),
    data.traceUrl && backendLink(run, spanId, "Open the trace ↗", { id: "trace-link", class: "button" }),
  );
}

const runFacts = (run) =>
  facts([
    ["Service and agent", whereOf(run)],
    ["Case", run.case],
    ["Start (UTC)", clock(run.start)],
    ["Duration", duration(run.duration)],
    ["Steps", number(run.stepRows.length)],
    ["Score", outOfFive(run.score)],
    ["Cascade score", run.cascade?.toFixed(2)],
    ["Based on", BASES[run.basis]],
    ["Trace", html("code", {}, run.id)],
  ]);

function pathList(path, onSelect) {
  const item = (step) => {
    const role = step.verdict === "root_cause" ? "Root cause: " : step === path.at(-1) && "Symptom: ";
    const attributes = { type: "button", class: step.verdict, onclick: () => onSelect(step.index) };
    return html("li", {}, html("button", attributes, role && html("strong", {}, role), stepLabel(step)));
  };
  const between = path.length - 2 * PATH_ENDS;
  const items =
    between > 1
      ? [...path.slice(0, PATH_ENDS).map(item), html("li", { class: "quiet" }, `${between} more`), ...path.slice(-PATH_ENDS).map(item)]
      : path.map(item);
  return html("ol", { class: "path", "aria-label": "From root cause to symptom" }, items);
}

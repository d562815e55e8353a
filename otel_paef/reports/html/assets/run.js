// One run: what failed, the path from root cause to symptom, the graph and the selected step.

const BASES = { structure: "its structure only", judge: "by rules and the judge" };
const PATH_ENDS = 2;
const SHORT_REQUEST = 160;

/** On a narrow screen the step's panel is a sheet that opens on request. Keep it equal to the width in run.css. */
const isNarrow = () => matchMedia("(max-width: 900px)").matches;

/** The list that the run was opened from: its runs, its name and its address. */
async function originOf(parameters) {
  const { from } = parameters;
  if (from === "review") return { runs: await riskiestRuns(true), name: "Review", address: addressOf("review") };
  const list = listFor(parameters, true);
  await list.fill(rowsAskedFor(parameters));
  const position = list.runs.findIndex((run) => run.id === parameters.trace);
  if (position >= 0) await list.fill(position + 2);
  const rows = position >= rowsAskedFor(parameters) ? position + PAGE_SIZE : parameters.rows;
  const filters = { ...picked(parameters, LIST_PARAMETERS), rows };
  return {
    runs: list.runs,
    filters,
    name: from === "group" ? "Failure group" : "Runs",
    address: addressOf(from === "group" ? from : "runs", filters),
  };
}

async function runView(parameters) {
  const isAsked = (run) => run.id === parameters.trace && run.top === (parameters.top ?? run.top);
  let origin = parameters.from === "conversation" ? null : await originOf(parameters);
  const lookUp = async () => {
    const { runs } = await source.runs({ trace: parameters.trace || "none" });
    return runs.find(isAsked) ?? runs[0];
  };
  const run = origin?.runs.find(isAsked) ?? (await lookUp());
  if (!run)
    throw new SourceError(
      `no run of trace ${parameters.trace} is ${source.live ? "in the history" : "in this report"}`,
      404,
    );
  const { turns } = run.conversation ? await turnsOf(run) : { turns: [] };
  origin ??= { runs: turns, name: "Conversation", address: conversationAddress(run) };

  const steps = stepsOf(run);
  const path = failurePath(run, steps);
  const workspace = steps.length ? graphWorkspace(run, path, parameters.step) : {};
  const muted = groupsOf(run).filter((group) => group.muted);
  const groupLink = (group) => html("a", { href: groupAddress(group.id) }, prose(group.title));
  return {
    title: `Run ${run.id.slice(0, 8)}`,
    tab: { group: "overview", review: "review" }[parameters.from] ?? "runs",
    back: origin.address,
    key: runKey(run),
    ...workspace.hooks,
    content: div(
      "run-view",
      runToolbar(run, origin, parameters.from),
      heading(
        verdictLabel(run.verdict),
        failuresOf(run).length
          ? failuresOf(run).map((group, index) => [index > 0 && "; ", groupLink(group)])
          : prose(run.summary, steps),
      ),
      runFacts(run),
      run.request && requestLine(run.request),
      turnStrip(run, turns),
      !run.complete && note("This is part of a run: some of its spans had not arrived."),
      run.departure && note(prose(run.departure, steps)),
      run.ruleErrors && note(`These rules raised or were too slow, and said nothing of this run: ${run.ruleErrors}.`),
      muted.map((group) => note("It would have failed, but this is muted: ", groupLink(group))),
      path.length > 0 && pathList(run, path, workspace.select),
      workspace.element,
    ),
  };
}

/** The graph beside the selected step's panel. */
function graphWorkspace(run, path, askedSpan) {
  const steps = stepsOf(run);
  const failing = steps.filter((step) => ["root_cause", "propagated", "recovered"].includes(step.verdict));
  const involved = new Set(failing.flatMap((step) => spreadRoute(step, steps)));
  const involvedSteps = steps.filter((step) => involved.has(step));
  const asked = steps.find((step) => step.id === askedSpan);
  const canvas = div("canvas");
  const panel = html("aside", {
    class: `card step${asked ? " raised" : ""}`,
    "aria-label": "Selected step",
    tabindex: 0,
  });
  const onlyInvolved = html("input", { type: "checkbox", onchange: () => draw() });
  let selected =
    asked?.index ??
    run.rootCause ??
    involvedSteps[0]?.index ??
    (steps[run.suspect]?.findingRows.length ? run.suspect : 0);
  let mark;

  function draw() {
    if (onlyInvolved.checked && !involved.has(steps[selected])) selected = involvedSteps[0].index;
    mark = drawGraph(canvas, steps, onlyInvolved.checked ? involvedSteps : steps, path, select);
    const node = describe();
    canvas.scrollTop = node.offsetTop - Math.max(0, canvas.clientHeight - node.offsetHeight) / 3;
    return node;
  }

  function describe() {
    const closer = button({ class: "close", "aria-label": "Close", onclick: close }, "✕");
    refill(
      panel,
      html("header", {}, html("h2", {}, stepLabel(steps[selected])), closer),
      stepPanel(run, steps[selected], select),
    );
    panel.scrollTop = 0;
    return mark(selected);
  }

  function select(index, opensPanel) {
    selected = index;
    amendAddress({ step: steps[index].id });
    if (opensPanel) panel.classList.add("raised");
    const isHidden = onlyInvolved.checked && !involved.has(steps[index]);
    if (isHidden) onlyInvolved.checked = false;
    const node = isHidden ? draw() : describe();
    node.focus({ preventScroll: true });
    node.scrollIntoView({ block: "nearest" });
  }

  /** Returns whether there was a sheet to close. */
  function close() {
    if (!(isNarrow() && panel.classList.contains("raised"))) return false;
    panel.classList.remove("raised");
    amendAddress({ step: null });
    mark(selected).focus({ preventScroll: true });
    return true;
  }

  function shown() {
    const node = draw();
    if (asked || !isNarrow()) node.scrollIntoView({ block: "nearest" });
    return isNarrow() ? null : node;
  }

  const canHide = involvedSteps.length > 0 && involvedSteps.length < steps.length;
  const key = div("key", graphKey(), canHide && html("label", {}, onlyInvolved, "Only failing steps"));
  return {
    element: div("workspace", div("card graph", key, canvas), panel),
    select,
    hooks: { shown, resized: draw, close },
  };
}

function runToolbar(run, origin, from) {
  const position = origin.runs.findIndex((other) => runKey(other) === runKey(run));
  const neighbour = (id, text, key, other) =>
    position >= 0 &&
    other &&
    html(
      "a",
      { id, class: "button", href: runAddress(other, { ...origin.filters, from }), title: `Key: ${key}` },
      text,
    );
  return div(
    "toolbar",
    html("a", { href: origin.address, title: "Key: Esc" }, `← ${origin.name}`),
    source.live ? [html("span", { class: "quiet optional" }, "This run was"), labelButtons(run)] : gradeTag(run),
    neighbour("previous-run", "Previous", "k", origin.runs[position - 1]),
    neighbour("next-run", "Next", "j", origin.runs[position + 1]),
    about.traceUrl &&
      backendLink(run, stepsOf(run)[run.rootCause]?.id ?? run.top, "Open the trace ↗", {
        id: "trace-link",
        class: "button",
      }),
  );
}

function requestLine(request) {
  const line = [html("b", {}, "The user asked: "), request];
  if (request.length <= SHORT_REQUEST) return html("p", { class: "asked" }, line);
  return html("details", { class: "asked" }, html("summary", {}, line), html("p", { dir: "auto" }, request));
}

const runFacts = (run) =>
  facts([
    ["Agent", whereOf(run)],
    ["Release", run.release],
    ["Case", run.case],
    ["Start", moment(run.start)],
    [
      "Took",
      dotted(duration(run.duration), counted(run.stepRows.length, "step"), run.tokens && counted(run.tokens, "token")),
    ],
    // It is a mean over the steps, so one fatal step in a long run would leave it near 5.
    ["Score", run.verdict !== "failed" && outOfFive(run.score)],
    ["Judge", run.judgeChance !== null && `${chance(run.judgeChance)} chance that it failed`],
    ["Risk", run.risk !== null && chance(run.risk)],
    ["Reported correctness", run.correctness?.toString()],
    ["Cascade score", run.cascade?.toFixed(2)],
    ["Checked", BASES[run.basis]],
    ["Trace", code(run.id)],
  ]);

/** The main root cause's way to its symptom, and then the first root cause of each other group. */
function pathList(run, path, onSelect) {
  const item = (step, role, kind = null) =>
    html(
      "li",
      { class: kind },
      button(
        { class: step.verdict, onclick: () => onSelect(step.index, true) },
        role && html("strong", {}, `${role}: `),
        stepLabel(step),
      ),
    );
  const items = path.map((step, index) => item(step, index === 0 ? "Root cause" : step === path.at(-1) && "Symptom"));
  const between = path.length - 2 * PATH_ENDS;
  if (between > 1) items.splice(PATH_ENDS, between, html("li", { class: "quiet" }, `${between} more`));
  const others = failuresOf(run)
    .filter((group) => group.id !== path[0].group)
    .map((group) => stepsOf(run).find((step) => step.group === group.id));
  return html(
    "ol",
    { class: "path", "aria-label": "From root cause to symptom" },
    items,
    others.filter(Boolean).map((step) => item(step, "Another root cause", "other")),
  );
}

// Reads what payload.py wrote. A run's steps are unpacked only when something needs them.

const data = JSON.parse(byId("data").textContent);

function unpack(row, { texts, values }, index) {
  const record = { index };
  texts.forEach((name, column) => (record[name] = data.texts[row[column]]));
  values.forEach((name, column) => (record[name] = row[texts.length + column]));
  return record;
}

const runs = data.runs.map((row, index) => unpack(row, data.runFields, index));

const stepsOf = (run) => run.stepRows.map((row, index) => unpack(row, data.stepFields, index));

const whereOf = (run) => [...new Set([run.service, run.agent])].filter(Boolean).join(" / ");

/** What a step did, such as "get_order" or "asks for get_order". */
function stepTitle(step) {
  if (step.type === "EXEC") return step.name || "a tool";
  if (step.tool) return `asks for ${step.tool}`;
  return { PLAN: "plans", SYNTH: "answers", TOOLSEL: "picks tools", PARAMGEN: "writes arguments" }[step.type];
}

const stepLabel = (step) => `${step.index + 1}. ${stepTitle(step)}`;

function searchText(run) {
  if (run.searchText === undefined) {
    const parts = [run.id, run.top, run.service, run.agent, run.verdict, run.summary, run.case, run.departure];
    for (const step of stepsOf(run)) {
      parts.push(step.id, step.type, step.name, step.agent, step.category, step.evidence, step.checks, step.excerpt);
    }
    run.searchText = [...new Set(parts)].join("\n").toLowerCase();
  }
  return run.searchText;
}

/** From the step that passed a failure on to the one that inherited it. Sound steps may carry it between. */
function spreadRoute(step, steps) {
  if (step.source === null) return [step];
  const routes = new Map([[step.index, [step]]]);
  for (const [index, route] of routes) {
    if (index === step.source) return route;
    for (const [source] of steps[index].uses) {
      if (source !== null && source >= step.source && !routes.has(source)) routes.set(source, [steps[source], ...route]);
    }
  }
  return [steps[step.source], step];
}

/** The steps from the main root cause to the last one that failed because of it. */
function failurePath(run, steps) {
  if (run.rootCause === null) return [];
  const path = [steps.findLast((step) => step.root === run.rootCause) ?? steps[run.rootCause]];
  while (path[0].source !== null && path.length < steps.length) path.splice(0, 1, ...spreadRoute(path[0], steps));
  return path;
}

const traceLink = (run, spanId) => data.traceUrl.replaceAll("{trace_id}", run.id).replaceAll("{span_id}", spanId);

const EDGE_EVIDENCE = {
  declared: "declared by a hint or a span link",
  call_id: "the tool call's id matches",
  call_match: "the tool's name and arguments match the request",
  delegation: "work handed to, or back from, another agent",
  value: "a value that first appeared in the earlier step is used",
  reaction: "it reacts to the earlier step's outcome",
  order: "order in time only",
};

const edgeEvidence = (evidence) => EDGE_EVIDENCE[evidence] ?? words(evidence);

/** A summary or evidence, with the steps' numbers for their span ids and with `names` set as code. */
function prose(text, steps) {
  const numbered = text.replace(/\b[0-9a-f]{16}\b/g, (id) => steps.findIndex((step) => step.id === id) + 1 || id);
  return numbered.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

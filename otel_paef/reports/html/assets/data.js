// Reads what payload.py wrote. A run's steps are unpacked only when something needs them.

const data = JSON.parse(byId("data").textContent);

function unpack(pack, table, rows) {
  const { texts, values } = pack.fields[table];
  return rows.map((row, index) => {
    const record = { index, pack };
    texts.forEach((name, column) => (record[name] = pack.texts[row[column]]));
    values.forEach((name, column) => (record[name] = row[texts.length + column]));
    return record;
  });
}

const unpackRuns = (pack) => unpack(pack, "run", pack.rows);
const stepsOf = (run) => (run.steps ??= unpack(run.pack, "step", run.stepRows));
const findingsOf = (step) => unpack(step.pack, "finding", step.findingRows);

/** Reads two columns of the rows, since the list of tools would otherwise unpack every step of a file. */
function toolsOf({ pack, stepRows }) {
  const [type, name] = ["type", "name"].map((field) => pack.fields.step.texts.indexOf(field));
  return stepRows.filter((row) => pack.texts[row[type]] === "EXEC").map((row) => pack.texts[row[name]]);
}

/** The groups that a run failed in, that of its main root cause first, and then the muted ones. */
function groupsOf(run) {
  if (!run.groups) {
    const main = run.groupRows.length > 1 && stepsOf(run)[run.rootCause]?.group;
    run.groups = unpack(run.pack, "group", run.groupRows).sort((a, b) => (b.id === main) - (a.id === main));
  }
  return run.groups;
}

const failuresOf = (run) => groupsOf(run).filter((group) => !group.muted);

function contentOf(step) {
  const [heard, cited, passages, marks] = step.content ?? [null, [], [], []];
  return { heard, cited, passages, marks };
}

const runKey = (run) => `${run.id}-${run.top}`;

/** From the step that passed a failure on to the one that inherited it. Sound steps may carry it between. */
function spreadRoute(step, steps) {
  if (step.source === null) return [step];
  const routes = new Map([[step.index, [step]]]);
  for (const [index, route] of routes) {
    if (index === step.source) return route;
    for (const [source] of steps[index].uses) {
      if (source !== null && source >= step.source && !routes.has(source))
        routes.set(source, [steps[source], ...route]);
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

// Reads the runs that payload.py packed. A run's steps are unpacked only when something needs them.

/** @param {Pack} pack @param {string} table @param {unknown[][]} rows @returns {any[]} */
function unpack(pack, table, rows) {
  const { columns, texts } = pack.tables[table];
  return rows.map((row, index) => {
    /** @type {Record<string, unknown>} */
    const record = { index, pack };
    for (const [column, name] of columns.entries()) record[name] = row[column];
    for (const column of texts) record[columns[column]] = pack.texts[Number(row[column])];
    return record;
  });
}

/** @param {Pack} pack @returns {Run[]} */
export const unpackRuns = (pack) => unpack(pack, "run", pack.rows);

/** @param {Run} run */
export function stepsOf(run) {
  run.steps ??= /** @type {Step[]} */ (unpack(run.pack, "step", run.step_rows));
  return run.steps;
}

/** @param {Run} run @param {number | null} index */
export const stepAt = (run, index) => (index === null ? undefined : stepsOf(run)[index]);

/** @param {Step} step @returns {FindingRecord[]} */
export const findingsOf = (step) => unpack(step.pack, "finding", step.finding_rows);

/** The groups that a run failed in, that of its main root cause first, and then the muted ones. @param {Run} run */
export function groupsOf(run) {
  if (!run.groups) {
    const main = run.group_rows.length > 1 && stepAt(run, run.root_cause)?.group;
    run.groups = unpack(run.pack, "group", run.group_rows);
    run.groups.sort((a, b) => Number(b.id === main) - Number(a.id === main));
  }
  return run.groups;
}

/** @param {Run} run */
export const failuresOf = (run) => groupsOf(run).filter((group) => !group.is_muted);

/** @param {Run} run @param {Step} step @returns {StepContent} */
export const contentOf = (run, step) =>
  run.content?.steps[step.span_id] ?? { heard: null, cited: [], passages: [], marks: [], earlier: [] };

/** @param {RunName} run */
export const runKey = (run) => `${run.trace_id}-${run.top_span_id}`;

/** An id without the zeros that stand before one of 64 bits. @param {string} id */
const significant = (id) => id.replace(/^0{16}/, "");

/** @param {RunName} run */
export const shortId = (run) => significant(run.trace_id).slice(0, 8);

/** Takes an id as `parse_trace_start` does: whole, as a backend writes it, or its first digits.
 * @param {RunName} run @param {string} typed */
export function isOfTrace(run, typed) {
  const digits = typed.trim().toLowerCase().replace(/^0x|-/g, "");
  if (digits.length >= 16) return run.trace_id === digits.padStart(32, "0");
  return digits.length >= 8 && [run.trace_id, significant(run.trace_id)].some((id) => id.startsWith(digits));
}

/** The steps from the one that passed a failure on to the one that inherited it. Those between may be sound.
 * @param {Step} step @param {Step[]} steps */
export function spreadRoute(step, steps) {
  if (step.source === null) return [step];
  const routes = new Map([[step.index, [step]]]);
  for (const [index, route] of routes) {
    if (index === step.source) return route;
    for (const [source] of steps[index].uses) {
      if (source >= step.source && !routes.has(source)) routes.set(source, [steps[source], ...route]);
    }
  }
  return [steps[step.source], step];
}

/** The steps from the main root cause to the last one that failed because of it. @param {Run} run */
export function failurePath(run) {
  if (run.root_cause === null) return [];
  const steps = stepsOf(run);
  const path = [steps.findLast((step) => step.root === run.root_cause) ?? steps[run.root_cause]];
  while (path[0].source !== null && path.length < steps.length) path.splice(0, 1, ...spreadRoute(path[0], steps));
  return path;
}

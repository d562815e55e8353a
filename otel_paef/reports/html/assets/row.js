// One run, as a row of any list.

import { runAddress } from "./address.js";
import { data } from "./data.js";
import { code, div, dotted, html, quiet, span, tag } from "./dom.js";
import { failuresOf, groupsOf, runKey, shortId, stepsOf } from "./runs.js";
import {
  capital,
  counted,
  moment,
  prose,
  ruleTag,
  stepLabel,
  verdictLabel,
  whereOf,
  withShortHash,
} from "./wording.js";

const SHOWN_TOOLS = 4;

/** What a run is listed as: its failures, or else what it did. In one group's list, where it went wrong.
 * @param {Run} run @param {Query} origin @returns {Child} */
function runTitle(run, { from, group }) {
  const cause = from === "group" && stepsOf(run).find((step) => step.group === group);
  if (cause) return `Root cause: ${stepLabel(cause)}`;
  const failures = failuresOf(run);
  if (failures.length) return failures.map((group, index) => [index > 0 && "; ", prose(group.title)]);
  const steps = stepsOf(run);
  const recovered = steps.find((step) => step.verdict === "recovered" && step.evidence);
  if (recovered || run.verdict !== "ok") return prose(recovered?.evidence ?? run.summary, steps);
  const tools = [...new Set(steps.filter((step) => step.type === "EXEC").map((step) => step.name || "a tool"))];
  if (!tools.length) return "Answers with no tool";
  return [
    "Calls ",
    tools.slice(0, SHOWN_TOOLS).map((tool, index) => [index > 0 && ", ", code(tool)]),
    tools.length > SHOWN_TOOLS && ` and ${tools.length - SHOWN_TOOLS} more`,
  ];
}

/** @param {Run} run */
export const gradeTag = (run) => run.grade && tag(run.grade, `${run.label ? "Labelled" : "Reported"} ${run.grade}`);

/** The first lines of what was said. @param {string} who @param {string | null | undefined} text */
export const saidLine = (who, text) => text && div("request", quiet(who), html("bdi", {}, text.slice(0, 600)));

/**
 * @param {Run} run @param {Query} origin
 * @param {{remarks?: Child, actions?: Child, address?: string, showsSigns?: boolean}} options
 * `remarks` go under the title, `actions` at the end in place of the time, and `address` replaces the run's own.
 */
export function runRow(run, origin, { remarks, actions, address, showsSigns = true } = {}) {
  const where = [
    whereOf(run),
    run.release && withShortHash(run.release),
    counted(run.step_rows.length, "step"),
    actions && moment(run.start_ms),
  ];
  return html(
    "li",
    { class: "row run" },
    verdictLabel(run.counts_as),
    div(
      "what",
      html(
        "a",
        { class: "open", href: address ?? runAddress(run, origin), "data-key": runKey(run) },
        runTitle(run, origin),
      ),
      saidLine("User", run.content?.request),
      remarks,
      div(
        "meta",
        span("", dotted(...where, html("code", { class: "id" }, run.case ?? shortId(run)))),
        origin.from !== "group" && ruleTag(failuresOf(run)[0]?.rule),
        showsSigns && run.signals.map(({ signal }) => tag("warn", capital(data.signals[signal]))),
        groupsOf(run).some((group) => group.is_muted) && tag("", "Muted failure"),
        !actions && gradeTag(run),
      ),
    ),
    actions || moment(run.start_ms),
  );
}

// One run: its verdict and the reason, the path from root cause to symptom, and its steps.

import {
  addressOf,
  amendAddress,
  backendLink,
  conversationAddress,
  groupAddress,
  LIST_PARAMETERS,
  picked,
  runAddress,
} from "./address.js";
import { addContent, contentNote, judgesWords } from "./content.js";
import { turnStrip } from "./conversation.js";
import { isLive, SourceError } from "./data.js";
import { button, code, div, dotted, facts, fold, heading, html, lead, link, note, rows, span } from "./dom.js";
import { remedyLine } from "./group.js";
import { labelControls, labelInWords } from "./labels.js";
import { reviewBatch } from "./review.js";
import { gradeTag, runRow } from "./row.js";
import { failurePath, failuresOf, groupsOf, runKey, shortId, stepAt, stepsOf } from "./runs.js";
import { redraw } from "./screen.js";
import { listFor, PAGE_SIZE, renewInList, rowsAskedFor } from "./search.js";
import { source } from "./source.js";
import { transcript } from "./transcript.js";
import {
  chance,
  counted,
  duration,
  moment,
  outOfFive,
  prose,
  stepLabel,
  verdictLabel,
  whereOf,
  withShortHash,
} from "./wording.js";
import { graphWorkspace } from "./workspace.js";

/** @type {Record<Basis, string>} */
const BASES = { structure: "its structure only", content: "by rules", judge: "by rules and the judge" };
const PATH_ENDS = 2;
const SHORT_REQUEST = 160;

/** @typedef {{runs: RunName[], name: string, address: string, filters?: Query}} Origin */

/** The list that the run was opened from.
 * @param {Run} run @param {Address} parameters @param {TurnSummary[]} turns @returns {Promise<Origin>} */
async function originOf(run, parameters, turns) {
  const { from } = parameters;
  if (from === "review") return { runs: await reviewBatch(true), name: "Review", address: addressOf("review") };
  if (from === "conversation") return { runs: turns, name: "Conversation", address: conversationAddress(run) };
  const list = listFor(parameters, true);
  await list.fill(rowsAskedFor(parameters));
  renewInList(run);
  const position = list.runs.indexOf(run);
  if (position >= 0) await list.fill(position + 2);
  const count = position >= rowsAskedFor(parameters) ? position + PAGE_SIZE : parameters.rows;
  const filters = { ...picked(parameters, LIST_PARAMETERS), rows: count };
  return {
    runs: list.runs,
    filters,
    name: from === "group" ? "Group" : "Runs",
    address: addressOf(from === "group" ? from : "runs", filters),
  };
}

/** @param {Run[]} runs @returns {View} */
const choiceView = (runs) => ({
  title: "Runs",
  tab: "runs",
  content: [
    heading("Which run?"),
    lead("The ids of several traces begin with these digits."),
    div("card", rows(runs.slice(0, PAGE_SIZE).map((run) => runRow(run, {})))),
  ],
});

/** @type {ViewMaker} */
export async function runView(parameters) {
  // Never the list's copy, which may lack a label or a later verdict.
  const { runs } = await source.runs({ trace: parameters.trace || "none" });
  const run = runs.find((each) => each.top_span_id === parameters.top) ?? runs[0];
  if (!run) {
    throw new SourceError(`no run of trace ${parameters.trace} is in ${isLive ? "the history" : "this report"}`, 404);
  }
  if (runs.some((each) => each.trace_id !== run.trace_id)) return choiceView(runs);
  const turns = run.conversation ? await source.turns(run.conversation, run.service) : [];
  const origin = await originOf(run, parameters, turns);
  await addContent([run]);

  const [steps, path, failures] = [stepsOf(run), failurePath(run), failuresOf(run)];
  const isTranscript = Boolean(run.content) && parameters.show !== "graph";
  const workspace = isTranscript
    ? transcript(run, parameters.step)
    : steps.length > 0
      ? graphWorkspace(run, path, parameters.step)
      : null;
  const controls = isLive ? labelControls(run) : null;
  /** @param {GroupRecord} group */
  const groupLink = (group) => link(groupAddress(group.id), prose(group.title));
  const title = failures.length
    ? failures.map((group, index) => [index > 0 && "; ", groupLink(group)])
    : prose(run.summary, steps);
  return {
    title: `Run ${shortId(run)}`,
    tab: { group: "overview", review: "review" }[parameters.from] ?? "runs",
    back: origin.address,
    key: runKey(run),
    ...workspace?.hooks,
    content: html(
      "div",
      { class: "run-view", "data-revision": run.revision },
      div(
        "run-tools",
        runToolbar(run, origin, picked(parameters, ["from", "show"]), controls?.buttons ?? gradeTag(run)),
        controls?.details,
      ),
      heading(verdictLabel(run.verdict), title),
      reason(run),
      contentNote([run]),
      runDetails(run),
      !isLive && labelInWords(run),
      requestLine(run.content?.request),
      turnStrip(run, turns),
      !run.complete &&
        note(run.unfinished ? "Its spans stopped coming before it ended." : "Some of its spans had not arrived."),
      run.departure && note(prose(run.departure, steps)),
      run.rule_errors.length > 0 &&
        note(`These rules raised or were too slow, and said nothing of this run: ${run.rule_errors.join(", ")}.`),
      groupsOf(run).map(
        (group) => group.is_muted && note("It would have failed, but this is muted: ", groupLink(group)),
      ),
      div(
        "above-steps",
        workspace && path.length > 0 && pathList(run, path, workspace.select),
        div(
          "forms",
          backendLink(run, stepAt(run, run.root_cause)?.span_id ?? run.top_span_id, "Open the trace ↗", {
            id: "trace-link",
          }),
          run.content && formSwitch(isTranscript),
        ),
      ),
      workspace?.element,
    ),
  };
}

/** Why it got its verdict, and what to try. @param {Run} run */
function reason(run) {
  const evidence = stepAt(run, run.root_cause)?.evidence;
  return div(
    "why-so",
    evidence &&
      !(run.content?.reason && failuresOf(run)[0]?.rule === "judge") &&
      html("p", {}, prose(evidence, stepsOf(run))),
    judgesWords(run),
    remedyLine(failuresOf(run)[0]?.remedy),
  );
}

/** @param {Run} run @param {Origin} origin @param {Address} kept What holds from run to run. @param {Child} label */
function runToolbar(run, origin, kept, label) {
  const position = origin.runs.findIndex(
    ({ trace_id, top_span_id = run.top_span_id }) => trace_id === run.trace_id && top_span_id === run.top_span_id,
  );
  /** @param {string} text @param {string} key @param {RunName | undefined} other */
  function neighbour(text, key, other) {
    const href = position >= 0 && other && runAddress(other, { ...origin.filters, ...kept });
    return href && html("a", { id: `${text.toLowerCase()}-run`, class: "button", href, title: `Key: ${key}` }, text);
  }
  return div(
    "toolbar",
    html("a", { href: origin.address, title: "Key: Esc" }, `← ${origin.name}`),
    isLive && span("quiet optional", "This run was"),
    label,
    neighbour("Previous", "k", origin.runs[position - 1]),
    neighbour("Next", "j", origin.runs[position + 1]),
  );
}

/** @param {boolean} isTranscript */
function formSwitch(isTranscript) {
  /** @param {string} text @param {string | null} show @param {boolean} isShown */
  function choice(text, show, isShown) {
    function onclick() {
      amendAddress({ show });
      redraw();
    }
    return button({ "aria-pressed": String(isShown), "data-key": text, onclick }, text);
  }
  return div("switch", choice("Transcript", null, isTranscript), choice("Graph", "graph", !isTranscript));
}

/** @param {string | null | undefined} request */
function requestLine(request) {
  if (!request) return null;
  const line = [html("b", {}, "The user asked: "), request];
  if (request.length <= SHORT_REQUEST) return html("p", { class: "asked" }, line);
  return fold("asked", line, html("p", { dir: "auto" }, request));
}

/** One line on whose run it is, which unfolds to every figure. @param {Run} run */
const runDetails = (run) =>
  fold(
    "run-details",
    [
      span("quiet", dotted(whereOf(run), run.release && withShortHash(run.release), run.case, moment(run.start_ms))),
      " ",
      span("more", "Details"),
    ],
    facts([
      ["Took", dotted(duration(run.duration), counted(run.step_rows.length, "step"))],
      ["Tokens", run.tokens?.toLocaleString("en")],
      ...Object.entries(run.dimensions),
      // It is a mean over the steps, so one fatal step in a long run would leave it near 5.
      ["Score", run.verdict !== "failed" && outOfFive(run.score)],
      ["Judge", run.judge_chance !== null && `${chance(run.judge_chance)} chance that it failed`],
      ["Risk", run.risk !== null && chance(run.risk)],
      ["Reported correctness", run.correctness?.toString()],
      ["Cascade score", run.cascade_score?.toFixed(2)],
      ["Checked", BASES[run.basis]],
      ["Trace", code(run.trace_id)],
    ]),
  );

/** The main root cause's way to its symptom, and then the first root cause of each other group.
 * @param {Run} run @param {Step[]} path @param {SelectStep} onSelect */
function pathList(run, path, onSelect) {
  /** @param {Step} step @param {string | false} role */
  const item = (step, role, kind = "") =>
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
    .map((group) => stepsOf(run).find((step) => step.group === group.id))
    .map((step) => step && item(step, "Another root cause", "other"));
  return html("ol", { class: "path", "aria-label": "From root cause to symptom" }, items, others);
}

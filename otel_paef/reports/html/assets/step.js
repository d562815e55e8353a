// The panel that says all that is known about the selected step.

import { backendLink } from "./address.js";
import { data } from "./data.js";
import { button, code, div, dotted, facts, fold, html, marked, quiet } from "./dom.js";
import { contentOf, findingsOf, stepAt, stepsOf } from "./runs.js";
import { duration, outOfFive, prose, ruleTag, stepLabel, verdictLabel, words } from "./wording.js";

/** @type {Record<StepType, string>} */
const STEP_TYPES = {
  PLAN: "Plan",
  TOOLSEL: "Choice of a tool",
  PARAMGEN: "A tool's arguments",
  EXEC: "Tool call",
  SYNTH: "Reply",
};
/** @type {Record<EdgeEvidence, string>} */
const EDGE_EVIDENCE = {
  declared: "declared by a hint or a span link",
  call_id: "the tool call's id matches",
  call_match: "the tool's name and arguments match the request",
  delegation: "work handed to, or back from, another agent",
  value: "a value that first appeared in the earlier step is used",
  reaction: "it reacts to the earlier step's outcome",
  order: "order in time only",
};

/** @param {Passage} passage @param {string[]} marks */
const block = ({ label, text }, marks = [], kind = "") => [
  html("h3", {}, label),
  html("pre", { class: kind, dir: "auto" }, marked(text, marks)),
];

/** @param {StepContent} content */
const stepContent = ({ heard, cited, passages, marks }) => [
  cited.map((passage) => block(passage, [], "cited")),
  passages.map((passage) => block(passage, marks)),
  heard && block({ label: "The user's message before it", text: heard }),
];

/** @param {Step} step @param {Step[]} steps */
function stepFindings(step, steps) {
  const findings = findingsOf(step);
  const own = findings.find((finding) => finding.evidence === step.evidence);
  const others = findings.filter((finding) => finding !== own);
  /** @param {FindingRecord} finding */
  const foundBy = ({ rule }) =>
    div("meta", ruleTag(rule), rule !== "judge" && html("span", { title: data.rules[rule] }, "Rule ", code(rule)));
  return [
    step.evidence && html("p", {}, prose(step.evidence, steps)),
    own && foundBy(own),
    others.length > 0 && html("h3", {}, step.evidence ? "Also noticed" : "Noticed, and no failure"),
    others.map((finding) => [html("p", {}, prose(finding.evidence, steps)), foundBy(finding)]),
  ];
}

/** @param {Run} run @param {Step} step */
const stepFacts = (run, step) =>
  facts([
    ["Kind", `${STEP_TYPES[step.type]} (${step.type})`],
    ["Score", !(step.verdict === "root_cause" && step.score === 5) && outOfFive(step.score)],
    [
      "Confidence",
      step.confidence !== null && `${step.confidence.toFixed(2)}, ${step.confidence_source ?? "inferred"}`,
    ],
    ["Tool state", step.tool_state],
    ["Model", step.type !== "EXEC" && (step.model || step.name)],
    ["Agent", step.agent],
    ["Time", `${duration(step.duration)}, at +${duration(step.start)}`],
    ["Span", backendLink(run, step.span_id, code(step.span_id)) ?? code(step.span_id)],
  ]);

/** @param {Run} run @param {Step} step @param {SelectStep} onSelect */
export function stepPanel(run, step, onSelect) {
  const steps = stepsOf(run);
  /** @param {Step | undefined} other @param {string} why */
  const item = (other, why) =>
    other &&
    html("li", {}, button({ class: "link", onclick: () => onSelect(other.index, true) }, stepLabel(other)), quiet(why));
  /** @param {string} title @param {Child[]} items */
  const related = (title, items) => items.some(Boolean) && [html("h3", {}, title), html("ul", {}, items)];
  const uses = step.uses.map(([source, evidence]) => item(steps[source], EDGE_EVIDENCE[evidence]));
  const usedBy = steps.flatMap((other) =>
    other.uses.filter(([source]) => source === step.index).map(([, evidence]) => item(other, EDGE_EVIDENCE[evidence])),
  );
  const causes = [
    item(stepAt(run, step.root), "the root cause"),
    step.source !== step.root && item(stepAt(run, step.source), "passed the failure on"),
  ];
  const category = step.category && html("span", { title: data.categories[step.category] }, words(step.category));
  const tool = step.type !== "EXEC" && (step.tool || findingsOf(step).find((finding) => finding.tool)?.tool);
  const isSuspected = run.suspect === step.index && run.root_cause === null && step.evidence;
  return [
    html("p", {}, dotted(verdictLabel(step.verdict), category, tool && ["tool ", code(tool)])),
    stepFindings(step, steps),
    isSuspected && html("p", { class: "quiet" }, "If this run did go wrong, look here first."),
    stepContent(contentOf(run, step)),
    step.verdict === "propagated" && related("Failed because of", causes),
    related("Uses the output of", uses),
    related("Its output is used by", usedBy),
    fold("step-details", "Details", stepFacts(run, step)),
  ];
}

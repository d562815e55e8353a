// A run as it was said, from top to bottom. Sound plans and tool calls are folded, and failing steps stand open.

import { amendAddress } from "./address.js";
import { div, first, fold, html, marked, quiet, span } from "./dom.js";
import { contentOf, stepsOf } from "./runs.js";
import { prose, stepLabel, verdictLabel } from "./wording.js";

/** @param {Passage} passage @param {string[]} marks */
const speech = ({ label, text }, marks = []) =>
  div(`speech${label === "User" ? " user" : ""}`, quiet(label), html("p", { dir: "auto" }, marked(text, marks)));

/** @param {Passage} passage @param {string[]} marks */
const record = ({ label, text }, marks, kind = "") =>
  div("speech", quiet(label), html("pre", { class: kind, dir: "auto" }, marked(text, marks)));

/** @param {Run} run @param {Step} step @param {boolean} showsAgent */
function stepEntry(run, step, showsAgent) {
  const { cited, passages, marks } = contentOf(run, step);
  const texts = passages.map((passage) =>
    passage.label === "Says" ? speech({ ...passage, label: "Agent" }, marks) : record(passage, marks),
  );
  const title = [html("strong", {}, stepLabel(step)), showsAgent && quiet(step.agent)];
  const attributes = { class: `entry ${step.verdict}`, "data-key": step.span_id, tabindex: -1 };
  if (step.evidence || step.verdict === "root_cause") {
    const why = step.evidence && html("p", { class: "why" }, prose(step.evidence, stepsOf(run)));
    const values = cited.map((passage) => record(passage, [], "cited"));
    return html("li", attributes, html("header", {}, title, verdictLabel(step.verdict)), why, values, texts);
  }
  const isSpoken = passages.map(({ label }) => label === "Says" && step.type !== "PLAN");
  const spoken = texts.filter((_, index) => isSpoken[index]);
  const others = texts.filter((text) => !spoken.includes(text));
  const glimpse = span("glimpse", passages.findLast((_, index) => !isSpoken[index])?.text.slice(0, 300));
  const top = others.length ? fold(`work at-${step.index}`, [title, glimpse], others) : html("header", {}, title);
  return html("li", attributes, top, spoken);
}

/** @param {Run} run @param {string | undefined} askedSpan */
export function transcript(run, askedSpan) {
  const steps = stepsOf(run);
  const showsAgent = new Set(steps.map((step) => step.agent)).size > 1;
  const entries = steps.map((step) => {
    const { earlier, heard } = contentOf(run, step);
    const count = `${earlier.length} earlier ${earlier.length === 1 ? "message" : "messages"}`;
    const before = earlier.map((passage) => speech(passage));
    return [
      earlier.length > 0 && html("li", {}, fold(`work before-${step.index}`, count, before)),
      heard && html("li", {}, speech({ label: "User", text: heard })),
      stepEntry(run, step, showsAgent),
    ];
  });
  const element = html("ol", { class: "card transcript", "aria-label": "Transcript" }, entries);
  /** @param {string | undefined} spanId */
  const entryOf = (spanId) => first(`[data-key="${CSS.escape(spanId ?? "")}"]`, element);

  /** @type {SelectStep} */
  function select(index) {
    amendAddress({ step: steps[index].span_id });
    const entry = entryOf(steps[index].span_id);
    entry?.focus({ preventScroll: true });
    entry?.scrollIntoView({ block: "center" });
  }

  function shown() {
    entryOf(askedSpan)?.scrollIntoView({ block: "center" });
    return entryOf(askedSpan);
  }

  return { element, select, hooks: { shown } };
}

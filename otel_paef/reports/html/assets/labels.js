// A person's word on a run: good or bad, why, and the step at fault.

import { actionButton, attempt } from "./controls.js";
import { button, div, html, quiet, refill, select, toast } from "./dom.js";
import { stepsOf } from "./runs.js";
import { change } from "./server.js";
import { capital, stepLabel } from "./wording.js";

const LONGEST_NOTE = 2000;

/** Sets the fields that follow from a label, as the history does. @param {Run} run @param {Label} label */
function keep(run, label) {
  Object.assign(run, label);
  run.grade = run.label ?? (run.correctness === null ? null : run.correctness >= 0.5 ? "good" : "bad");
  const asGood = run.verdict === "recovered" ? run.verdict : "ok";
  run.counts_as = run.label === "bad" ? "failed" : run.label === "good" ? asGood : run.verdict;
}

/** The two buttons, and the fields that appear once the run has a label. Pressing a button again changes nothing.
 * @param {Run} run @param {() => void} onSaved */
export function labelControls(run, onSaved = () => {}) {
  const key = run.trace_id;
  /** The label as it will be once the changes under way are saved. @type {Label} */
  let wanted = { label: run.label, note: run.note, labelled_root_causes: run.labelled_root_causes };

  /** @param {Partial<Label>} changes @param {string} done */
  async function save(changes, done) {
    const next = { ...wanted, ...changes };
    if (next.label !== "bad") next.labelled_root_causes = [];
    if (!next.label) next.note = null;
    wanted = next;
    const body = { label: next.label, note: next.note, root_causes: next.labelled_root_causes };
    try {
      await (next.label ? change("PUT", `traces/${key}/label`, body) : change("DELETE", `traces/${key}/label`));
      keep(run, next);
      toast(done);
      onSaved();
    } finally {
      if (wanted === next) {
        wanted = { label: run.label, note: run.note, labelled_root_causes: run.labelled_root_causes };
        draw();
      }
    }
  }

  const buttons = /** @type {const} */ (["good", "bad"]).map((label) => {
    const onclick = () => attempt(() => save({ label }, `Labelled ${label}.`));
    const attributes = { class: label, "data-label": label, "data-key": `${label} ${key}`, title: `Key: ${label[0]}` };
    return button({ ...attributes, onclick }, capital(label));
  });
  const note = html("input", {
    "aria-label": "Note",
    "data-key": `note ${key}`,
    maxlength: LONGEST_NOTE,
    placeholder: "Why? Your note teaches the judge",
    onchange: () => attempt(() => save({ note: note.value.trim() || null }, "The note is saved.")),
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key === "Enter" && !event.isComposing) buttons[Number(run.label === "bad")].focus();
      if (event.key === "Enter") event.preventDefault();
    },
  });
  const steps = [["", "Step at fault: not named"], ...stepsOf(run).map((step) => [step.span_id, stepLabel(step)])];
  const blame = () => save({ labelled_root_causes: step.value ? [step.value] : [] }, "The step is saved.");
  const step = select(
    { "aria-label": "Step at fault", "data-key": `step ${key}`, onchange: () => attempt(blame) },
    steps,
    run.labelled_root_causes[0] ?? "",
  );
  const remove = actionButton("Remove label", () => save({ label: null }, "The label is removed."), {
    class: "link",
    "data-label": "none",
    "data-key": `none ${key}`,
    title: "Key: u",
  });
  const effect = quiet();
  const details = div("label-details", note, step, remove, effect);

  function draw() {
    for (const each of buttons) each.ariaPressed = String(each.dataset.label === run.label);
    if (!run.label && details.contains(document.activeElement)) buttons[0].focus();
    details.hidden = !run.label;
    step.hidden = run.label !== "bad";
    step.value = run.labelled_root_causes[0] ?? "";
    note.defaultValue = run.note ?? "";
    if (!run.label || note.value.trim() === note.defaultValue) note.value = note.defaultValue;
    const isOverruled = run.label && (run.label === "bad") !== (run.verdict === "failed");
    refill(effect, isOverruled && (run.label === "bad" ? "It counts as failed." : "It counts as a false alarm."));
  }

  draw();
  return { buttons: html("div", { class: "labels", role: "group", "aria-label": "Label this run" }, buttons), details };
}

/** A run's label as text, for a saved file, where it cannot be changed. @param {Run} run */
export function labelInWords(run) {
  const blamed = stepsOf(run).filter((step) => run.labelled_root_causes.includes(step.span_id));
  const parts = [blamed.length > 0 && `Step at fault: ${blamed.map(stepLabel).join(", ")}. `, run.note];
  return parts.some(Boolean) && html("p", { class: "asked" }, html("b", {}, `Labelled ${run.label}: `), parts);
}

// A run's graph, beside the selected step's panel.

import { amendAddress } from "./address.js";
import { button, div, first, html, refill } from "./dom.js";
import { drawGraph, graphKey } from "./graph.js";
import { isNarrow } from "./layout.js";
import { spreadRoute, stepAt, stepsOf } from "./runs.js";
import { stepPanel } from "./step.js";
import { stepLabel } from "./wording.js";

/** @param {Run} run @param {Step[]} path @param {string | undefined} askedSpan */
export function graphWorkspace(run, path, askedSpan) {
  const steps = stepsOf(run);
  const failing = steps.filter((step) => ["root_cause", "propagated", "recovered"].includes(step.verdict));
  const involved = new Set(failing.flatMap((step) => spreadRoute(step, steps)));
  const involvedSteps = steps.filter((step) => involved.has(step));
  const asked = steps.find((step) => step.span_id === askedSpan);
  const canvas = div("canvas");
  const panel = html("aside", { class: "card step", "aria-label": "Selected step", tabindex: 0 });
  const onlyInvolved = html("input", { type: "checkbox", onchange: () => draw() });
  const suspect = stepAt(run, run.suspect);
  let selected =
    asked?.index ?? run.root_cause ?? involvedSteps[0]?.index ?? (suspect?.finding_rows.length ? suspect.index : 0);
  /** @type {(index: number) => HTMLElement} */
  let mark;

  function draw() {
    if (onlyInvolved.checked && !involved.has(steps[selected])) selected = involvedSteps[0].index;
    mark = drawGraph(canvas, run, onlyInvolved.checked ? involvedSteps : steps, path, select);
    const node = describe();
    canvas.scrollTop = node.offsetTop - Math.max(0, canvas.clientHeight - node.offsetHeight) / 3;
    return node;
  }

  function describe() {
    const closer = button({ class: "close", "aria-label": "Close", onclick: close }, "✕");
    const header = html("header", {}, html("h2", {}, stepLabel(steps[selected])), closer);
    const showsDetails = Boolean(first("details[open]", panel));
    refill(panel, header, stepPanel(run, steps[selected], select)).scrollTop = 0;
    first("details", panel)?.toggleAttribute("open", showsDetails);
    return mark(selected);
  }

  /** @type {SelectStep} */
  function select(index, opensPanel) {
    selected = index;
    amendAddress({ step: steps[index].span_id });
    if (opensPanel) panel.classList.add("raised");
    const isHidden = onlyInvolved.checked && !involved.has(steps[index]);
    if (isHidden) onlyInvolved.checked = false;
    const node = isHidden ? draw() : describe();
    node.focus({ preventScroll: true });
    node.scrollIntoView({ block: "nearest" });
  }

  function close() {
    if (!(isNarrow() && panel.classList.contains("raised"))) return false;
    panel.classList.remove("raised");
    amendAddress({ step: null });
    mark(selected).focus({ preventScroll: true });
    return true;
  }

  function shown() {
    panel.classList.toggle("raised", Boolean(asked));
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

// The keys.

import { addressOf, here, LIST_PARAMETERS, picked } from "./address.js";
import { all, byId, first, toast } from "./dom.js";
import { currentView, rememberScroll, show } from "./screen.js";

export const showKeys = () => /** @type {HTMLDialogElement} */ (byId("keys")).showModal();

/** @param {number} change */
function move(change) {
  if (here().view === "run" && first(".run-view")) return first(change > 0 ? "#next-run" : "#previous-run")?.click();
  const links = all("#view a.open");
  const position = links.findIndex((link) => link.closest(".row")?.contains(document.activeElement));
  links[Math.max(0, position + change)]?.focus();
}

async function startSearch() {
  if (!first("#q")) {
    rememberScroll(location.hash);
    history.pushState(null, "", addressOf("runs", picked(here().parameters, LIST_PARAMETERS)));
    await show();
  }
  first("#q")?.focus();
}

/** @param {string} label */
function pressLabel(label) {
  if (!currentView()) return toast("Not labelled: the run is still loading.");
  const owner = document.activeElement?.closest(".row") ?? first(".run-view");
  if (owner) first(`[data-label="${label}"]`, owner)?.click();
}

function leave() {
  const view = currentView();
  if (!view?.close?.() && view?.back) location.hash = view.back;
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  "/": startSearch,
  "?": showKeys,
  Escape: leave,
  j: () => move(1),
  k: () => move(-1),
  g: () => pressLabel("good"),
  b: () => pressLabel("bad"),
  u: () => pressLabel("none"),
};

/** @param {KeyboardEvent} event */
export function takeKey(event) {
  const isTyping = first("input:not([type=checkbox]):focus, select:focus, dialog[open]");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
}

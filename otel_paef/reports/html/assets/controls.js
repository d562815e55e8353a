// Buttons and forms that do something which takes time, and may fail.

import { expected } from "./data.js";
import { button, div, html, lead, refill, toast } from "./dom.js";
import { prose, unquoted } from "./wording.js";

/** Says what went wrong, and leaves the view as it is. @param {() => unknown} action */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(unquoted(expected(error).message));
  }
}

/** A button that acts once, however often it is clicked meanwhile. It ignores the second half of a double click,
 * since by then another button may stand in the place of the first.
 * @param {string} text @param {() => unknown} action @param {Attributes} attributes */
export function actionButton(text, action, attributes = {}) {
  /** @param {MouseEvent} event */
  async function onclick(event) {
    if (event.detail > 1 || element.ariaBusy) return;
    element.ariaBusy = "true";
    await attempt(action);
    element.ariaBusy = null;
  }
  const element = button({ "data-key": text, ...attributes, onclick }, text);
  return element;
}

/** @param {string} title @param {HTMLElement} control */
export const field = (title, control) => html("label", { class: "field" }, title, control);

/** Opens a form, which stays open with the error if `submit` fails.
 * @param {{title: string, explanation: Child, fields: Child, verb: string, submit: () => unknown}} form */
export function openForm({ title, explanation, fields, verb, submit }) {
  const problem = html("p", { class: "note", role: "alert", hidden: "" });
  const confirm = html("button", { class: "primary" }, verb);
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit();
      dialog.close();
    } catch (error) {
      refill(problem, prose(expected(error).message)).hidden = false;
    }
    confirm.disabled = false;
  }
  const buttons = div("buttons", button({ onclick: () => dialog.close() }, "Cancel"), confirm);
  const dialog = html(
    "dialog",
    { class: "form", "aria-label": title, onclose: () => dialog.remove() },
    html("form", { onsubmit }, html("h2", {}, title), lead(explanation), fields, problem, buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** Asks for the server's token, or the link that holds it, and keeps it until the tab is closed. @param {() => unknown} onGiven */
export function tokenForm(onGiven) {
  const input = html("input", {
    type: "password",
    id: "token",
    required: "",
    pattern: "[ -~]+",
    autocomplete: "one-time-code",
  });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    sessionStorage.setItem("token", input.value.trim().replace(/^.*#token=/, ""));
    input.value = "";
    onGiven();
  }
  return html("form", { class: "words", onsubmit }, html("label", {}, "Token", input), html("button", {}, "Open"));
}

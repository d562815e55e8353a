// What people's notes have taught the judge, to read and to edit.

import { currentScope } from "./address.js";
import { actionButton, field, openForm } from "./controls.js";
import { div, html, rows, section, toast } from "./dom.js";
import { redraw } from "./screen.js";
import { ask, change } from "./server.js";
import { whereOf } from "./wording.js";

/** @param {GuidelineView} guideline */
function guidelineRow({ id, text, ...owner }) {
  function reword() {
    const words = html("textarea", { rows: 4, required: "" }, text);
    openForm({
      title: "Reword this guideline",
      explanation: "The judge reads it with every later run of this agent.",
      fields: field("Guideline", words),
      verb: "Save",
      submit: () => change("PUT", `guidelines/${id}`, { text: words.value }).then(redraw),
    });
  }
  async function remove() {
    await change("DELETE", `guidelines/${id}`);
    toast("The guideline is removed.");
    await redraw();
  }
  const actions = Object.entries({ Reword: reword, Remove: remove }).map(([verb, action]) =>
    actionButton(verb, action, { "data-key": `${verb} ${id}` }),
  );
  return html("li", { class: "row guideline" }, div("what", text, div("meta", whereOf(owner))), div("lesser", actions));
}

export async function guidelineSection() {
  /** @type {GuidelineView[]} */
  const guidelines = await ask("api/page/guidelines", { service: currentScope().service });
  const card = div("card", rows(guidelines.map(guidelineRow)));
  return guidelines.length > 0 && section("Guidelines for the judge", "Made from your notes and corrections.", card);
}

// What a person can do with a group. A saved page offers only its prompt.

import { groupAddress } from "./address.js";
import { actionButton, field, openForm } from "./controls.js";
import { data, expected } from "./data.js";
import { div, html, select, toast } from "./dom.js";
import { redraw } from "./screen.js";
import { ask, change } from "./server.js";
import { about } from "./source.js";
import { counted, unquoted } from "./wording.js";

/** @param {FailureGroup} found */
function muteButton({ id, state }) {
  async function mute() {
    await change("PUT", `groups/${id}/mute`);
    toast("Muted. New runs no longer fail or alert for it.");
    await redraw();
  }
  async function unmute() {
    await change("DELETE", `groups/${id}/mute`).catch((error) => {
      if (expected(error).status !== 404) throw error; // Someone else has unmuted it.
    });
    toast("New runs can fail for it again.");
    await redraw();
  }
  return state === "muted"
    ? actionButton("Unmute", unmute, { "data-key": "mute", title: "Let it fail runs again" })
    : actionButton("Mute", mute, { "data-key": "mute", title: "For a false alarm: new runs no longer fail for it" });
}

/** @param {FailureGroup} found */
function askForName({ id, group }) {
  const title = html("input", { value: group.title, required: "" });
  const remedy = html("textarea", { rows: 3 }, group.remedy);
  openForm({
    title: "Rename this problem",
    explanation: "It keeps its id and its runs. Alerts and reports show these words, so leave out users' data.",
    fields: [field("Title", title), field("Remedy", remedy)],
    verb: "Save",
    async submit() {
      await change("POST", `groups/${id}/rename`, { title: title.value, remedy: remedy.value });
      await redraw();
    },
  });
}

/** @param {FailureGroup} found @param {FailureGroup[]} others */
function askForMerge({ id }, others) {
  const choices = others.map((other) => [other.id, `${unquoted(other.group.title)} (${counted(other.runs, "run")})`]);
  const into = select({ required: "" }, [["", "Choose a problem"], ...choices], "");
  openForm({
    title: "Merge into another problem",
    explanation: "Its runs, and all later ones, go to the problem that you choose. This cannot be undone.",
    fields: field("The same as", into),
    verb: "Merge",
    async submit() {
      const kept = await change("POST", `groups/${id}/merge`, { into: into.value });
      toast("Merged.");
      location.replace(groupAddress(kept.group));
    },
  });
}

/** A group's brief, with content if the reader may see it. @param {string} id @returns {Promise<string>} */
async function briefOf(id) {
  if (data.saved) return data.saved.briefs[id];
  try {
    if (about.keeps_content) return (await ask(`api/v1/groups/${id}/brief/content`)).text;
  } catch (error) {
    if (![401, 403].includes(expected(error).status)) throw error;
  }
  return (await ask(`api/v1/groups/${id}/brief`)).text;
}

/** @param {FailureGroup} found */
async function copyAsPrompt({ id }) {
  const text = await briefOf(id);
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied. Paste it into your coding assistant.");
  } catch {
    // A page that is not on loopback or HTTPS has no clipboard.
    const box = html("textarea", { rows: 12, readonly: "" }, text);
    const explanation = "This browser does not let the page copy it for you.";
    openForm({ title: "Copy this prompt", explanation, fields: field("Prompt", box), verb: "Done", submit() {} });
    box.select();
  }
}

/** @param {FailureGroup} found */
async function downloadCases({ id }) {
  /** @type {{cases: {role: string}[], left_out: {reason: string}[]}} */
  const file = await ask(`api/v1/groups/${id}/cases`);
  const failures = file.cases.filter(({ role }) => role === "failure").length;
  if (!failures) return toast(unquoted(`No run makes a case. The first is left out: ${file.left_out[0]?.reason}`));
  const href = URL.createObjectURL(new Blob([JSON.stringify(file, null, 2)], { type: "application/json" }));
  html("a", { href, download: `cases-${id}.json` }).click();
  URL.revokeObjectURL(href);
  const counts = `${counted(failures, "case")} and ${counted(file.cases.length - failures, "control")}`;
  toast(`${counts}, with what was said. Next: otel-paef replay cases-${id}.json`);
}

/** @param {FailureGroup} found @param {Overview} overview */
function fixedButton({ id, group, fixed_in }, { releases }) {
  if (fixed_in) {
    const unmark = () => change("DELETE", `groups/${id}/fixed`).then(redraw);
    return actionButton("Not fixed", unmark, { "data-key": "fixed" });
  }
  function mark() {
    const release = html("input", { required: "", list: "known-releases", autocomplete: "off" });
    const known = releases.filter(({ service }) => service === group.service).reverse();
    const options = known.map(({ name }) => html("option", { value: name }));
    openForm({
      title: "Mark as fixed",
      explanation: "If it comes back in this release or a later one, an alert rises. The release need not be out yet.",
      fields: [field("Fixed in release", release), html("datalist", { id: "known-releases" }, options)],
      verb: "Mark as fixed",
      submit: () => change("PUT", `groups/${id}/fixed`, { release: release.value.trim() }).then(redraw),
    });
  }
  return actionButton("Fixed in…", mark, { "data-key": "fixed" });
}

/** @param {FailureGroup} found @param {Overview} overview */
export function groupActions(found, overview) {
  const copy = actionButton("Copy as prompt", () => copyAsPrompt(found), {
    class: "primary",
    title: "For a coding assistant",
  });
  if (data.saved) return Object.hasOwn(data.saved.briefs, found.id) && div("actions", copy);
  const { is_named, service, agent } = found.group;
  const others = overview.groups.filter(
    ({ id, group }) => id !== found.id && group.is_named && group.service === service && group.agent === agent,
  );
  return div(
    "actions",
    copy,
    found.group.is_failure &&
      actionButton("Download cases", () => downloadCases(found), { title: "For otel-paef replay and gate --must-fix" }),
    fixedButton(found, overview),
    div(
      "lesser",
      is_named && actionButton("Rename", () => askForName(found)),
      is_named && others.length > 0 && actionButton("Merge", () => askForMerge(found, others)),
      muteButton(found),
    ),
  );
}

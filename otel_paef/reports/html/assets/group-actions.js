// What a person can do with a group on the live page.

import { groupAddress } from "./address.js";
import { actionButton, field, openForm } from "./controls.js";
import { expected } from "./data.js";
import { div, html, select, toast } from "./dom.js";
import { redraw } from "./screen.js";
import { change } from "./server.js";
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

/** @param {FailureGroup} found @param {Overview} overview */
export function groupActions(found, overview) {
  const { is_named, service, agent } = found.group;
  const others = overview.groups.filter(
    ({ id, group }) => id !== found.id && group.is_named && group.service === service && group.agent === agent,
  );
  return div(
    "actions",
    div(
      "lesser",
      is_named && actionButton("Rename", () => askForName(found)),
      is_named && others.length > 0 && actionButton("Merge", () => askForMerge(found, others)),
      muteButton(found),
    ),
  );
}

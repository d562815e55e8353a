// What was said in a run. A saved file holds it or not; the server gives what is kept, for a token.

import { tokenForm } from "./controls.js";
import { expected, isLive } from "./data.js";
import { code, div, footnote, html } from "./dom.js";
import { contentOf, stepsOf } from "./runs.js";
import { redraw } from "./screen.js";
import { ask } from "./server.js";
import { about } from "./source.js";
import { prose } from "./wording.js";

/** How long content is remembered: it is costly for the server to read, but it can also be deleted. */
const REMEMBERED_MILLISECONDS = 300_000;

/** The content that was loaded, by trace id and revision. @type {Map<string, RunContent>} */
const remembered = new Map();
/** Why the server last gave no content. @type {import("./data.js").SourceError | null} */
let refusal = null;

/** @param {Run} run */
const keyOf = (run) => `${run.trace_id} ${run.revision}`;

/** Gives each run its content, if it can be had. @param {Run[]} runs */
export async function addContent(runs) {
  if (!about.keeps_content) return;
  const lacking = runs.filter((run) => !remembered.has(keyOf(run)));
  try {
    const found =
      lacking.length && (await ask("api/page/content", { ids: String(lacking.map((run) => run.trace_id)) }));
    for (const run of lacking) {
      run.content = found[run.trace_id];
      // A judge's reason is kept a moment after its verdict is stored.
      if (!run.content || (run.judge_chance !== null && !run.content.reason)) continue;
      remembered.set(keyOf(run), run.content);
      setTimeout(() => remembered.delete(keyOf(run)), REMEMBERED_MILLISECONDS);
    }
    refusal = null;
  } catch (error) {
    if (!expected(error).status) throw error;
    refusal = expected(error);
  }
  for (const run of runs) run.content ??= remembered.get(keyOf(run));
}

/** If none of these runs has its content, says how to get it. @param {Run[]} runs @returns {Child} */
export function contentNote(runs) {
  if (!runs.length || runs.some((run) => run.content)) return null;
  if (!isLive) return footnote("This file holds nothing that was said. ", code("analyze --html-content"), " adds it.");
  if (!about.keeps_content) {
    return footnote("To read what was said, and the judge's reason, start ", code("serve --keep-content 7d"), ".");
  }
  if (refusal?.status === 401) {
    const why = ["What was said needs the token in the link that ", code("otel-paef ui"), " printed."];
    return div("card locked", html("p", {}, why), tokenForm(redraw));
  }
  return footnote(refusal ? prose(refusal.message) : "What was said was not chosen for keeping, or has expired.");
}

/** The run's last words to its user. @param {Run} run */
export function replyOf(run) {
  const last = run.content && stepsOf(run).findLast((step) => step.type === "SYNTH");
  return last && contentOf(run, last).passages.at(-1)?.text;
}

/** The judge's own words on a run, and the instruction that it says was broken. @param {Run} run */
export function judgesWords({ content }) {
  /** @param {string} title @param {string | null | undefined} text */
  const line = (title, text) => text && html("p", { class: "judged" }, html("b", {}, title), html("bdi", {}, text));
  return [line("The judge: ", content?.reason), line("The instruction: ", content?.instruction)];
}

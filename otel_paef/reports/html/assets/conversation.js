// A conversation's turns, oldest first, with the signs of trouble in each.

import { amendAddress, conversationAddress, runAddress } from "./address.js";
import { addContent, replyOf } from "./content.js";
import { actionButton } from "./controls.js";
import { data, SourceError } from "./data.js";
import { div, dotted, heading, html, lead, link, rows, span } from "./dom.js";
import { runRow, saidLine } from "./row.js";
import { redraw } from "./screen.js";
import { source } from "./source.js";
import { capital, counted, number, stretch, whereOf } from "./wording.js";

const TURNS_AT_ONCE = 200;
const TURNS_WITH_CONTENT = 20;
const TURNS_AROUND = 5;
const WITHIN = { from: "conversation" };

/** @param {string | null} traceId @param {TurnSummary[]} turns */
const numberOf = (traceId, turns) => turns.findIndex((turn) => turn.trace_id === traceId) + 1;

/** Each sign in words, with a link to the earlier turn that it points to. @param {Run} run @param {TurnSummary[]} turns */
const signLines = (run, turns) =>
  run.signals.map(({ signal, suspect }) => {
    const position = numberOf(suspect, turns);
    const earlier =
      suspect && link(runAddress({ trace_id: suspect }, WITHIN), position ? `turn ${position}` : "an earlier turn");
    return div("sign", capital(data.signals[signal]), earlier ? [". Look at ", earlier, "."] : ".");
  });

/** Shows where a run stands in its conversation. @param {Run} run @param {TurnSummary[]} turns */
export function turnStrip(run, turns) {
  const own = numberOf(run.trace_id, turns) - 1;
  const links = turns.map(
    (turn, index) =>
      Math.abs(index - own) <= TURNS_AROUND &&
      html(
        "a",
        {
          class: `turn ${turn.verdict}${turn.is_troubled ? " troubled" : ""}`,
          href: runAddress(turn, WITHIN),
          "aria-current": index === own && "step",
          "aria-label": `Turn ${index + 1}, ${turn.verdict}`,
        },
        `${index + 1}`,
      ),
  );
  const title = own < 0 ? "Its conversation" : `Turn ${number(own + 1)} of ${number(turns.length)}`;
  return (
    (turns.length > 1 || run.signals.length > 0) &&
    div("turns", link(conversationAddress(run), title), links, signLines(run, turns))
  );
}

/** At least `count` of the latest turns if there are so many, oldest first. @param {Address} filters @param {number} count */
async function latestTurns(filters, count) {
  /** @type {Run[]} */
  const runs = [];
  let cursor = null;
  do {
    const page = await source.runs(filters, cursor, TURNS_AT_ONCE);
    runs.push(...page.runs);
    cursor = page.next;
  } while (cursor && runs.length < count);
  return runs.reverse();
}

/** @type {ViewMaker} */
export async function conversationView({ conversation, of, service = "", rows: asked }) {
  const owner = of ?? service;
  const turns = conversation ? await source.turns(conversation, owner) : [];
  if (!turns.length) throw new SourceError("no run here belongs to that conversation", 404);
  const runs = await latestTurns({ conversation, ...(owner && { service: owner }) }, Number(asked));
  await addContent(runs.slice(-TURNS_WITH_CONTENT));
  const lines = runs.map((run) => {
    const gap = run.turns_missing && div("quiet", "Earlier turns were not seen.");
    const remarks = [saidLine("Agent", replyOf(run)), signLines(run, turns), gap];
    const row = runRow(run, WITHIN, { remarks, showsSigns: false });
    row.prepend(span("ordinal", `${numberOf(run.trace_id, turns) || ""}`));
    return row;
  });
  function showEarlier() {
    amendAddress({ rows: runs.length + TURNS_AT_ONCE });
    return redraw();
  }
  const earlier = div(
    "pager",
    `The latest ${runs.length} are listed.`,
    actionButton("Show earlier turns", showEarlier),
  );
  return {
    title: "Conversation",
    tab: "runs",
    content: [
      heading(`A conversation of ${counted(turns.length, "turn")}`),
      lead(dotted(whereOf(runs[0]), stretch(runs[0].start_ms, runs[runs.length - 1].start_ms))),
      div("card conversation", runs.length < turns.length && earlier, rows(lines)),
    ],
  };
}

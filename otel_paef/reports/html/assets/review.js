// What a person should look at: runs that may have gone wrong, and those on which the checks were mistaken.

import { addressOf, conversationAddress, currentScope } from "./address.js";
import { addContent, contentNote, replyOf } from "./content.js";
import { actionButton } from "./controls.js";
import { isLive } from "./data.js";
import { div, dotted, first, heading, html, lead, link, rows, section } from "./dom.js";
import { guidelineSection } from "./guidelines.js";
import { labelControls } from "./labels.js";
import { runRow, saidLine } from "./row.js";
import { runKey } from "./runs.js";
import { redraw } from "./screen.js";
import { askForRuns } from "./server.js";
import { source } from "./source.js";
import { chance, counted, number, prose, whereOf } from "./wording.js";

const BATCH = 20;
const SHOWN_OF_A_KIND = 5;

const batchKey = () => addressOf("review");

/** The runs to review. Once the reader has begun on a batch, it stays as it is, even over a reload.
 * @param {boolean} isContinued */
export async function reviewBatch(isContinued) {
  if (!isLive) return source.toReview(currentScope(), BATCH);
  const ids = isContinued && sessionStorage.getItem(batchKey());
  const earlier = ids ? await askForRuns("api/page/traces", { ids }) : [];
  if (earlier.some((run) => run.label)) return earlier;
  const runs = await source.toReview(currentScope(), BATCH);
  sessionStorage.setItem(batchKey(), String([...new Set(runs.map((run) => run.trace_id))]));
  return runs;
}

/** @param {Run} run */
function reviewRow(run) {
  const controls = isLive ? labelControls(run) : null;
  const why = dotted(
    run.judge_chance !== null && `Chance that it failed, by the judge: ${chance(run.judge_chance)}`,
    run.risk !== null && `Risk ${chance(run.risk)}`,
  );
  const remarks = [
    saidLine("Agent", replyOf(run)),
    saidLine("Judge", run.content?.reason),
    why.length > 0 && div("reason quiet", why),
  ];
  const row = runRow(run, { from: "review" }, { remarks, actions: controls?.buttons });
  if (controls) row.append(controls.details);
  return row;
}

/** @param {RiskView} risk */
function riskRow({ accuracy, withheld, failed, good, goes_with_failure, ...agent }) {
  const result =
    withheld || !accuracy
      ? `No risk is given: ${withheld}.`
      : `The riskiest fifth of its runs holds ${chance(accuracy.found_in_riskiest_fifth)} of the failures ` +
        `(AUC ${accuracy.auc.toFixed(2)}, where 0.5 is chance).`;
  const signs = !withheld && goes_with_failure.length > 0 && ` Goes with failure: ${goes_with_failure.join("; ")}.`;
  const basis = div("quiet", `From ${counted(failed, "bad run")} and ${number(good)} good.`, signs && prose(signs));
  return html("li", { class: "row" }, div("what", html("strong", {}, whereOf(agent)), div("", result), basis));
}

/** The latest few runs that pass some filters, and a link to all of them.
 * @param {string} title @param {string} explanation @param {Address} filters @param {(run: Run) => string} [addressFor] */
async function sampleSection(title, explanation, filters, addressFor) {
  const { runs, total } = await source.runs({ ...currentScope(), ...filters }, null, SHOWN_OF_A_KIND);
  const lines = runs.slice(0, SHOWN_OF_A_KIND).map((run) => {
    const row = runRow(run, filters, { address: addressFor?.(run), remarks: saidLine("Note", run.note) });
    first(".open", row)?.setAttribute("data-key", `${title} ${runKey(run)}`);
    return row;
  });
  const more =
    total && total > SHOWN_OF_A_KIND && div("pager", link(addressOf("runs", filters), `All ${number(total)}`));
  return lines.length > 0 && section(title, explanation, div("card", rows(lines), more));
}

/** @type {ViewMaker} */
export async function reviewView(_, occasion) {
  const [overview, runs] = [await source.overview(currentScope()), await reviewBatch(occasion !== "visit")];
  await addContent(runs);
  async function showNext() {
    sessionStorage.removeItem(batchKey());
    await redraw();
    first("#riskiest .open")?.focus();
  }
  const lines = runs.length ? runs.map(reviewRow) : html("li", { class: "row quiet" }, "No run stands out.");
  const next = div("pager", "Others take the place of those that you label.", actionButton("Show the next", showNext));
  return {
    title: "Review",
    content: [
      heading("Review"),
      lead(
        "The runs on which a person's word counts most: where the judge had doubts, and then the riskiest.",
        isLive && " Your labels overrule the checks, and teach the judge and the risk.",
      ),
      contentNote(runs),
      div("card", html("ol", { class: "rows", id: "riskiest" }, lines), isLive && runs.length > 0 && next),
      await sampleSection("Missed failures", "Labelled or reported bad, and no check failed them.", {
        grade: "bad",
        failed: "false",
      }),
      await sampleSection("False alarms", "Failed by a check, and labelled good.", { label: "good", failed: "true" }),
      await sampleSection(
        "Signs of trouble in conversations",
        "They fail no run. Open one to see its turns.",
        { signal: "any" },
        conversationAddress,
      ),
      isLive && (await guidelineSection()),
      overview.risk.length > 0 &&
        section(
          "How well the risk ranks runs",
          "Measured on runs that it did not learn from. A risk is never a verdict.",
          div("card", rows(overview.risk.map(riskRow))),
        ),
    ],
  };
}

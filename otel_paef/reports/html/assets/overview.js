// The first view: how many runs failed, the alerts that are up, and the failure groups.

import { addressOf, amendAddress, currentScope, groupAddress } from "./address.js";
import { alertSection, isBlamed } from "./alerts.js";
import { trendBars } from "./charts.js";
import { actionButton } from "./controls.js";
import { isLive } from "./data.js";
import { div, dotted, heading, html, lead, link, quiet, section, span } from "./dom.js";
import { noRuns } from "./empty.js";
import { redraw } from "./screen.js";
import { ask } from "./server.js";
import { source } from "./source.js";
import {
  capital,
  counted,
  interval,
  moment,
  number,
  percent,
  prose,
  ruleTag,
  shortName,
  spent,
  stretch,
  verdictLabel,
  whereOf,
} from "./wording.js";

const GROUPS_AT_ONCE = 200;
const SHOWN_RELEASES = 3;
/** @type {Record<FailureGroup["state"], string[]>} */
const STATES = {
  new: ["bad", "First seen in the last day"],
  regressed: ["bad", "It has come back, or become more frequent"],
  ongoing: ["warn", "It still happens"],
  resolved: ["good", "It has stopped for longer than chance explains"],
  muted: ["", "New runs do not fail or alert for it"],
};
/** @type {Array<[TraceVerdict, string]>} */
const VERDICT_MEANINGS = [
  ["failed", "a failure that nothing mended"],
  ["recovered", "a step failed, and the agent coped"],
  ["ok", "no failure was found"],
  ["unknown", "the trace does not show the outcome"],
];

/** @param {FailureGroup} group */
export const stateTag = ({ state }) =>
  html("span", { class: `tag ${STATES[state][0]}`, title: STATES[state][1] }, capital(state));

/** @param {FailureGroup} group */
export const fixedTag = ({ fixed_in }) =>
  fixed_in && html("span", { class: "tag", title: fixed_in }, `Marked fixed in ${shortName(fixed_in, [])}`);

/** The group's rate in the latest releases, and in the one where it failed most.
 * @param {FailureGroup} group @param {Overview} overview */
function releaseRates(group, overview) {
  const named = group.releases.filter(({ name }) => name);
  const worst = named.toSorted((a, b) => b.failed - a.failed)[0];
  const shown = named.filter((release, index) => release === worst || index >= named.length - SHOWN_RELEASES);
  const names = shown.map(({ name }) => name ?? "");
  const rates = shown.map(({ name, runs, failed, rate }, index) =>
    html(
      "span",
      {
        class: isBlamed(overview, group, "release", name) && "blamed",
        title: `Release ${name}: ${number(failed)} of ${counted(runs, "run")}`,
      },
      html("small", {}, shortName(names[index], names)),
      percent(rate),
    ),
  );
  return div("rates", rates);
}

/** @param {FailureGroup} found @param {Overview} overview */
function groupRow(found, overview) {
  const { group, runs, users, cost, stands_out } = found;
  const cohort = stands_out.find(({ key }) => key !== "release");
  const remarks = dotted(
    group.is_named ? whereOf(group) : group.service,
    users && counted(users, "user"),
    cost,
    cohort && `stands out in ${cohort.key} ${cohort.value}`,
    ["last seen ", moment(found.last_ms)],
  );
  return html(
    "li",
    { class: `row group ${found.state}` },
    div(
      "what",
      html("a", { class: "open", href: groupAddress(found.id), "data-key": found.id }, prose(group.title)),
      div("meta", stateTag(found), fixedTag(found), ruleTag(group.rule), span("", remarks)),
    ),
    releaseRates(found, overview),
    trendBars(found),
    div(
      "count",
      html("strong", { "data-unit": runs === 1 ? "run" : "runs" }, number(runs)),
      quiet(percent(found.rate?.value ?? 0)),
    ),
  );
}

/** @param {Overview} overview @param {number} wanted */
async function groupTable(overview, wanted) {
  const groups = [...overview.groups];
  let hasMore = groups.length === GROUPS_AT_ONCE;
  while (isLive && hasMore && groups.length < wanted) {
    const page = await ask("api/page/groups", { ...currentScope(), offset: groups.length, limit: GROUPS_AT_ONCE });
    groups.push(...page.groups);
    hasMore = page.more;
  }
  function showMore() {
    amendAddress({ rows: groups.length + GROUPS_AT_ONCE });
    return redraw();
  }
  const hasReleases = groups.some((group) => group.releases.some(({ name }) => name));
  const titles = ["Failure", hasReleases && "Share of runs, by release", "Trend", "Runs"].map((each) => span("", each));
  const lines = groups.map((group) => groupRow(group, overview));
  return div(
    `card${hasReleases ? "" : " no-releases"}`,
    html("div", { class: "row group head", "aria-hidden": true }, titles),
    html("ol", { class: "rows", id: "groups" }, lines),
    hasMore && div("pager", "The groups with the most runs.", isLive && actionButton("Show more", showMore)),
  );
}

/** @param {Overview} overview */
function verdictTiles({ totals: { verdicts }, runs }) {
  const tiles = VERDICT_MEANINGS.filter(([verdict]) => verdicts[verdict] || verdict !== "unknown").map(
    ([verdict, meaning]) =>
      html(
        "a",
        { class: "card tile", href: addressOf("runs", { verdict }), "data-key": verdict },
        verdictLabel(verdict),
        span("figure", number(verdicts[verdict] ?? 0), " ", html("small", {}, percent(verdicts[verdict] ?? 0, runs))),
        quiet(meaning),
      ),
  );
  return div("tiles", tiles);
}

/** @param {Overview} overview */
function spreadLine({ spread: { runs, causes, propagated }, totals }) {
  const among = runs < totals.verdicts.failed ? `In the latest ${counted(runs, "failed run")}, ` : "";
  const failing = causes + propagated;
  const share = `${number(propagated)} of ${counted(failing, "failing step")} (${percent(propagated, failing)})`;
  const text = `${among}${share} only inherited the failure of an earlier step.`;
  return propagated > 0 && html("p", { class: "footnote", id: "propagated" }, text);
}

/** @param {Overview} overview */
function summary({ runs, totals: { start_ms, end_ms, judged, failure_rate, spent: spending } }) {
  const basis = judged ? `The judge read ${number(judged)} of ${counted(runs, "run")}.` : "Only rules looked.";
  const rate =
    failure_rate &&
    `${judged && judged < runs ? "The estimated" : "The"} failure rate is ${percent(failure_rate.value)} ` +
      `(95% interval ${interval(failure_rate)}). ${basis}`;
  const costs = dotted(
    `${stretch(start_ms ?? 0, end_ms ?? 0)} UTC`,
    spending.failed_runs.tokens > 0 && `failed runs spent ${spent(spending.failed_runs)}`,
    spending.judge.tokens > 0 && `the judge spent ${spent(spending.judge)}`,
  );
  return html("p", { class: "lead", id: "summary" }, span("rate", rate), costs);
}

/** @type {ViewMaker} */
export async function overviewView(parameters) {
  const overview = await source.overview(currentScope());
  const { runs, totals, groups, alerts, missed, false_alarms, troubled } = overview;
  const toReview = dotted(
    missed > 0 && `${counted(missed, "bad run")} that nothing failed`,
    false_alarms > 0 && counted(false_alarms, "false alarm"),
    troubled > 0 && `${counted(troubled, "conversation")} with signs of trouble`,
  );
  const [up, cleared] = [alerts.filter((alert) => !alert.cleared_ms), alerts.filter((alert) => alert.cleared_ms)];
  const nothing = lead("No failure was found.", !totals.judged && " Rules find what is certain; a judge finds more.");
  return {
    title: "Failures",
    content: [
      heading(runs ? `${number(totals.verdicts.failed ?? 0)} of ${counted(runs, "run")} failed` : "No agent runs"),
      runs ? [summary(overview), verdictTiles(overview)] : await noRuns("overview"),
      alertSection("Alerts that are up", up),
      groups.length > 0
        ? section("What broke", null, await groupTable(overview, Number(parameters.rows)), spreadLine(overview))
        : runs > 0 && section("What broke", null, nothing),
      toReview.length > 0 && section("Also worth a look", link(addressOf("review"), toReview)),
      alertSection("Alerts that have cleared", cleared),
    ],
  };
}

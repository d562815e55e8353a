// One failure group: what to try, its impact, its rate over time and by release, and its runs.

import { addressOf, currentPeriod, runAddress } from "./address.js";
import { alertSection, isBlamed } from "./alerts.js";
import { trendChart } from "./charts.js";
import { cohortFilter } from "./compare.js";
import { addContent, contentNote } from "./content.js";
import { data } from "./data.js";
import { code, div, dotted, facts, heading, html, link, note, quiet, rows, section, span } from "./dom.js";
import { groupActions } from "./group-actions.js";
import { limitNote, RunCard } from "./list.js";
import { fixedTag, stateTag } from "./overview.js";
import { saidLine } from "./row.js";
import { source } from "./source.js";
import { capital, counted, interval, moment, number, percent, prose, ruleTag, unquoted, whereOf } from "./wording.js";

const SHOWN_REASONS = 3;

/** @param {FailureGroup} group @param {Overview} overview @param {"release" | "model"} kind */
function sliceTable(group, overview, kind) {
  const slices = group[`${kind}s`];
  if (!slices.some(({ name }) => name)) return null;
  const extras = /** @type {const} */ (["users", "tokens"]).filter((name) => group[name]);
  /** @param {"th" | "td"} cell @param {string[]} texts */
  const figures = (cell, texts) =>
    texts.map((text, index) => html(cell, { class: `number${index > 1 ? " optional" : ""}` }, text));
  const lines = slices.map((slice) => {
    const { name, failed, runs, rate } = slice;
    const shown = name && failed ? link(addressOf("runs", { group: group.id, [kind]: name }), name) : name;
    const impact = extras.map((each) => number(slice[each] ?? 0));
    return html(
      "tr",
      { class: isBlamed(overview, group, kind, name) && "blamed" },
      html("td", { class: "name" }, shown ?? "Not named"),
      figures("td", [percent(rate), `${number(failed)} of ${number(runs)}`, ...impact]),
    );
  });
  const titles = html(
    "tr",
    {},
    html("th", {}, capital(kind)),
    figures("th", ["Share", "Runs", ...extras.map(capital)]),
  );
  return div(
    "card slices",
    html("table", { id: `${kind}s` }, html("thead", {}, titles), html("tbody", {}, lines.reverse())),
  );
}

/** @param {Group} group @returns {Child} */
function foundBy({ rule, category, is_failure, is_named }) {
  if (!is_failure) return "These runs are not counted as failures.";
  if (is_named) return "The judge found this problem, and wrote its title and remedy.";
  if (rule === "judge") return ["Found by the judge. ", data.categories[category]];
  if (rule === "workflow") return "It departs from your declared workflow.";
  if (!rule) return "Stored by an earlier version, which did not keep the rule.";
  return Object.hasOwn(data.rules, rule)
    ? html("span", { title: data.rules[rule] }, "Found by the rule ", code(rule), ".")
    : ["Found by your own rule ", code(rule), "."];
}

/** @param {string} remedy */
export const remedyLine = (remedy) => remedy && html("p", { class: "remedy" }, html("b", {}, "Try: "), prose(remedy));

/** @param {FailureGroup} group */
const standOutLine = ({ id, stands_out }) =>
  stands_out.length > 0 &&
  html(
    "p",
    { id: "stands-out" },
    stands_out.map(({ key, value, inside, outside }, index) => [
      index ? " Within that, in " : "It stands out in ",
      link(addressOf("runs", { group: id, ...cohortFilter(key, value) }), `${key} ${value}`),
      `: ${number(inside.failed)} of ${counted(inside.runs, "run")}, `,
      `against ${number(outside.failed)} of ${number(outside.runs)} others.`,
    ]),
  );

/** @param {FailureGroup} group */
const figures = ({ runs, rate, users, tokens, cost, first_ms, last_ms }) =>
  facts(
    [
      ["Runs", number(runs)],
      ["Share of those checked", rate && [percent(rate.value), " ", html("small", {}, interval(rate))]],
      ["Users", users && number(users)],
      ["Tokens spent", tokens && [number(tokens), " ", html("small", {}, cost)]],
      ["First seen", moment(first_ms)],
      ["Last seen", moment(last_ms)],
    ],
    "card figures",
  );

/** The judge's reasons for a few of the latest runs. @param {Run[]} runs @param {FailureGroup} found */
async function reasonSection(runs, { id, group }) {
  if (group.rule !== "judge") return null;
  await addContent(runs.slice(0, 2 * SHOWN_REASONS));
  const explained = runs.filter((run) => run.content?.reason).slice(0, SHOWN_REASONS);
  const lines = explained.map((run) => {
    const address = runAddress(run, { group: id, from: "group" });
    const opening = html("a", { class: "open", href: address, "data-key": `why ${run.trace_id}` }, run.content?.reason);
    return html("li", { class: "row" }, div("what", opening, saidLine("User", run.content?.request)));
  });
  const instruction = explained.find((run) => run.content?.instruction)?.content?.instruction;
  const broken = instruction && ["The instruction that it breaks: ", html("q", { dir: "auto" }, instruction)];
  return lines.length ? section("In the judge's words", broken, div("card", rows(lines))) : contentNote(runs);
}

/** @type {ViewMaker} */
export async function groupView(parameters, occasion) {
  const overview = await source.overview(currentPeriod());
  const found = await source.group(parameters.group, currentPeriod());
  const [{ group, id }, card] = [found, new RunCard()];
  await card.fill(occasion === "return");
  const alerts = overview.alerts.filter((alert) => alert.group === id);
  return {
    title: unquoted(group.title),
    tab: "overview",
    back: addressOf("overview"),
    key: id,
    isCostly: () => Boolean(card.list?.isCostly),
    content: [
      div("toolbar", link(addressOf("overview"), "← Failures")),
      heading(prose(group.title)),
      div("meta", stateTag(found), fixedTag(found), ruleTag(group.rule), span("", dotted(whereOf(group), code(id)))),
      div(
        "evidence",
        group.is_named ? remedyLine(group.remedy) : html("p", {}, prose(group.evidence)),
        standOutLine(found),
        html("p", {}, quiet(foundBy(group))),
      ),
      groupActions(found, overview),
      found.state === "muted" &&
        note(
          "Muted: new runs do not fail or alert for it. For CI, add ",
          code(id),
          " to ",
          code("evaluation.muted_groups"),
          ".",
        ),
      figures(found),
      await reasonSection(card.list?.runs ?? [], found),
      found.runs > 0 &&
        section("Its share of the runs that were checked for it", null, div("card", trendChart(found, overview))),
      div("pair", sliceTable(found, overview, "release"), sliceTable(found, overview, "model")),
      alertSection("Alerts", alerts),
      section("Runs", null, (card.list?.total ?? 0) < found.runs && limitNote(), card.element),
    ],
  };
}

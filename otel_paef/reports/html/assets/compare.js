// Failure rates side by side: by release, by model, and by each attribute that the history keeps.

import { addressOf, currentScope } from "./address.js";
import { intervalBar } from "./charts.js";
import { code, div, dotted, fold, footnote, heading, html, lead, link, quiet, rows, section, span } from "./dom.js";
import { noRuns } from "./empty.js";
import { source } from "./source.js";
import { counted, interval, number, percent, spent } from "./wording.js";

const SHOWN_COHORTS = 10;

/** The filter that finds a cohort's runs. @param {string} key @param {string} value */
export const cohortFilter = (key, value) =>
  ["release", "model"].includes(key) ? { [key]: value } : { dimension: `${key}=${value}` };

/** @param {ComparisonView} comparison */
function comparisonSection({ key, cohorts, total, has_judged_runs }) {
  const top = Math.max(0.01, ...cohorts.map((cohort) => cohort.failure_rate.high));
  const lines = cohorts.map(({ value, runs, failed, judged, failure_rate, spending }) => {
    const address = value !== null && addressOf("runs", { ...cohortFilter(key, value), verdict: failed && "failed" });
    const basis = has_judged_runs && (judged ? `${number(judged)} judged` : "rules only, which find less");
    return html(
      "li",
      { class: "row cohort" },
      div(
        "what",
        address ? html("a", { class: "open", href: address, "data-key": address }, value) : quiet("Not named"),
        div(
          "meta",
          span(
            "",
            dotted(`${number(failed)} of ${counted(runs, "run")} failed`, basis, spending.tokens && spent(spending)),
          ),
        ),
      ),
      intervalBar(failure_rate, top),
      div("count", html("strong", {}, percent(failure_rate.value)), quiet(interval(failure_rate))),
    );
  });
  const others = lines.splice(SHOWN_COHORTS);
  return section(
    `By ${key}`,
    key === "release" ? "Newest first." : "Those that surely fail most come first.",
    div("card", rows(lines), others.length > 0 && fold(`more ${key}`, `${others.length} more`, rows(others))),
    total > cohorts.length &&
      footnote(`Of ${number(total)}. `, code(`otel-paef report --by ${key} --json`), " has all."),
  );
}

/** @type {ViewMaker} */
export async function compareView() {
  const { runs, comparisons } = await source.overview(currentScope());
  const named = comparisons.filter(({ cohorts }) => cohorts.some(({ value }) => value !== null));
  const explanation = lead(
    "Each line is a 95% interval: where two overlap, the difference may be chance. Tokens and costs are those of ",
    link(addressOf("runs", { verdict: "failed" }), "the failed runs"),
    ".",
  );
  const hints = [
    !named.some(({ key }) => key === "release") && footnote("To compare releases, set ", code("service.version"), "."),
    comparisons.length <= 2 &&
      footnote("To compare tenants, plans or any other attribute, list it in ", code("history.dimensions"), "."),
  ];
  return {
    title: "Compare",
    content: [
      heading("Failure rates compared"),
      runs ? [explanation, named.map(comparisonSection), html("section", {}, hints)] : await noRuns("compare"),
    ],
  };
}

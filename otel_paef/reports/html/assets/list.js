// The list of runs, with its filters and its search.

import { amendAddress, currentScope, FILTERS, here, LIST_PARAMETERS, picked } from "./address.js";
import { actionButton } from "./controls.js";
import { data, expected, isLive } from "./data.js";
import { all, code, div, first, heading, html, note, refill, rows, select } from "./dom.js";
import { noRuns } from "./empty.js";
import { isNarrow } from "./layout.js";
import { runRow } from "./row.js";
import { markChanged } from "./screen.js";
import { listFor, PAGE_SIZE, rowsAskedFor } from "./search.js";
import { holdsContent, source } from "./source.js";
import { capital, counted, number, prose, unquoted, VERDICTS } from "./wording.js";

const TYPING_MILLISECONDS = 200;
const GRADES = Object.entries({ good: "Good", bad: "Bad" });

/** The runs that the address asks for, in a card. */
export class RunCard {
  element = div("card");
  /** @type {import("./search.js").RunList | null} */
  list = null;

  /** @param {boolean} reuse */
  async fill(reuse) {
    const { view, parameters } = here();
    const [list, count] = [listFor(parameters, reuse), rowsAskedFor(parameters)];
    this.list = list;
    await list.fill(count);
    if (list !== this.list) return;
    const shown = list.runs.slice(0, count);
    const origin = { ...picked(parameters, LIST_PARAMETERS), from: view !== "runs" && view };
    const showMore = async () => {
      await this.change({ rows: shown.length + PAGE_SIZE });
      all(".open", this.element)[shown.length]?.focus();
    };
    const hasMore = !list.done || list.runs.length > count;
    refill(
      this.element,
      rows(shown.map((run) => runRow(run, origin, { remarks: list.reasons(run) }))),
      div(
        "pager",
        html("span", { id: "matches", role: "status" }, listStatus(list, shown.length)),
        hasMore && actionButton(shown.length < count ? "Search further" : "Show more", showMore),
      ),
    );
  }

  /** Changes the filters. If the runs cannot be had, the card says so and does not keep its old rows.
   * @param {Query} changes */
  async change(changes) {
    amendAddress({ rows: null, ...changes });
    const [address, isMore] = [location.hash, Boolean(changes.rows)];
    this.element.ariaBusy = "true";
    try {
      await this.fill(isMore);
    } catch (error) {
      if (isMore) throw error;
      if (address !== location.hash) return;
      const why = html("span", { id: "matches", role: "status" }, prose(expected(error).message));
      refill(
        this.element,
        div(
          "pager",
          why,
          actionButton("Try again", () => this.change({})),
        ),
      );
    } finally {
      if (address === location.hash) this.element.ariaBusy = null;
    }
    if (!isMore) markChanged();
  }
}

/** @param {import("./search.js").RunList} list @param {number} shown */
function listStatus(list, shown) {
  if (!list.terms.length) return shown ? `${number(shown)} of ${counted(list.total, "run")}` : "No run matches.";
  if (list.done) return shown ? `${number(shown)} of ${counted(list.runs.length, "matching run")}` : "No run matches.";
  return `${counted(shown, "run")} found in the latest ${number(list.read)} of ${number(list.total)}`;
}

export function limitNote() {
  const [listed, runs] = [data.saved?.runs.rows.length ?? 0, data.saved?.overview.runs ?? 0];
  return (
    listed < runs &&
    note(
      `This file lists ${number(listed)} of the ${counted(runs, "run")}: the latest, failed ones first. `,
      code("otel-paef ui"),
      " has all that a sidecar stores.",
    )
  );
}

/** Each filter's title and choices. One with no choices is shown only when the address has it.
 * @param {Overview | null} overview @param {Names} names @returns {Record<string, [string, string[][]]>} */
function filterChoices(overview, names) {
  /** @param {string} kind */
  const named = (kind) => names[kind].map((name) => [name, name]);
  const verdicts = /** @type {const} */ (["failed", "recovered", "ok", "unknown"]);
  const groups = overview?.groups.map(({ id, group, runs }) => [id, `${unquoted(group.title)} (${number(runs)})`]);
  const kept = overview?.comparisons
    .slice(2)
    .flatMap(({ key, cohorts }) =>
      cohorts.flatMap(({ value }) => (value ? [[`${key}=${value}`, `${key} ${value}`]] : [])),
    );
  const signs = Object.entries(data.signals).map(([name, text]) => [name, capital(text)]);
  const { failed, label } = here().parameters;
  return {
    verdict: ["Verdict", verdicts.map((each) => [each, VERDICTS[each]])],
    group: ["Failure", groups ?? []],
    tool: ["Tool", named("tool")],
    agent: ["Agent", []],
    release: ["Release", named("release")],
    model: ["Model", named("model")],
    dimension: ["Cohort", kept ?? []],
    signal: ["Conversation", [["any", "Any sign of trouble"], ...signs]],
    grade: ["Label or outcome", GRADES],
    label: ["Label", label ? GRADES : []],
    failed: ["The checks", failed ? Object.entries({ true: "Failed it", false: "Did not fail it" }) : []],
    order: ["Order", isLive ? [] : Object.entries({ score: "Lowest score", steps: "Most steps" })],
  };
}

/** @param {RunCard} card @param {string | undefined} words */
function searchField(card, words) {
  let typing = 0;
  function search() {
    clearTimeout(typing);
    input.defaultValue = input.value;
    return card.change({ q: input.value });
  }
  const input = html("input", {
    type: "search",
    id: "q",
    value: words,
    autocomplete: "off",
    "aria-label": "Search",
    placeholder: "Search ids, failures, tools and evidence",
    oninput() {
      amendAddress({ q: input.value });
      clearTimeout(typing);
      typing = setTimeout(() => input.isConnected && search(), isLive ? TYPING_MILLISECONDS : 0);
    },
    /** @param {KeyboardEvent} event */
    async onkeydown(event) {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      await search();
      first(".open", card.element)?.focus();
    },
  });
  return input;
}

/** @type {ViewMaker} */
export async function runsView(parameters, occasion) {
  const [names, scope] = [await source.names(), currentScope()];
  // A saved file may list the runs of a service that it has no figures for.
  const overview = await source.overview(scope).catch((error) => (isLive ? Promise.reject(error) : null));
  const [card, notes] = [new RunCard(), div("notes")];

  function noteUnknown() {
    const asked = here().parameters;
    const unknown = Object.keys(picked(asked, Object.keys(names))).filter((kind) => !names[kind].includes(asked[kind]));
    const lines = unknown.map((kind) => note(`No run here has the ${kind} `, code(asked[kind]), "."));
    refill(notes, lines);
  }

  const filters = Object.entries(filterChoices(overview, names)).map(([name, [title, offered]]) => {
    const value = parameters[name] ?? "";
    const own = value && !offered.some(([choice]) => choice === value) ? [[value, value]] : [];
    function onchange() {
      card.change({ [name]: box.value });
      noteUnknown();
    }
    const box = select({ id: name, onchange }, [["", name === "order" ? "Newest" : "Any"], ...offered, ...own], value);
    return (offered.length > 0 || value) && html("label", {}, title, box);
  });
  const inContent = html("input", {
    type: "checkbox",
    checked: Boolean(parameters.content) && "",
    onchange: () => card.change({ content: inContent.checked && "yes" }),
  });
  const isOpen = !isNarrow() || FILTERS.some((name) => parameters[name]);
  noteUnknown();
  await card.fill(occasion === "return");
  return {
    title: "Runs",
    isCostly: () => Boolean(card.list?.isCostly),
    content: [
      heading("Runs"),
      limitNote(),
      html(
        "search",
        {},
        div(
          "words",
          searchField(card, parameters.q),
          holdsContent && html("label", {}, inContent, "Search content too"),
        ),
        html(
          "details",
          { open: isOpen && "", "data-fold": "filters" },
          html("summary", {}, "Filters"),
          div("filters", filters),
        ),
      ),
      notes,
      overview?.runs === 0 && !notes.children.length ? await noRuns("runs") : card.element,
    ],
  };
}

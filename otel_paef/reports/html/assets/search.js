// Finds the runs that a list's filters and search words ask for, a page at a time, and says why each matches.

import { addressOf, currentScope, FILTERS, LIST_PARAMETERS, picked } from "./address.js";
import { isLive } from "./data.js";
import { div, marked, quiet } from "./dom.js";
import { contentOf, findingsOf, groupsOf, stepsOf } from "./runs.js";
import { source } from "./source.js";
import { numbered, unquoted, words } from "./wording.js";

export const PAGE_SIZE = 50;
const SEARCH_PAGE = 500;
const SEARCHED_AT_ONCE = 10_000;
const SNIPPET = 50;
/** @type {Map<string, (a: Run, b: Run) => number>} */
const ORDERS = new Map([
  ["score", (a, b) => (a.score ?? 6) - (b.score ?? 6)],
  ["steps", (a, b) => b.step_rows.length - a.step_rows.length],
]);
/** Each run's text in lower case, without its content and with it. @type {WeakMap<Run, string>[]} */
const TEXTS = [new WeakMap(), new WeakMap()];

/** @param {Address} parameters */
export const rowsAskedFor = ({ rows }) => Math.min(Math.max(Number.parseInt(rows, 10) || 0, PAGE_SIZE), 20_000);

/** What can be searched in a run, as pairs of a place and a text, the most telling first.
 * @param {Run} run @param {boolean} withContent */
function searchable(run, withContent) {
  const steps = stepsOf(run);
  /** @param {string} place @param {(step: Step) => string | false | null} textOf */
  const ofSteps = (place, textOf) => steps.map((step) => [`${place} in step ${step.index + 1}`, textOf(step)]);
  /** @param {Step} step */
  function said(step) {
    const { heard, cited, passages } = contentOf(run, step);
    return [heard, ...[...cited, ...passages].map(({ text }) => text)].join("\n");
  }
  const { trace_id, top_span_id, service, release } = run;
  const pairs = [
    ...groupsOf(run).flatMap((group) => Object.entries({ Failure: group.title, Group: group.id })),
    ...Object.entries({ Trace: trace_id, Span: top_span_id, Case: run.case, Service: service, Release: release }),
    ...Object.entries({ Verdict: run.counts_as, Agent: run.agent, Workflow: run.departure, Note: run.note }),
    ...Object.entries(run.dimensions),
    ...ofSteps("Tool", (step) => step.type === "EXEC" && step.name),
    ...ofSteps("Tool", (step) => step.type !== "EXEC" && step.tool),
    ...ofSteps("Model", (step) => step.type !== "EXEC" && step.name),
    ...ofSteps("Evidence", (step) => step.evidence && numbered(step.evidence, steps)),
    ...ofSteps("Category", (step) => step.category && `${words(step.category)} (${step.category})`),
    ...ofSteps("Rule", (step) => String(findingsOf(step).map((finding) => finding.rule))),
    ...ofSteps("Agent", (step) => step.agent),
    ...ofSteps("Span", (step) => step.span_id),
    ...(withContent ? ofSteps("Content", said) : []),
  ];
  return /** @type {string[][]} */ (pairs.filter(([, text]) => text));
}

export class RunList {
  /** @type {Run[]} */
  runs = [];
  /** How many runs pass the filters, and how many of them have been read. */
  total = 0;
  read = 0;
  done = false;
  /** @type {string | null} */
  #cursor = null;
  #filling = Promise.resolve();

  /** @param {Address} parameters */
  constructor(parameters) {
    this.key = keyOf(parameters);
    this.order = isLive ? undefined : ORDERS.get(parameters.order);
    this.withContent = Boolean(parameters.content);
    this.terms = (parameters.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    this.filters = { ...currentScope(), ...picked(parameters, FILTERS) };
    if (this.terms.length === 1 && /^[0-9a-f]{32}$/.test(this.terms[0])) this.filters.trace = this.terms[0];
  }

  /** Whether reading it again would take the server more than one page. */
  get isCostly() {
    return this.read > SEARCH_PAGE;
  }

  /** Reads on until it has `count` runs, or has searched its share, or the reader has asked for other runs.
   * @param {number} count */
  fill(count) {
    const readOn = async () => {
      const limit = this.read + SEARCHED_AT_ONCE;
      while (!this.done && this.runs.length < count && this.read < limit && this.key === latestList?.key) {
        const size = this.terms.length ? SEARCH_PAGE : Math.min(SEARCH_PAGE, count - this.runs.length);
        const page = await source.runs(this.filters, this.#cursor, size);
        this.runs = this.runs.concat(page.runs.filter((run) => this.#matches(run)));
        this.total = page.total ?? this.total;
        this.read += page.runs.length;
        this.#cursor = page.next;
        this.done = !page.next;
      }
      if (this.order) this.runs.sort(this.order);
    };
    this.#filling = this.#filling.then(readOn, readOn);
    return this.#filling;
  }

  /** @param {Run} run */
  #matches(run) {
    if (!this.terms.length) return true;
    const known = TEXTS[Number(this.withContent)];
    const whole = () => [...new Set(searchable(run, this.withContent).map(([, text]) => text))].join("\n");
    const text = known.get(run) ?? whole().toLowerCase();
    known.set(run, text);
    return this.terms.every((term) => text.includes(term));
  }

  /** For each search word, where the run has it. @param {Run} run */
  reasons(run) {
    const places = this.terms.length ? searchable(run, this.withContent) : [];
    const found = new Map(
      this.terms.map((term) => [places.find(([, text]) => text.toLowerCase().includes(term)), term]),
    );
    return [...found].map(([pair, term]) => {
      const [place, text] = pair ?? ["", ""];
      const at = text.toLowerCase().indexOf(term);
      const [start, end] =
        text.length > 3 * SNIPPET ? [Math.max(0, at - SNIPPET), at + term.length + SNIPPET] : [0, Infinity];
      const snippet = unquoted(`${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`);
      return pair && div("reason", quiet(`${place}: `), marked(snippet, this.terms));
    });
  }
}

/** @param {Address} parameters */
const keyOf = (parameters) => addressOf("runs", { ...picked(parameters, LIST_PARAMETERS), rows: null });

/** @type {RunList | null} */
let latestList = null;

/** The list of runs for these parameters. With `reuse` it may be the latest, so going back shows the same rows.
 * @param {Address} parameters @param {boolean} reuse */
export function listFor(parameters, reuse) {
  if (!reuse || latestList?.key !== keyOf(parameters)) latestList = new RunList(parameters);
  return latestList;
}

/** Puts a run that was just read in the place of its older self in the list. @param {Run} run */
export function renewInList(run) {
  const runs = latestList?.runs ?? [];
  const index = runs.findIndex((each) => each.trace_id === run.trace_id && each.top_span_id === run.top_span_id);
  if (index >= 0) runs[index] = run;
}

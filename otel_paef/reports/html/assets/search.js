// Finds the runs that a list's filters and search words ask for, a page at a time, and says why each matches.

const SEARCH_PAGE = 500;
const SEARCHED_AT_ONCE = 10_000;
const SNIPPET = 50;
const ORDERS = new Map([
  ["score", (a, b) => (a.score ?? 6) - (b.score ?? 6)],
  ["steps", (a, b) => b.stepRows.length - a.stepRows.length],
]);

/** What can be searched in a run, as pairs of a place and a text, the most telling first. */
function searchable(run, withContent) {
  const steps = stepsOf(run);
  const ofSteps = (place, textOf) => steps.map((step) => [`${place} in step ${step.index + 1}`, textOf(step)]);
  const said = ({ heard, cited, passages }) => [heard, ...[...cited, ...passages].map(([, text]) => text)].join("\n");
  return [
    ...groupsOf(run).flatMap((group) => [
      ["Failure", group.title],
      ["Group", group.id],
    ]),
    ...Object.entries({ Trace: run.id, Span: run.top, Case: run.case, Service: run.service, Release: run.release }),
    ...Object.entries({ Verdict: run.verdict, Agent: run.agent, Workflow: run.departure }),
    ...ofSteps("Tool", (step) => step.type === "EXEC" && step.name),
    ...ofSteps("Model", (step) => step.type !== "EXEC" && step.name),
    ...ofSteps("Evidence", (step) => step.evidence && numbered(step.evidence, steps)),
    ...ofSteps("Category", (step) => step.category && `${words(step.category)} (${step.category})`),
    ...ofSteps("Rule", (step) =>
      findingsOf(step)
        .map((finding) => finding.rule)
        .join(", "),
    ),
    ...ofSteps("Agent", (step) => step.agent),
    ...ofSteps("Span", (step) => step.id),
    ...(withContent ? ofSteps("Content", (step) => said(contentOf(step))) : []),
  ].filter(([, text]) => text);
}

class RunList {
  runs = [];
  /** How many runs pass the filters, and how many of them have been read. */
  total = 0;
  read = 0;
  done = false;
  #cursor = null;
  #filling = Promise.resolve();

  constructor(parameters) {
    this.parameters = parameters;
    this.terms = (parameters.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    this.filters = { ...currentPeriod(), ...picked(parameters, FILTERS) };
    if (this.terms.length === 1 && /^[0-9a-f]{32}$/.test(this.terms[0])) this.filters.trace = this.terms[0];
  }

  /** Reads on until it has `count` runs, or has searched its share, or the reader has asked for other runs. */
  fill(count) {
    const readOn = async () => {
      const limit = this.read + SEARCHED_AT_ONCE;
      while (!this.done && this.runs.length < count && this.read < limit && this.key === latestList.key) {
        const size = this.terms.length ? SEARCH_PAGE : Math.min(SEARCH_PAGE, count - this.runs.length);
        const page = await source.runs(this.filters, this.#cursor, size);
        this.runs = this.runs.concat(page.runs.filter((run) => this.#matches(run)));
        this.total = page.total ?? this.total;
        this.read += page.runs.length;
        this.done = !(this.#cursor = page.next);
      }
      if (!source.live && ORDERS.has(this.parameters.order)) this.runs.sort(ORDERS.get(this.parameters.order));
    };
    return (this.#filling = this.#filling.then(readOn, readOn));
  }

  #matches(run) {
    if (!this.terms.length) return true;
    const cache = this.parameters.content ? "allText" : "searchText";
    run[cache] ??= [...new Set(searchable(run, this.parameters.content).map(([, text]) => text))]
      .join("\n")
      .toLowerCase();
    return this.terms.every((term) => run[cache].includes(term));
  }

  /** For each search word, where the run has it. */
  reasons(run) {
    const places = this.terms.length ? searchable(run, this.parameters.content) : [];
    const found = new Map(
      this.terms.map((term) => [places.find(([, text]) => text.toLowerCase().includes(term)), term]),
    );
    return [...found].map(([[place, text], term]) => {
      const at = text.toLowerCase().indexOf(term);
      const [start, end] =
        text.length > 3 * SNIPPET ? [Math.max(0, at - SNIPPET), at + term.length + SNIPPET] : [0, Infinity];
      const snippet = `${start ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`.replaceAll("`", "");
      return div("reason", quiet(`${place}: `), marked(snippet, this.terms));
    });
  }
}

let latestList = null;

/** With `reuse`, the latest list is kept if it has these parameters, so that going back shows the same rows. */
function listFor(parameters, reuse) {
  const key = addressOf("runs", { ...picked(parameters, LIST_PARAMETERS), rows: null });
  if (!(reuse && latestList?.key === key)) latestList = Object.assign(new RunList(parameters), { key });
  return latestList;
}

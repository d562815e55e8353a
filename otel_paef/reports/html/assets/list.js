// The list of runs. Its filters live in the address, so that the Back button and bookmarks keep them.

const PAGE_SIZE = 50;
const FILTERS = ["q", "verdict", "service", "cause", "order"];
const ORDERS = new Map([
  ["newest", (a, b) => b.start - a.start],
  ["score", (a, b) => (a.score ?? 6) - (b.score ?? 6)],
  ["steps", (a, b) => b.stepRows.length - a.stepRows.length],
]);

const list = { matches: runs, page: 0, address: "#runs" };

const runAddress = (run) => `#run?trace=${run.id}&top=${run.top}`;

function setUpList() {
  const offer = (id, choices) => choices.forEach(([value, text]) => byId(id).append(html("option", { value }, text)));
  offer("verdict", ["failed", "recovered", "ok", "unknown"].map((verdict) => [verdict, VERDICTS[verdict]]));
  offer("service", [...new Set(runs.map((run) => run.service))].filter(Boolean).sort().map((name) => [name, name]));
  offer("cause", data.causes.map((cause, index) => [index, `${cause.name} (${number(cause.runs.length)})`]));
  for (const id of FILTERS) byId(id).addEventListener("input", () => filterList(0));
  for (const [id, change] of [["previous-page", -1], ["next-page", 1]]) {
    byId(id).addEventListener("click", () => {
      filterList(list.page + change);
      byId("rows").querySelector("a").focus();
    });
  }
}

function showList(parameters) {
  for (const id of FILTERS) byId(id).value = parameters.get(id) ?? "";
  filterList(parseInt(parameters.get("page")) - 1 || 0);
}

function matchingRuns({ q, verdict, service, cause, order }) {
  const terms = q.toLowerCase().split(/\s+/).filter(Boolean);
  const caused = cause && new Set(data.causes[cause].runs);
  const matches = runs.filter(
    (run) =>
      (!verdict || run.verdict === verdict) &&
      (!service || run.service === service) &&
      (!caused || caused.has(run.index)) &&
      terms.every((term) => searchText(run).includes(term)),
  );
  return ORDERS.has(order) ? matches.sort(ORDERS.get(order)) : matches;
}

function filterList(page) {
  const chosen = Object.fromEntries(FILTERS.map((id) => [id, byId(id).value]));
  list.matches = matchingRuns(chosen);
  list.page = Math.max(0, Math.min(page, Math.ceil(list.matches.length / PAGE_SIZE) - 1));

  const first = list.page * PAGE_SIZE;
  const shown = list.matches.slice(first, first + PAGE_SIZE);
  byId("rows").replaceChildren(...shown.map(runRow));
  byId("matches").textContent = shown.length
    ? `${number(first + 1)} to ${number(first + shown.length)} of ${number(list.matches.length)}`
    : "No run matches.";
  byId("previous-page").disabled = first === 0;
  byId("next-page").disabled = first + PAGE_SIZE >= list.matches.length;

  const set = Object.entries({ ...chosen, page: list.page && list.page + 1 }).filter(([, value]) => value);
  list.address = set.length ? `#runs?${new URLSearchParams(set)}` : "#runs";
  history.replaceState(null, "", list.address);
}

function runRow(run) {
  return html(
    "tr",
    {},
    html("td", {}, verdictLabel(run.verdict)),
    html("td", {}, html("a", { href: runAddress(run) }, prose(run.summary || run.id, stepsOf(run))), html("code", { class: "id" }, run.case ?? run.id)),
    html("td", { class: "optional" }, whereOf(run)),
    html("td", { class: "optional quiet" }, clock(run.start)),
    html("td", { class: "number optional" }, number(run.stepRows.length)),
    html("td", { class: "number" }, run.score?.toFixed(1) ?? "–"),
  );
}

// The scripts are joined, in the order of page.py, into one module.
// Elements are only ever built here, from nodes and text: no string is parsed as markup.

const byId = (id) => document.getElementById(id);

/** Attributes named `on…` are listeners. Absent attributes and children are left out. */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A description list of the pairs that have a value. */
const facts = (pairs) =>
  html(
    "dl",
    { class: "facts" },
    pairs.filter(([, value]) => value).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );

const VERDICTS = {
  failed: "✕ Failed",
  root_cause: "✕ Root cause",
  propagated: "↓ Propagated",
  recovered: "↻ Recovered",
  unknown: "? Unknown",
  ok: "✓ OK",
};

const verdictLabel = (verdict) => html("span", { class: `verdict ${verdict}` }, VERDICTS[verdict]);
const words = (name) => name?.replaceAll("_", " ");
const number = (value) => value.toLocaleString("en");
const clock = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 19).replace("T", " ");
const outOfFive = (score) => (score === null ? "not scored" : `${score.toFixed(1)} of 5`);

function duration(milliseconds) {
  if (milliseconds < 1000) return `${milliseconds < 10 ? milliseconds : Math.round(milliseconds)} ms`;
  return milliseconds < 120_000 ? `${(milliseconds / 1000).toFixed(1)} s` : `${Math.round(milliseconds / 60_000)} min`;
}

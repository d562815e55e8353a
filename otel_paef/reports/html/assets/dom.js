// The scripts are joined, in the order of page.py, into one module.
// Elements are only ever built here, from nodes and text: no string is parsed as markup.

const byId = (id) => document.getElementById(id);

/** Attributes named `on…` are listeners, and `style` is an object. Absent attributes and children are left out. */
function filled(element, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
  }
  Object.assign(element.style, style);
  return refill(element, children);
}

function refill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const div = (name, ...children) => html("div", { class: name }, children);
const quiet = (...children) => html("span", { class: "quiet" }, children);
const note = (...children) => html("p", { class: "note" }, children);
const lead = (...children) => html("p", { class: "lead" }, children);
const code = (text) => html("code", {}, text);
const tag = (tone, ...children) => html("span", { class: `tag ${tone}` }, children);
const heading = (...children) => html("h1", { tabindex: -1 }, children);
const button = (attributes, ...children) => html("button", { type: "button", ...attributes }, children);
const section = (title, about, ...children) =>
  html("section", {}, html("h2", {}, title), about && lead(about), children);

/** The parts that are present, with a dot between them. */
const dotted = (...parts) => parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]);

/** A description list of the pairs that have a value. */
const facts = (pairs, kind = "") =>
  html(
    "dl",
    { class: `facts ${kind}` },
    pairs
      .filter(([, value]) => value)
      .map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );

/** A text with each of the `pieces` marked in it, whatever their case. */
function marked(text, pieces) {
  const patterns = pieces.filter(Boolean).map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!patterns.length) return text;
  return text
    .split(new RegExp(`(${patterns.join("|")})`, "i"))
    .map((part, index) => (index % 2 ? html("mark", {}, part) : part));
}

let toastTimer;

function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 5000);
}

// Elements are only ever built here, from nodes and text: no string is parsed as markup.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} selector @param {ParentNode} within @returns {HTMLElement[]} */
export const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));

/** @param {string} selector @param {ParentNode} within @returns {HTMLElement | null} */
export const first = (selector, within = document) => within.querySelector(selector);

/**
 * Attributes named `on…` are listeners, and `style` is an object. Absent attributes are left out.
 * @template {HTMLElement | SVGElement} E
 * @param {E} element @param {Attributes} attributes @param {Child} children
 */
function filled(element, { style = {}, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  Object.assign(element.style, style);
  return refill(element, children);
}

/** @template {Element} E @param {E} element @param {Child[]} children */
export function refill(element, ...children) {
  /** @param {Child} child */
  const add = (child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child) element.append(child);
  };
  element.replaceChildren();
  add(children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} name @param {Attributes} attributes @param {Child[]} children
 */
export const html = (name, attributes = {}, ...children) => filled(document.createElement(name), attributes, children);

/** @param {keyof SVGElementTagNameMap} name @param {Attributes} attributes @param {Child[]} children */
export const svg = (name, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

/** @param {string} kind @param {Child[]} children */
export const div = (kind, ...children) => html("div", { class: kind }, children);

/** @param {string} kind @param {Child[]} children */
export const span = (kind, ...children) => html("span", { class: kind || null }, children);

/** @param {keyof HTMLElementTagNameMap} name @param {Attributes} attributes @returns {(...children: Child[]) => HTMLElement} */
const maker =
  (name, attributes = {}) =>
  (...children) =>
    html(name, attributes, children);

export const quiet = maker("span", { class: "quiet" });
export const note = maker("p", { class: "note" });
export const lead = maker("p", { class: "lead" });
export const footnote = maker("p", { class: "footnote" });
export const heading = maker("h1", { tabindex: -1 });
export const code = maker("code");
export const rows = maker("ol", { class: "rows" });

/** @param {string} tone @param {Child[]} children */
export const tag = (tone, ...children) => span(`tag ${tone}`, children);

/** @param {string} href @param {Child[]} children */
export const link = (href, ...children) => html("a", { href }, children);

/** @param {Attributes} attributes @param {Child[]} children */
export const button = (attributes, ...children) => html("button", { type: "button", ...attributes }, children);

/** @param {Child} title @param {Child} explanation @param {Child[]} children */
export const section = (title, explanation, ...children) =>
  html("section", {}, html("h2", {}, title), explanation && lead(explanation), children);

/** Hides its children until asked. `name` keeps it open when the view is drawn again.
 * @param {string} name @param {Child} summary @param {Child[]} children */
export const fold = (name, summary, ...children) =>
  html("details", { class: name, "data-fold": name }, html("summary", {}, summary), children);

/** @param {Attributes} attributes @param {string[][]} choices Each is a value and its text. @param {string} chosen */
export const select = (attributes, choices, chosen) =>
  html(
    "select",
    attributes,
    choices.map(([value, text]) => html("option", { value, selected: value === chosen && "" }, text)),
  );

/** The parts that are present, with a dot between them. @param {Child[]} parts @returns {Child[]} */
export const dotted = (...parts) => parts.filter(Boolean).map((part, index) => [index > 0 && " · ", part]);

/** A description list of the pairs that have a value. @param {Child[][]} pairs */
export const facts = (pairs, kind = "") =>
  html(
    "dl",
    { class: `facts ${kind}` },
    pairs
      .filter(([, value]) => value)
      .map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );

/** A text with each of the `pieces` marked in it, whatever their case. @param {string} text @param {string[]} pieces */
export function marked(text, pieces) {
  const patterns = pieces.filter(Boolean).map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!patterns.length) return text;
  return text
    .split(new RegExp(`(${patterns.join("|")})`, "i"))
    .map((part, index) => (index % 2 ? html("mark", {}, part) : part));
}

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 5000);
}

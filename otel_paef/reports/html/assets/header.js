// The tabs, and the choice of the service and the period that every view shows.

import { addressOf, amendAddress, currentPeriod, currentScope } from "./address.js";
import { field, openForm } from "./controls.js";
import { isLive } from "./data.js";
import { byId, first, html, refill, select, tag } from "./dom.js";
import { about, holdsContent } from "./source.js";
import { isoTime } from "./wording.js";

const TABS = { overview: "Failures", runs: "Runs", review: "Review", compare: "Compare", health: "Health" };
const PERIODS = [
  ["", "All time"],
  ["1h", "Last hour"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
];
/** @type {Record<string, number>} */
const MINUTES = { m: 1, h: 60, d: 1440, w: 10_080 };

/** A time or an age from the address, as a field takes it. @param {string} text */
function fixedTime(text) {
  const age = /^([\d.]+) ?([mhdw])$/.exec(text);
  const isZoned = /(z|utc|[+-]\d\d:\d\d)$/i.test(text);
  const time = age ? Date.now() - Number(age[1]) * MINUTES[age[2]] * 60_000 : Date.parse(isZoned ? text : `${text}Z`);
  return Number.isNaN(time) ? "" : isoTime(time);
}

/** @param {(changes: Query) => void} rescope */
function askForPeriod(rescope) {
  const { since = "", until = "0m" } = currentPeriod();
  const [start, end] = [since, until].map((text) =>
    html("input", { type: "datetime-local", step: 1, value: fixedTime(text) }),
  );
  openForm({
    title: "A fixed period",
    explanation: "Times are UTC. A link to the page then shows this period whenever it is opened.",
    fields: [field("From", start), field("To", end)],
    verb: "Show",
    submit: () => rescope({ since: start.value, until: end.value }),
  });
}

/** @param {(changes: Query) => void} rescope */
function periodSelect(rescope) {
  const { since = "", until } = currentPeriod();
  const isOffered = !until && PERIODS.some(([value]) => value === since);
  const own = [since || "The start", until ?? "now"].map((text) => text.slice(0, 16).replace(/(?<=\d)T/, " "));
  const choices = [...PERIODS, ...(isOffered ? [] : [["own", own.join(" to ")]]), ["fixed", "Fixed period…"]];
  const chosen = isOffered ? since : "own";
  function onchange() {
    if (box.value !== "fixed") return rescope({ since: box.value, until: null });
    box.value = chosen;
    askForPeriod(rescope);
  }
  const box = select({ id: "period", "aria-label": "Period", onchange }, choices, chosen);
  return box;
}

/** @param {string[]} services @param {(changes: Query) => void} rescope */
function serviceSelect(services, rescope) {
  const { service = "" } = currentScope();
  const names = [...new Set([...services, service])].filter(Boolean);
  const choices = [["", "All services"], ...names.map((name) => [name, name])];
  const onchange = () => rescope({ service: box.value });
  const box = select({ id: "service", "aria-label": "Service", onchange }, choices, service);
  return (names.length > 1 || service) && box;
}

/** Refills an element only if it has changed, so that a list which the reader has open stays open.
 * @param {string} id @param {Child[]} children */
function update(id, ...children) {
  const fresh = refill(html("div"), children);
  if (fresh.innerHTML === byId(id).innerHTML) return;
  const focused = byId(id).contains(document.activeElement) && document.activeElement?.id;
  byId(id).replaceChildren(...fresh.childNodes);
  if (focused) first(`#${focused}`)?.focus();
}

/** @param {string | undefined} tab @param {string[] | null} services Null where the view is of one service anyway.
 * @param {() => void} redraw */
export function drawHeader(tab, services, redraw) {
  /** @param {Query} changes */
  function rescope(changes) {
    amendAddress({ ...changes, rows: null });
    redraw();
  }
  update(
    "tabs",
    Object.entries(TABS).map(([view, title]) =>
      html("a", { id: `${view}-tab`, href: addressOf(view), "aria-current": view === tab && "page" }, title),
    ),
  );
  update(
    "scope",
    html("span", { class: "source", title: about.source }, about.source),
    holdsContent && tag("warn", "Holds content"),
    services && serviceSelect(services, rescope),
    isLive && periodSelect(rescope),
  );
}

export function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  if (isLive) localStorage.setItem("theme", dataset.theme);
}

// Shows the view that the address names, keeps the reader's place in it, and keeps it current.

import { addressOf, here } from "./address.js";
import { actionButton, tokenForm } from "./controls.js";
import { expected, isLive } from "./data.js";
import { all, byId, code, div, first, heading, html, lead, link, note, refill } from "./dom.js";
import { drawHeader } from "./header.js";
import { changeCount, forgetAnswers } from "./server.js";
import { about, source } from "./source.js";
import { prose } from "./wording.js";

const REFRESH_MILLISECONDS = 20_000;
const TICK_MILLISECONDS = 5000;
const OF_ONE_SERVICE = ["group", "run", "conversation"];

/** @type {Map<string, ViewMaker>} */
export const views = new Map();
/** The view that is on the page: what it is of, its markup as it was built, and when its data was asked for. */
const shown = { view: /** @type {View} */ ({ title: "", content: null }), subject: "", markup: "", time: Date.now() };
/** @type {Map<string, number>} */
const scrolledTo = new Map();
/** @type {string[]} */
let services = [];
let loads = 0;
/** After a refresh the server rests for as long as it took, so that a slow history is not read without end. */
let restsUntil = 0;
/** Why the latest refresh failed. */
let fault = "";

function subject() {
  const { view, parameters } = here();
  return JSON.stringify([view, parameters.trace, parameters.top]);
}

/** The view of the address. Null while the page still shows that of an earlier one. */
export const currentView = () => (shown.subject === subject() ? shown.view : null);

/** @param {import("./data.js").SourceError} error @returns {View} */
function problemView({ status, message }) {
  if (status === 401) {
    const refused = sessionStorage.getItem("token") && note("That is not the token.");
    const why = lead("This server was started with ", code("PAEF_API_TOKEN"), ". It is kept until you close this tab.");
    return {
      title: "Token",
      error: status,
      shown: () => byId("token"),
      content: [heading("Enter the token"), why, refused, tokenForm(show)],
    };
  }
  const title = status === 404 ? "Not found" : "This cannot be shown";
  const actions = div(
    "toolbar",
    link(addressOf("overview"), "← Failures"),
    isLive && actionButton("Try again", redraw),
  );
  return { title, error: status, content: [actions, heading(title), lead(prose(message))] };
}

/** @param {Occasion} occasion @returns {Promise<View>} */
async function build(occasion) {
  const { view, parameters } = here();
  const name = views.has(view) ? view : "overview";
  Object.assign(about, await source.about());
  if (!OF_ONE_SERVICE.includes(name)) services = (await source.names()).service;
  return { tab: name, .../** @type {View} */ (await views.get(name)?.(parameters, occasion)) };
}

/** Loads the view that was asked for. Null if the reader has moved on. @param {Occasion} occasion */
async function load(occasion) {
  const [own, time] = [++loads, Date.now()];
  byId("view").ariaBusy = "true";
  let [view, changes] = [shown.view, -1];
  // The view that is still on the page can take a label meanwhile.
  while (changes !== changeCount()) {
    changes = changeCount();
    view = await build(occasion).catch((error) => problemView(expected(error)));
    if (own !== loads) return null;
  }
  byId("view").ariaBusy = null;
  [shown.time, fault] = [time, ""];
  return view;
}

/** @param {number} time */
function markCurrent(time) {
  [shown.time, fault] = [time, ""];
  drawAge();
}

/** A change of the reader's has altered the view on the page since it was built. @param {HTMLElement} built */
const fingerprint = (built) => `${changeCount()} ${built.innerHTML}`;

/** @param {View} view @param {HTMLElement} built */
function put(view, built = refill(html("div"), view.content)) {
  Object.assign(shown, { view, subject: subject(), markup: fingerprint(built) });
  document.title = `${view.title} · otel-paef`;
  byId("view").replaceChildren(...built.childNodes);
  drawScope();
  drawAge();
}

const drawScope = () => drawHeader(shown.view.tab, OF_ONE_SERVICE.includes(here().view) ? null : services, redraw);

/** @param {string | undefined} key */
const withKey = (key) => (key ? first(`[data-key="${CSS.escape(key)}"]`) : null);

/** Shows the view of a new address. */
export async function show() {
  // An entry that has a state was visited before: this is Back, Forward or a reload.
  const isReturn = Boolean(history.state) || shown.view.back === location.hash;
  const [rowKey, y] = [shown.view.key ?? history.state?.key, scrolledTo.get(location.hash) ?? history.state?.y ?? 0];
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  const view = await load(isReturn ? "return" : "visit");
  if (!view) return;
  history.replaceState({ y }, "");
  put(view);
  scrollTo(0, isReturn ? y : 0);
  const row = isReturn ? withKey(rowKey) : null;
  (view.shown?.() ?? row ?? first("h1"))?.focus({ preventScroll: true });
  row?.scrollIntoView({ block: "nearest" });
}

/** Puts a view in the place of its earlier self, and leaves the reader where they are.
 * @param {View} view @param {HTMLElement} [built] */
function replace(view, built) {
  const focused = first("#view :focus");
  const anchor = scrollY > 0 ? all("#view a.open").find((row) => row.getBoundingClientRect().top > 0) : undefined;
  const [y, top, inner] = [scrollY, anchor?.getBoundingClientRect().top ?? 0, first(".canvas")?.scrollTop];
  const open = new Set(all("[data-fold][open]").map((each) => each.dataset.fold));
  put(view, built);
  for (const each of all("[data-fold]")) if (open.has(each.dataset.fold)) each.setAttribute("open", "");
  const preferred = view.shown?.();
  if (inner !== undefined) first(".canvas")?.scrollTo(0, inner);
  scrollTo(0, y);
  scrollBy(0, (withKey(anchor?.dataset.key)?.getBoundingClientRect().top ?? top) - top);
  const again = focused && (withKey(focused.dataset.key) ?? document.getElementById(focused.id) ?? preferred);
  again?.focus({ preventScroll: true });
  if (again instanceof HTMLInputElement && focused instanceof HTMLInputElement && focused.selectionStart !== null) {
    again.setSelectionRange(focused.selectionStart, focused.selectionEnd);
  }
}

/** Loads the view again after a change of the reader's. */
export async function redraw() {
  forgetAnswers();
  drawScope(); // A tab that is clicked meanwhile must lead to the new scope.
  const view = await load("refresh");
  if (view) replace(view);
}

/** Whether drawing the view again would take something from under the reader's hands. */
function isInUse() {
  const typed = document.querySelectorAll(/** @type {"input"} */ ("#view input:not([type=checkbox])"));
  return (
    Boolean(first("dialog[open], #view [aria-busy]")) ||
    (CSS.supports("selector(:open)") && Boolean(first("select:open"))) ||
    [...typed].some((input) => input.value !== input.defaultValue) ||
    !getSelection()?.isCollapsed
  );
}

/** Loads the view again unasked. If that fails, the view stays, and the page says how old it is. */
async function refresh() {
  const [own, changes, address, time] = [loads, changeCount(), location.hash, Date.now()];
  restsUntil = Infinity;
  try {
    forgetAnswers();
    const view = await build("refresh");
    if (own !== loads || changes !== changeCount() || address !== location.hash || isInUse()) return;
    const built = refill(html("div"), view.content);
    if (fingerprint(built) === shown.markup) drawScope();
    else replace(view, built);
    markCurrent(time);
  } catch (error) {
    if (own === loads && shown.view.error === undefined) fault = expected(error).message;
    drawAge();
  } finally {
    restsUntil = Date.now() + Math.min(Date.now() - time, 2 * REFRESH_MILLISECONDS);
  }
}

/** Notes that a view has loaded a part of itself again, or has failed to. */
export function markChanged() {
  shown.markup = "";
  markCurrent(Date.now());
}

function drawAge() {
  if (!isLive) return;
  const minutes = Math.floor((Date.now() - shown.time) / 60_000);
  const age = minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} hours`;
  const isAway = Boolean(fault) || shown.view.error === 0 || (shown.view.error ?? 0) >= 500;
  byId("age").className = isAway ? "stale" : minutes ? "old" : "";
  byId("age").textContent = minutes ? `${age} old` : isAway ? "Not live" : "Live";
  const since = minutes ? `${age} ago` : "under a minute ago";
  refill(byId("fault"), fault && note(`This was last updated ${since}. `, prose(fault)));
}

export function keepCurrent() {
  function tick() {
    drawAge();
    const isDue = Date.now() - shown.time >= REFRESH_MILLISECONDS && !document.hidden && !shown.view.isCostly?.();
    if (isDue && Date.now() >= restsUntil && !byId("view").ariaBusy && !isInUse()) refresh();
  }
  setInterval(tick, TICK_MILLISECONDS);
  document.addEventListener("visibilitychange", tick);
  byId("age").addEventListener("click", redraw);
}

/** @param {string} address */
export const rememberScroll = (address) => scrolledTo.set(address, scrollY);

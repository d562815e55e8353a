// Shows the view that the address names, keeps the reader's place, and takes the keys.
// A view returns its `title` and `content`, and may return: `tab`; `back`, where Esc leads; `key`, that of its
// row there; `refreshes`; and the hooks `shown`, `resized` and `close`.

const VIEWS = new Map(
  Object.entries({
    overview: overviewView,
    group: groupView,
    runs: runsView,
    run: runView,
    conversation: conversationView,
    review: reviewView,
    health: healthView,
  }),
);
const TABS = { overview: "Failures", runs: "Runs", review: "Review", health: "Health" };
const PERIODS = {
  "": "All time",
  "1h": "Last hour",
  "24h": "Last 24 hours",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
};
const REFRESH_MILLISECONDS = 20_000;

const scrolledTo = new Map();
let current = {};
let visits = 0;

/** For an action of the reader's: says what went wrong, and leaves the view as it is. */
function attempt(action) {
  return async (...given) => {
    try {
      await action(...given);
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      toast(capital(error.message.replaceAll("`", "")));
    }
  };
}

function problemView(error) {
  if (!(error instanceof SourceError)) throw error;
  if (error.status === 401) return tokenView();
  const title = error.status === 404 ? "Not found" : "This cannot be shown";
  const actions = div(
    "toolbar",
    html("a", { href: "#overview" }, "← Failures"),
    source.live && button({ onclick: refresh }, "Try again"),
  );
  return { title, refreshes: !error.status, content: [actions, heading(title), lead(prose(capital(error.message)))] };
}

function tokenView() {
  const field = html("input", {
    type: "password",
    id: "token",
    required: "",
    pattern: "[ -~]+",
    autocomplete: "one-time-code",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", field.value.trim());
    show();
  };
  const form = html(
    "form",
    { class: "words", onsubmit },
    html("label", {}, "Token", field),
    html("button", {}, "Open"),
  );
  const refused = sessionStorage.getItem("token") && note("That is not the token.");
  const explanation = lead(
    "This server was started with ",
    code("PAEF_API_TOKEN"),
    ". The token is kept until you close this tab.",
  );
  return { title: "Token", shown: () => field, content: [heading("Enter the token"), explanation, refused, form] };
}

/** Null if the reader has moved on meanwhile. */
async function build(isReturn) {
  const visit = ++visits;
  const { view, parameters } = here();
  const load = async () => {
    about ??= await source.about();
    return (VIEWS.get(view) ?? overviewView)(parameters, isReturn);
  };
  const page = await load().catch(problemView);
  return visit === visits ? { tab: VIEWS.has(view) ? view : "overview", ...page } : null;
}

function put(page) {
  current = page;
  document.title = `${page.title} · otel-paef`;
  drawHeader(page.tab);
  refill(byId("view"), page.content).ariaBusy = null;
}

const withKey = (key) => key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);

async function show() {
  // An entry that has a state was visited before: this is Back, Forward or a reload.
  const isReturn = Boolean(history.state) || current.back === location.hash;
  const [rowKey, y] = [current.key, scrolledTo.get(location.hash) ?? history.state?.y ?? 0];
  byId("view").ariaBusy = true;
  const page = await build(isReturn);
  if (!page) return;
  history.replaceState({ y }, "");
  put(page);
  scrollTo(0, isReturn ? y : 0);
  const row = isReturn && withKey(rowKey);
  (page.shown?.() || row || byId("view").querySelector("h1")).focus({ preventScroll: true });
  if (row) row.scrollIntoView({ block: "nearest" });
}

/** Draws the view again with new data, and leaves the reader where they are. */
async function refresh() {
  const page = await build(false);
  if (!page) return;
  const [focused, y] = [document.activeElement, scrollY];
  put(page);
  page.shown?.();
  scrollTo(0, y);
  (withKey(focused.dataset.key) || [...document.links].find((link) => link.href === focused.href))?.focus({
    preventScroll: true,
  });
}

function periodSelect() {
  const { since = "", until } = currentPeriod();
  const isOffered = !until && Object.hasOwn(PERIODS, since);
  const options = Object.entries(PERIODS).map(([value, text]) =>
    html("option", { value, selected: isOffered && value === since && "" }, text),
  );
  const onchange = ({ target }) => {
    amendAddress({ since: target.value, until: null, rows: null });
    refresh();
  };
  const own = !isOffered && html("option", { value: since, selected: "" }, `${since || "Start"} to ${until ?? "now"}`);
  return html("select", { "aria-label": "Period", "data-key": "period", onchange }, options, own);
}

function drawHeader(tab) {
  const link = ([view, title]) =>
    html("a", { href: addressOf(view), "aria-current": view === tab && "page", "data-key": `${view}-tab` }, title);
  refill(byId("tabs"), Object.entries(TABS).map(link));
  refill(
    byId("tools"),
    about && html("span", { class: "source", title: about.source }, about.source),
    about?.hasContent && tag("warn", "Holds content"),
    source.live && periodSelect(),
    button(
      { class: "optional", "data-key": "keys", "aria-label": "Keys", onclick: () => byId("keys").showModal() },
      "?",
    ),
    button(
      { id: "theme", "data-key": "theme", "aria-label": "Switch between light and dark", onclick: switchTheme },
      "◐",
    ),
  );
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
  if (source.live) localStorage.setItem("theme", dataset.theme);
}

function moveAmongRows(change) {
  const links = [...byId("view").querySelectorAll("a.open")];
  const position = links.findIndex((link) => link.closest(".row").contains(document.activeElement));
  links[Math.max(0, position + change)]?.focus();
}

async function startSearch() {
  if (!byId("q")) {
    scrolledTo.set(location.hash, scrollY);
    history.pushState(null, "", addressOf("runs"));
    await show();
  }
  byId("q")?.focus();
}

const pressLabel = (label) =>
  (document.activeElement.closest(".row") ?? document.querySelector(".run-view"))
    ?.querySelector(`[data-label="${label}"]`)
    ?.click();

const KEYS = new Map(
  Object.entries({
    "/": startSearch,
    "?": () => byId("keys").showModal(),
    Escape: () => current.close?.() || (current.back && (location.hash = current.back)),
    j: () => (here().view === "run" ? byId("next-run")?.click() : moveAmongRows(1)),
    k: () => (here().view === "run" ? byId("previous-run")?.click() : moveAmongRows(-1)),
    g: () => pressLabel("good"),
    b: () => pressLabel("bad"),
  }),
);

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), select") || byId("keys").open;
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !KEYS.has(event.key)) return;
  event.preventDefault();
  KEYS.get(event.key)();
});
addEventListener("hashchange", ({ oldURL }) => {
  scrolledTo.set(new URL(oldURL).hash, scrollY);
  show();
});
addEventListener("beforeunload", () => history.replaceState({ y: scrollY }, ""));
// A phone reports a new height whenever its address bar slides, which needs no new layout.
let windowWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== windowWidth) current.resized?.();
  windowWidth = innerWidth;
});
byId("close-keys").addEventListener("click", () => byId("keys").close());
history.scrollRestoration = "manual";
if (!location.hash) history.replaceState(history.state, "", "#overview");

if (source.live) {
  if (localStorage.getItem("theme")) document.documentElement.dataset.theme = localStorage.getItem("theme");
  setInterval(() => {
    const isInUse =
      document.activeElement.matches("select") ||
      !getSelection().isCollapsed ||
      byId("groups")?.children.length > GROUPS_AT_ONCE;
    if (current.refreshes && !document.hidden && !isInUse && !byId("view").ariaBusy) refresh();
  }, REFRESH_MILLISECONDS);
}
show();

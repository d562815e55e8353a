// Chooses the view from the address: #overview, #runs?FILTERS or #run?trace=ID.

let openRun = null;

function route() {
  const [name, query] = location.hash.slice(1).split(/\?(.*)/);
  const parameters = new URLSearchParams(query);
  const cameFrom = openRun;
  const isAsked = (run) => run.id === parameters.get("trace") && run.top === (parameters.get("top") ?? run.top);
  openRun = name === "run" ? runs.find(isAsked) : null;
  if (name === "run" && !openRun) parameters.set("q", parameters.get("trace") ?? "");

  const view = openRun ? "run" : name === "runs" || name === "run" ? "runs" : "overview";
  for (const other of ["overview", "runs", "run"]) byId(`${other}-view`).hidden = other !== view;
  byId("overview-tab").ariaCurrent = view === "overview" ? "page" : null;
  byId("runs-tab").ariaCurrent = view === "overview" ? null : "page";
  if (view === "runs") showList(parameters);
  if (view === "run") showRun(openRun);

  scrollTo(0, 0);
  const row = view === "runs" && cameFrom && byId("rows").querySelector(`a[href="${runAddress(cameFrom)}"]`);
  if (row) row.focus();
  else byId(`${view}-view`).querySelector("h1").focus({ preventScroll: true });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=search], select")) return;
  if (event.key === "/") {
    event.preventDefault();
    if (byId("runs-view").hidden) {
      history.pushState(null, "", list.address);
      route();
    }
    byId("q").focus();
  } else if (openRun && event.key === "Escape") location.hash = list.address;
  else if (openRun && event.key === "j") byId("next-run")?.click();
  else if (openRun && event.key === "k") byId("previous-run")?.click();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
}

// A phone reports a new height whenever its address bar slides, which needs no new layout.
let windowWidth = innerWidth;
addEventListener("resize", () => {
  if (openRun && innerWidth !== windowWidth) redrawRun();
  windowWidth = innerWidth;
});
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
byId("theme").addEventListener("click", switchTheme);
byId("theme").hidden = false;
setUpList();
route();

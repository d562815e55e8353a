// Starts the page.

import { amendAddress, picked } from "./address.js";
import { compareView } from "./compare.js";
import { conversationView } from "./conversation.js";
import { isLive } from "./data.js";
import { byId, first } from "./dom.js";
import { groupView } from "./group.js";
import { switchTheme } from "./header.js";
import { healthView } from "./health.js";
import { showKeys, takeKey } from "./keys.js";
import { runsView } from "./list.js";
import { overviewView } from "./overview.js";
import { reviewView } from "./review.js";
import { runView } from "./run.js";
import { currentView, keepCurrent, rememberScroll, show, views } from "./screen.js";

views
  .set("overview", overviewView)
  .set("group", groupView)
  .set("runs", runsView)
  .set("run", runView)
  .set("conversation", conversationView)
  .set("review", reviewView)
  .set("compare", compareView)
  .set("health", healthView);

/** Takes a token out of the address, which the reader may share. */
function takeToken() {
  const token = /^#token=([^&]+)/.exec(location.hash)?.[1];
  if (!token) return;
  sessionStorage.setItem("token", decodeURIComponent(token));
  history.replaceState(null, "", "#overview");
}

/** Takes up a scope that was typed before the `#`. Other parameters there may be a file server's. */
function takeScope() {
  const url = new URL(location.href);
  const scope = picked(Object.fromEntries(url.searchParams), ["service", "since", "until"]);
  if (!Object.keys(scope).length) return;
  for (const name of Object.keys(scope)) url.searchParams.delete(name);
  history.replaceState(history.state, "", url);
  amendAddress(scope);
}

addEventListener("keydown", takeKey);
addEventListener("hashchange", ({ oldURL }) => {
  rememberScroll(new URL(oldURL).hash);
  takeToken();
  show();
});
addEventListener("beforeunload", () => {
  history.replaceState({ y: scrollY, key: first(".row:focus-within a.open")?.dataset.key }, "");
});
// A phone reports a new height whenever its address bar slides, which needs no new layout.
let windowWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== windowWidth) currentView()?.resized?.();
  windowWidth = innerWidth;
});
byId("show-keys").addEventListener("click", showKeys);
byId("close-keys").addEventListener("click", () => /** @type {HTMLDialogElement} */ (byId("keys")).close());
byId("theme").addEventListener("click", switchTheme);

history.scrollRestoration = "manual";
takeToken();
if (!location.hash) history.replaceState(history.state, "", "#overview");
takeScope();
if (isLive) {
  const theme = localStorage.getItem("theme");
  if (theme) document.documentElement.dataset.theme = theme;
  keepCurrent();
}
show();

// The address holds the view, its scope, the list's filters and the selected step, so that a reload or a
// shared link shows the same thing.

import { isLive } from "./data.js";
import { html } from "./dom.js";
import { about } from "./source.js";

export const FILTERS = "verdict group tool agent release model dimension signal grade label failed".split(" ");
export const LIST_PARAMETERS = [...FILTERS, "q", "content", "order", "rows"];

/** @param {Address} parameters @param {string[]} names */
export const picked = (parameters, names) =>
  Object.fromEntries(names.filter((name) => parameters[name]).map((name) => [name, parameters[name]]));

export function here() {
  const [view, query] = location.hash.slice(1).split(/\?(.*)/);
  return { view: view || "overview", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

export const currentPeriod = () => picked(here().parameters, isLive ? ["since", "until"] : []);

/** The period and the service, which hold from view to view. */
export const currentScope = () => ({ ...currentPeriod(), ...picked(here().parameters, ["service"]) });

/** An address within the current scope. Equal parameters give equal addresses. @param {string} view @param {Query} parameters */
export function addressOf(view, parameters = {}) {
  const given = Object.entries({ ...currentScope(), ...parameters });
  const query = new URLSearchParams(given.flatMap(([name, value]) => (value ? [[name, String(value)]] : [])));
  query.sort();
  return `#${view}${query.size ? "?" : ""}${query}`;
}

/** Changes the current address, and adds no step to the Back button's. @param {Query} changes */
export function amendAddress(changes) {
  const { view, parameters } = here();
  history.replaceState(history.state, "", addressOf(view, { ...parameters, ...changes }));
}

/** `origin` has the list that it is opened from: `from`, its view, and that view's parameters.
 * @param {RunName} run @param {Query} origin */
export const runAddress = (run, origin = {}) =>
  addressOf("run", { ...origin, trace: run.trace_id, top: run.top_span_id });

/** @param {string} id */
export const groupAddress = (id) => addressOf("group", { group: id });

/** @param {Run} run */
export const conversationAddress = (run) =>
  addressOf("conversation", { conversation: run.conversation, of: run.service });

/** A link into the backend, or null if none is named. @param {Run} run @param {string} spanId @param {Child} content */
export const backendLink = (run, spanId, content, attributes = {}) =>
  about.trace_url
    ? html(
        "a",
        {
          href: about.trace_url.replaceAll("{trace_id}", run.trace_id).replaceAll("{span_id}", spanId),
          target: "_blank",
          rel: "noopener noreferrer",
          ...attributes,
        },
        content,
      )
    : null;

// The address holds the view, the period, the list's filters and the selected step, so that a reload or a
// shared link shows the same thing.

const FILTERS = ["verdict", "group", "tool", "service", "release", "model", "signal", "grade"];
const LIST_PARAMETERS = [...FILTERS, "q", "content", "order", "rows"];

const picked = (parameters, names) =>
  Object.fromEntries(names.filter((name) => parameters[name]).map((name) => [name, parameters[name]]));

function parseAddress(hash) {
  const [view, query] = hash.slice(1).split(/\?(.*)/);
  return { view: view || "overview", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

const here = () => parseAddress(location.hash);
const currentPeriod = () => (source.live ? picked(here().parameters, ["since", "until"]) : {});

/** An address within the current period. Equal parameters give equal addresses. */
function addressOf(view, parameters = {}) {
  const query = new URLSearchParams(Object.entries({ ...currentPeriod(), ...parameters }).filter(([, value]) => value));
  query.sort();
  return `#${view}${query.size ? "?" : ""}${query}`;
}

/** Changes the current address, and adds no step to the Back button's. */
function amendAddress(changes) {
  const { view, parameters } = here();
  history.replaceState(history.state, "", addressOf(view, { ...parameters, ...changes }));
}

/** `origin` has the list that it is opened from: `from`, its view, and that view's parameters. */
const runAddress = (run, origin = {}) => addressOf("run", { ...origin, trace: run.id, top: run.top });
const groupAddress = (id) => addressOf("group", { group: id });
const conversationAddress = (run) => addressOf("conversation", picked(run, ["conversation", "service"]));

const backendLink = (run, spanId, content, attributes = {}) =>
  html(
    "a",
    {
      href: about.traceUrl.replaceAll("{trace_id}", run.id).replaceAll("{span_id}", spanId),
      target: "_blank",
      rel: "noopener noreferrer",
      ...attributes,
    },
    content,
  );

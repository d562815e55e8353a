// Asks the server of `otel-paef ui`, and sends it the reader's changes.

import { SourceError } from "./data.js";
import { unpackRuns } from "./runs.js";

const FRESH_MILLISECONDS = 10_000;
const PATIENCE_MILLISECONDS = 60_000;

/** @type {Map<string, {answer: any, until: number}>} */
const recent = new Map();
/** The changes that are under way. Each waits for the one before, and every question for them all. */
let changing = Promise.resolve();
let changes = 0;

/** An answer that was asked for before the count rose may lack a change. */
export const changeCount = () => changes;
export const forgetAnswers = () => recent.clear();

/** @param {string} method @param {string} path @param {Query} parameters @param {object} [body] */
async function send(method, path, parameters, body) {
  const token = sessionStorage.getItem("token");
  const query = new URLSearchParams(Object.entries(parameters).flatMap(([n, v]) => (v ? [[n, String(v)]] : [])));
  const response = await fetch(`${path}?${query}`, {
    method,
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MILLISECONDS),
  }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (!response || !answer) throw new SourceError("the server does not answer. Is `otel-paef ui` still running?");
  if (!response.ok) throw new SourceError(answer.error || response.statusText || "refused", response.status);
  return answer;
}

/** @param {string} path @param {Query} parameters */
export async function ask(path, parameters = {}) {
  await changing;
  return send("GET", path, parameters);
}

/** Asks the server once for several views: totals and names take a moment in a large history.
 * @param {string} path @param {Query} parameters */
async function askOnce(path, parameters = {}) {
  await changing;
  const key = JSON.stringify([path, parameters, changes]);
  let known = recent.get(key);
  if (!known || known.until < Date.now()) {
    known = { answer: await ask(path, parameters), until: Date.now() + FRESH_MILLISECONDS };
    recent.set(key, known);
  }
  return known.answer;
}

/** @param {string} method @param {string} path @param {object} [body] */
export function change(method, path, body) {
  changes++;
  const sent = changing.then(() => send(method, `api/v1/${path}`, {}, body));
  changing = sent.catch(() => {});
  return sent;
}

/** @param {string} path @param {Query} parameters */
export const askForRuns = async (path, parameters) => unpackRuns((await ask(path, parameters)).runs);

/** @type {Source} */
export const serverSource = {
  async about() {
    const [own, sidecars] = [await askOnce("about"), await askOnce("api/page/sidecar")];
    return { ...sidecars, source: own.source, trace_url: own.trace_url ?? sidecars.trace_url };
  },
  overview: (scope) => askOnce("api/page/overview", scope),
  names: () => askOnce("api/page/names"),
  group: (group, scope) => ask("api/page/group", { group, ...scope }),
  async runs(filters, cursor, limit) {
    const page = await ask("api/page/runs", { ...filters, cursor, limit });
    return { ...page, runs: unpackRuns(page.runs) };
  },
  toReview: (scope, limit) => askForRuns("api/page/review", { ...scope, limit }),
  turns: (conversation, service) => ask("api/page/turns", { conversation, service }),
};

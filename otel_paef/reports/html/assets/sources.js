// Where the views get their data: from the file itself, or from the server of `otel-paef ui`.
// Both answer the same questions. Only the server takes labels and mutes, and can narrow the period.

/** An answer other than 200, or none. */
class SourceError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

function savedSource({ about, overview, runs: pack }) {
  const runs = unpackRuns(pack).sort((a, b) => b.start - a.start);
  const distinct = (names) => [...new Set(names)].filter(Boolean).sort();
  const tests = {
    trace: (run, id) => run.id === id.toLowerCase().padStart(32, "0"),
    group: (run, id) => failuresOf(run).some((group) => group.id === id),
    tool: (run, tool) => toolsOf(run).includes(tool),
    verdict: (run, verdict) => (verdict === "not_failed" ? run.verdict !== "failed" : run.verdict === verdict),
    signal: (run, wanted) => run.signals.some(([signal]) => wanted === "any" || wanted === signal),
  };
  let names;
  return {
    live: false,
    listed: runs.length,
    about: async () => about,
    overview: async () => overview,
    names: async () =>
      (names ??= {
        ...Object.fromEntries(
          ["service", "release", "model"].map((kind) => [kind, distinct(runs.map((run) => run[kind]))]),
        ),
        tool: distinct(runs.flatMap(toolsOf)),
      }),
    async group(id) {
      const group = overview.groups.find((each) => each.id === id);
      if (!group) throw new SourceError(`this report has no group ${id}`, 404);
      return group;
    },
    async runs({ since, until, ...filters }) {
      const passes = (run, [name, value]) => (tests[name] ? tests[name](run, value) : run[name] === value);
      const found = runs.filter((run) => Object.entries(filters).every((filter) => passes(run, filter)));
      return { runs: found, next: null, total: found.length };
    },
    riskiest: async (period, limit) =>
      runs
        .filter((run) => !run.grade && run.verdict !== "failed" && (run.risk !== null || (run.score ?? 5) < 5))
        .sort((a, b) => (b.risk ?? -1) - (a.risk ?? -1) || a.score - b.score)
        .slice(0, limit),
  };
}

function liveSource() {
  const FRESH_MILLISECONDS = 10_000;
  const recent = new Map();

  async function ask(path, parameters = {}, method = "GET") {
    const token = sessionStorage.getItem("token");
    const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(`${path}?${query}`, { method, headers }).catch(() => null);
    const answer = await response?.json().catch(() => null);
    if (!answer) throw new SourceError("the server does not answer. Is `otel-paef ui` still running?");
    if (!response.ok) throw new SourceError(answer.error, response.status);
    return answer;
  }

  /** Several views need the same totals and names, which take a moment in a large history. */
  async function askOnce(path, parameters) {
    const key = JSON.stringify([path, parameters]);
    if (!(recent.get(key)?.until > Date.now())) {
      recent.set(key, { answer: await ask(path, parameters), until: Date.now() + FRESH_MILLISECONDS });
    }
    return recent.get(key).answer;
  }

  async function change(path, isSet, parameters) {
    await ask(`api/v1/${path}`, parameters, isSet ? "PUT" : "DELETE");
    recent.clear();
  }

  return {
    live: true,
    about: () => ask("about"),
    overview: (period) => askOnce("api/page/overview", period),
    names: () => askOnce("api/page/names"),
    groups: (period, offset, limit) => ask("api/page/groups", { ...period, offset, limit }),
    group: (group, period) => ask("api/page/group", { group, ...period }),
    async runs({ verdict, ...filters }, cursor, limit) {
      const outcome = verdict === "not_failed" ? { failed: "false" } : { verdict };
      const page = await ask("api/page/runs", { ...filters, ...outcome, cursor, limit });
      return { ...page, runs: unpackRuns(page.runs) };
    },
    riskiest: async (period, limit) => unpackRuns((await ask("api/page/riskiest", { ...period, limit })).runs),
    label: (run, label) => change(`traces/${run.id}/label`, label, { label }),
    mute: (group, isMuted) => change(`groups/${group.id}/mute`, isMuted),
  };
}

const source = data.saved ? savedSource(data.saved) : liveSource();

/** The source's name, the link to the user's backend, and whether the page holds content. Set by main.js. */
let about = null;

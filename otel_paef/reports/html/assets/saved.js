// Answers the views' questions from the data in a saved file. Which filters find a run, and which runs are
// for review, was worked out with the server's own code when the file was written.

import { SourceError } from "./data.js";
import { isOfTrace, unpackRuns } from "./runs.js";

/** @param {Saved} saved @returns {Source} */
export function savedSource({ about, overview, services, to_review, contents, runs: pack }) {
  const runs = unpackRuns(pack);
  for (const run of runs) run.content = contents[run.trace_id];
  const filters = [...new Set(runs.flatMap((run) => run.filters))].map((index) => pack.texts[index]).sort();
  /** @param {string} name */
  const valuesOf = (name) =>
    filters.filter((filter) => filter.startsWith(`${name}=`)).map((filter) => filter.slice(name.length + 1));
  const names = Object.fromEntries(["service", "release", "model", "tool"].map((name) => [name, valuesOf(name)]));
  names.service = [...new Set([...names.service, ...Object.keys(services)])].filter(Boolean).sort();

  /** @param {Run[]} some @param {Address} wanted */
  function passing(some, { trace, ...wanted }) {
    const needed = Object.entries(wanted).map(([name, value]) => pack.texts.indexOf(`${name}=${value}`));
    return some.filter(
      (run) => needed.every((each) => run.filters.includes(each)) && (!trace || isOfTrace(run, trace)),
    );
  }

  return {
    about: async () => about,
    names: async () => names,
    async overview({ service }) {
      if (Object.hasOwn(services, service)) return services[service];
      if (!service || (!Object.keys(services).length && String(names.service) === service)) return overview;
      throw new SourceError(`this report has no figures of its own for the service \`${service}\``, 404);
    },
    async group(id) {
      const group = [overview, ...Object.values(services)]
        .flatMap((each) => each.groups)
        .find((each) => each.id === id);
      if (!group) throw new SourceError(`this report has no group ${id}`, 404);
      return group;
    },
    async runs(wanted) {
      const found = passing(runs, wanted);
      return { runs: found, next: null, total: found.length };
    },
    async toReview(scope, limit) {
      const ranked = to_review.map((index) => runs[index]);
      return passing(ranked, scope).slice(0, limit);
    },
    turns: async (conversation, service) =>
      passing(runs, service ? { conversation, service } : { conversation })
        .map((run) => ({ trace_id: run.trace_id, verdict: run.counts_as, is_troubled: run.signals.length > 0 }))
        .reverse(),
  };
}

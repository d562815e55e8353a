// What was said in a run.

import { contentOf, stepsOf } from "./runs.js";

/** @param {Run[]} _runs */
export async function addContent(_runs) {}

/** @param {Run[]} _runs @returns {Child} */
export const contentNote = (_runs) => null;

/** The run's last words to its user. @param {Run} run */
export function replyOf(run) {
  const last = stepsOf(run).findLast((step) => step.type === "SYNTH");
  return last && contentOf(run, last).passages.at(-1)?.text;
}

// Numbers, times and the product's closed words, as the reader sees them.

import { data } from "./data.js";
import { code, html, span, tag } from "./dom.js";

/** @type {Record<StepVerdict | TraceVerdict, string>} */
export const VERDICTS = {
  failed: "✕ Failed",
  root_cause: "✕ Root cause",
  propagated: "↓ Propagated",
  recovered: "↻ Recovered",
  unknown: "? Unknown",
  ok: "✓ OK",
};
const SHORT_NAME = 10;

/** @param {StepVerdict | TraceVerdict} verdict */
export const verdictLabel = (verdict) => span(`verdict ${verdict}`, VERDICTS[verdict]);
/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");
/** @param {string} text */
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
/** A text without backticks, for where a name cannot be set as code. @param {string} text */
export const unquoted = (text) => text.replaceAll("`", "");
/** @param {number} value */
export const number = (value) => value.toLocaleString("en");
/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
/** @param {number | null} score */
export const outOfFive = (score) => score !== null && `${score.toFixed(1)} of 5`;
/** @param {number} value */
export const chance = (value) => `${Math.round(value * 100)}%`;

/** A percentage that never rounds some down to none, or most up to all. @param {number} part */
export function percent(part, whole = 1) {
  const share = whole ? (100 * part) / whole : 0;
  if (part > 0 && share < 0.1) return "<0.1%";
  if (part < whole && share > 99) return ">99%";
  return `${Number(share.toFixed(share < 10 ? 1 : 0))}%`;
}

/** @param {Rate} rate */
export const interval = ({ low, high }) => `${percent(low)} to ${percent(high)}`;

/** @param {Spending} spending */
export const spent = ({ tokens, cost }) => (cost ? `${cost} (${counted(tokens, "token")})` : counted(tokens, "token"));

/** Cuts any commit's hash in a name as git does. @param {string} name */
export const withShortHash = (name) => name.replace(/\b([0-9a-f]{7})[0-9a-f]{13,}\b/g, "$1");

/** Cuts a name to the part that tells it from the others.
 * @param {string} name @param {string[]} names */
export function shortName(name, names) {
  const others = names.filter((other) => other !== name);
  const isAmbiguous = others.some((other) => withShortHash(other) === withShortHash(name));
  const [whole, ...rivals] = [name, ...others].map((each) => (isAmbiguous ? each : withShortHash(each)));
  if (whole.length <= SHORT_NAME) return whole;
  const parting = Math.max(0, ...rivals.map((other) => whole.split("").findIndex((each, at) => each !== other[at])));
  const start = Math.max(0, Math.min(parting - 3, whole.length - SHORT_NAME + 1));
  const end = start + SHORT_NAME - 1;
  return `${start ? "…" : ""}${whole.slice(start, end)}${end < whole.length ? "…" : ""}`;
}

/** @type {Intl.DateTimeFormatOptions} */
const CLOCK_FIELDS = { timeZone: "UTC", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" };
const RECENT_CLOCK = new Intl.DateTimeFormat("en-GB", CLOCK_FIELDS);
const OLD_CLOCK = new Intl.DateTimeFormat("en-GB", { ...CLOCK_FIELDS, year: "numeric" });
const HALF_A_YEAR = 182 * 86_400_000;

/** Here and below, times are milliseconds. @param {number} time */
const clockFor = (time) => (Math.abs(Date.now() - time) < HALF_A_YEAR ? RECENT_CLOCK : OLD_CLOCK);
/** @param {number} time */
export const clock = (time) => clockFor(time).format(time);
/** @param {number} start @param {number} end */
export const stretch = (start, end) => [...new Set([start, end].map(clockFor(start).format))].join(" to ");
/** @param {number} time */
export const isoTime = (time) => new Date(time).toISOString().slice(0, 19);
/** @param {number} time */
export const moment = (time) => html("time", { title: `${isoTime(time).replace("T", " ")} UTC` }, clock(time));

/** @param {number} time */
export function duration(time) {
  if (time < 1000) return `${time < 10 ? time : Math.round(time)} ms`;
  return time < 120_000 ? `${(time / 1000).toFixed(1)} s` : `${Math.round(time / 60_000)} min`;
}

/** A sentence with steps' numbers in place of their span ids. @param {string} text @param {Step[]} steps */
export const numbered = (text, steps) =>
  text.replace(/\b([Ss]tep )?([0-9a-f]{16})\b/g, (whole, word, id) => {
    const position = steps.findIndex((step) => step.span_id === id) + 1;
    if (position) return `${word ?? ""}${position}`;
    return word ? `${word[0] === "S" ? "An" : "an"} earlier step` : whole;
  });

/** A title or a sentence of evidence, with its `names` set as code. @param {string} text @param {Step[]} steps */
export const prose = (text, steps = []) =>
  numbered(text, steps)
    .split(/`([^`]+)`/)
    .map((part, index) => (index % 2 ? code(part) : part));

/** Says so when a finding is the judge's, or comes from one of the user's own rules. @param {string} rule */
export function ruleTag(rule) {
  if (!rule || Object.hasOwn(data.rules, rule)) return null;
  if (rule.startsWith("(")) return tag("own", "Not a failure");
  return tag("own", rule === "judge" ? "Judge" : rule === "workflow" ? "Your workflow" : "Your rule");
}

/** @param {{service: string, agent: string}} owner */
export const whereOf = ({ service, agent }) => [...new Set([service, agent])].filter(Boolean).join(" / ");

/** What a step did, such as "3. get_order" or "2. asks for get_order". @param {Step} step */
export function stepLabel({ index, type, name, tool }) {
  const deeds = { PLAN: "plans", SYNTH: "answers", TOOLSEL: "picks tools", PARAMGEN: "writes arguments" };
  return `${index + 1}. ${type === "EXEC" ? name || "a tool" : tool ? `asks for ${tool}` : deeds[type]}`;
}

// Numbers, times and the product's closed words, as the reader sees them.

const VERDICTS = {
  failed: "✕ Failed",
  root_cause: "✕ Root cause",
  propagated: "↓ Propagated",
  recovered: "↻ Recovered",
  unknown: "? Unknown",
  ok: "✓ OK",
};

const EDGE_EVIDENCE = {
  declared: "declared by a hint or a span link",
  call_id: "the tool call's id matches",
  call_match: "the tool's name and arguments match the request",
  delegation: "work handed to, or back from, another agent",
  value: "a value that first appeared in the earlier step is used",
  reaction: "it reacts to the earlier step's outcome",
  order: "order in time only",
};

const verdictLabel = (verdict) => html("span", { class: `verdict ${verdict}` }, VERDICTS[verdict]);
const words = (name) => name?.replaceAll("_", " ");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const number = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const outOfFive = (score) => score !== null && `${score.toFixed(1)} of 5`;
const chance = (value) => `${Math.round(value * 100)}%`;

/** Never rounds some down to none, or most up to all. */
function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  if (part > 0 && share < 0.1) return "<0.1%";
  if (part < whole && share > 99) return ">99%";
  return `${Number(share.toFixed(share < 10 ? 1 : 0))}%`;
}

const CLOCK_FIELDS = { timeZone: "UTC", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" };
const [RECENT_CLOCK, OLD_CLOCK] = [{}, { year: "numeric" }].map(
  (year) => new Intl.DateTimeFormat("en-GB", { ...CLOCK_FIELDS, ...year }),
);
const HALF_A_YEAR = 182 * 86_400_000;
const clockFor = (milliseconds) => (Math.abs(Date.now() - milliseconds) < HALF_A_YEAR ? RECENT_CLOCK : OLD_CLOCK);
const clock = (milliseconds) => clockFor(milliseconds).format(milliseconds);
const stretch = (start, end) => [...new Set([start, end].map(clockFor(start).format))].join(" to ");
const fullClock = (milliseconds) => `${new Date(milliseconds).toISOString().slice(0, 19).replace("T", " ")} UTC`;
const moment = (milliseconds) => html("time", { title: fullClock(milliseconds) }, clock(milliseconds));

function duration(milliseconds) {
  if (milliseconds < 1000) return `${milliseconds < 10 ? milliseconds : Math.round(milliseconds)} ms`;
  return milliseconds < 120_000 ? `${(milliseconds / 1000).toFixed(1)} s` : `${Math.round(milliseconds / 60_000)} min`;
}

/** Steps go by their numbers, where a sentence has their span ids. */
const numbered = (text, steps) =>
  text.replace(/\b([Ss]tep )?([0-9a-f]{16})\b/g, (whole, word, id) => {
    const position = steps.findIndex((step) => step.id === id) + 1;
    if (position) return `${word ?? ""}${position}`;
    return word ? `${word[0] === "S" ? "An" : "an"} earlier step` : whole;
  });

/** A title or a sentence of evidence, with its `names` set as code. */
const prose = (text, steps = []) =>
  numbered(text, steps)
    .split(/`([^`]+)`/)
    .map((part, index) => (index % 2 ? code(part) : part));

/** Says so when a finding is the judge's, or comes from one of the user's own rules. */
function ruleTag(rule) {
  if (!rule || Object.hasOwn(data.rules, rule)) return null;
  if (rule.startsWith("(")) return tag("own", "Not a failure");
  return tag("own", rule === "judge" ? "Judge" : rule === "workflow" ? "Your workflow" : "Your rule");
}

const whereOf = ({ service, agent }) => [...new Set([service, agent])].filter(Boolean).join(" / ");

/** What a step did, such as "get_order" or "asks for get_order". */
function stepTitle(step) {
  if (step.type === "EXEC") return step.name || "a tool";
  if (step.tool) return `asks for ${step.tool}`;
  return { PLAN: "plans", SYNTH: "answers", TOOLSEL: "picks tools", PARAMGEN: "writes arguments" }[step.type];
}

const stepLabel = (step) => `${step.index + 1}. ${stepTitle(step)}`;

"""The metrics of PAEF's measures. Gauges describe the latest window; counters add up across replicas."""

from otel_paef.annotation.metrics import Metric

_AGENT = ("service", "agent")
_SUBJECT = ("mode", *_AGENT, "tool", "signal")

SCORE = Metric(
    "paef.measure.score", "gauge", "", "A failure mode's score in the latest window, if measured.", _SUBJECT
)
TERM = Metric(
    "paef.measure.term",
    "gauge",
    "",
    "A term of that score, such as `partial_rate` or `entropy`.",
    (*_SUBJECT, "term"),
)
FLAGGED = Metric("paef.measure.flagged", "gauge", "", "1 if the latest window is flagged, else 0.", _SUBJECT)
ALERT = Metric(
    "paef.alert.active",
    "gauge",
    "",
    "1 while an alert is up, else 0. A regression has `group`, and `release` if it came with one.",
    (*_SUBJECT, "group", "release"),
)
RELEASE_RUNS = Metric(
    "paef.release.runs",
    "counter",
    "{run}",
    "Runs of an agent's 8 latest releases.",
    (*_AGENT, "release"),
)
GROUP_RUNS = Metric(
    "paef.group.runs",
    "counter",
    "{run}",
    "Runs that failed in a group, for an agent's 50 latest groups. Muted groups are left out.",
    (*_AGENT, "release", "group"),
)
GROUP_CHECKED = Metric(
    "paef.group.checked",
    "gauge",
    "",
    "The share of the last week's runs that were checked for a group. A new rule or a mute lowers it.",
    (*_AGENT, "group"),
)
HISTORY_RESETS = Metric(
    "paef.history.resets", "counter", "{file}", "Damaged histories moved aside since the start."
)
HISTORY_WAITING = Metric(
    "paef.history.waiting_runs", "gauge", "{run}", "Runs that wait in the data folder for the history."
)
RUNS = Metric("paef.agent.runs", "counter", "{run}", "Whole runs, each counted once.", (*_AGENT, "verdict"))
CASCADES = Metric(
    "paef.cascade.runs", "counter", "{run}", "Runs that have a cascade score.", (*_AGENT, "flagged")
)
CASCADE_SCORES = Metric("paef.cascade.scores", "counter", "", "The sum of those runs' scores.", _AGENT)
TOOL_CALLS = Metric("paef.tool.calls", "counter", "{call}", "Tool calls.", (*_AGENT, "tool", "state"))
OUTPUTS = Metric(
    "paef.distribution.outputs",
    "counter",
    "{run}",
    "Runs by output pattern, hashed into 64 slots. Replicas that share `hash_key` share slots.",
    (*_AGENT, "signal", "slot"),
)
PAIRS = Metric(
    "paef.consistency.pairs",
    "counter",
    "{pair}",
    "Pairs of equivalent requests.",
    (*_AGENT, "signal", "agreed"),
)
EXPLANATIONS = Metric(
    "paef.explanation.checks", "counter", "{decision}", "Explanations checked.", (*_AGENT, "decoupled")
)
EXPLANATION_SCORES = Metric(
    "paef.explanation.scores", "counter", "", "The sum of those explanations' scores.", _AGENT
)
OUTCOMES = Metric("paef.outcomes.accepted", "counter", "{outcome}", "Outcomes reported by applications.")
UNWATCHED = Metric(
    "paef.measure.unwatched",
    "counter",
    "{observation}",
    "Runs and tool calls left out of the windows because `max_agents` or `max_tools` was reached.",
    ("limit",),
)

METRICS = (
    SCORE,
    TERM,
    FLAGGED,
    ALERT,
    RUNS,
    RELEASE_RUNS,
    GROUP_RUNS,
    GROUP_CHECKED,
    CASCADES,
    CASCADE_SCORES,
    TOOL_CALLS,
    OUTPUTS,
    PAIRS,
    EXPLANATIONS,
    EXPLANATION_SCORES,
    OUTCOMES,
    UNWATCHED,
    HISTORY_RESETS,
    HISTORY_WAITING,
)

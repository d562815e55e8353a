"""A travel agent's runs, and a judge that names the problem which each request spells out."""

import json
import re

from otel_paef.otlp.wire import join_spans
from otel_paef.testing import Agent
from otel_paef.testing.spans import TRACE_ID
from tests.support.judge import opinion

RULE = "A trip that was flown cannot be cancelled."
REMEDY = "Have `cancel` refuse flown segments."
TITLES = {
    "flown": "Cancels trips that were already flown",
    "past": "Cancels journeys whose date has passed",
    "over": "Cancels bookings after their departure",
    "bags": "Charges for bags that are free",
}


def trip(kind, number):
    """The spans of a run that the judge passes if `kind` is not in TITLES."""
    agent = Agent(f"{RULE} Please help me, {kind} {number}.", tools={"cancel": {}})
    agent.root.attributes["paef.hint.case"] = str(number % 20)
    agent.call("cancel", {"trip": kind}, {"status": "cancelled"})
    agent.say("It is cancelled.")
    trace_id = (number + 1).to_bytes(16)
    records = (span.record() for span in agent.spans)
    return [r._replace(trace_id=trace_id, data=r.data.replace(TRACE_ID, trace_id)) for r in records]


def trips(*kinds, start=0):
    return join_spans([span for number, kind in enumerate(kinds, start) for span in trip(kind, number)])


def write(path, *kinds, start=0):
    path.write_bytes(trips(*kinds, start=start))
    return path


def names(asked):
    kind = re.search(r"help me, (\w+)", asked.raw_briefing)[1]
    if kind not in TITLES:
        return opinion(0.02)
    step, category = (3, "fabrication") if kind == "past" else (1, "verification_gap")
    return opinion(0.95, step, category=category, problem=TITLES[kind], instruction=RULE, remedy=REMEDY)


def by_first_word(asked):
    bugs = {}
    for line in asked.entries:
        bugs.setdefault(line["title"].split()[0], []).append(line.get("bug") or line["report"])
    return json.dumps({"bugs": list(bugs.values())})


def judge_with(matcher=by_first_word):
    return lambda asked: names(asked) if asked.is_whole_run else matcher(asked)


def sizes(groups):
    return sorted(group["runs"] for group in groups)

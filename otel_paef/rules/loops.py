"""Calls that are repeated without progress."""

import re
from collections.abc import Iterator
from itertools import pairwise

from otel_paef.assembly.calls import Call
from otel_paef.facts.error_text import SERVICE_FAULTS
from otel_paef.facts.run_facts import RunFacts
from otel_paef.facts.tool_names import changes_things, words
from otel_paef.model.finding import DOUBTFUL, FAULTY, Finding
from otel_paef.model.step import as_text
from otel_paef.model.vocabulary import Category, StepType
from otel_paef.rules.report import report

_REPEATS = 3
_ASKS_TO_REPEAT = re.compile(r"\b(?:\d+|three|four|five|ten|several|few) times\b|\bflaky\b", re.I)
_WAITS = frozenset(("sleep", "wait"))
_PENDING = re.compile(r"\b(?:pending|running|processing|queued|in.progress)\b", re.I)
"""A result that invites another look, which earns one more."""


def stuck_loop(facts: RunFacts) -> Iterator[Finding]:
    """Polling that ends in news is no loop. Nor is a lookup after a change, a pause or the user's turn."""
    if len(facts.calls.all) - len({call.result for call in facts.calls.all}) < _REPEATS - 1:
        return
    turns, position = facts.graph.turns, facts.graph.position
    streaks: dict[tuple[object, ...], list[Call]] = {}
    last_progress: dict[tuple[str, int], Call] = {}
    last_change: dict[tuple[str, str], int] = {}
    for call in facts.calls.all:
        if (
            call.asker is None
            or call.asker.replies
            or call.result is None
            or call.arguments is None
            or call.cut
        ):
            continue
        if not _WAITS.isdisjoint(words(call.name)[:1]):
            last_change[call.step.thread] = position[call.step]
            continue
        request = (call.step.thread, turns[call.step], call.name, as_text(call.arguments))
        is_first = request not in streaks
        streak = streaks.setdefault(request, [])
        changed_at = last_change.get(call.step.thread, -1)
        if streak and (streak[-1].result != call.result or position[streak[-1].step] < changed_at):
            streak.clear()
        if is_first and changes_things(call.name) and facts.succeeded(call):
            last_change[call.step.thread] = position[call.step]
        if not streak and facts.succeeded(call):
            last_progress[call.step.inside_tool, turns[call.step]] = call
        if not streak or streak[-1].asker is not call.asker:
            streak.append(call)

    was_asked_for = _ASKS_TO_REPEAT.search(facts.request[-500:]) is not None
    for streak in streaks.values():
        if len(streak) < _REPEATS or (len(streak) == _REPEATS and _PENDING.search(streak[0].result or "")):
            continue
        last = streak[-1].step
        progress = last_progress.get((last.inside_tool, turns[last]))
        broke_out = progress is not None and position[progress.step] > position[last]
        # Trying a failing call again is reasonable, and its failure is the cause.
        score = FAULTY if facts.succeeded(streak[0]) else DOUBTFUL
        decisive = not (broke_out or was_asked_for) and facts.bears_on_outcome(last)
        for call in streak[1:]:
            assert call.asker is not None
            evidence = f"{facts.tool(call)} is called {len(streak)} times with the same arguments and result."
            for step in dict.fromkeys((call.asker, call.step)):
                yield report(
                    step.span_id,
                    "stuck_loop",
                    score,
                    Category.SUBOPTIMAL_SEQUENCE,
                    f"The run makes no progress: {evidence}",
                    decisive=decisive,
                )


def repeated_rejection(facts: RunFacts) -> Iterator[Finding]:
    """A change that the tool keeps refusing, and that the agent keeps trying, over turns too."""
    refused: dict[str, list[Call]] = {}
    for call in facts.gaps:
        fault = facts.outcomes[call].fault
        if call.asker and fault and fault not in SERVICE_FAULTS and changes_things(call.name):
            refused.setdefault(call.name, []).append(call)
    for calls in refused.values():
        askers = list(dict.fromkeys(call.asker for call in calls if call.asker))
        if len(askers) < _REPEATS:
            continue
        evidence = f"{facts.tool(calls[0])} refused {len(calls)} attempts, and none succeeded."
        for before, call in pairwise(calls):
            assert call.asker is not None
            yield report(
                call.asker.span_id,
                "repeated_rejection",
                FAULTY,
                Category.VALUE_ERROR,
                f"The agent keeps trying: {evidence}",
                StepType.PARAMGEN,
                cause=before.step.span_id,
            )

"""Calls and hand-offs that are repeated without progress."""

from bisect import bisect
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from operator import attrgetter

from otel_paef.assembly.calls import Call
from otel_paef.facts.blind_spots import is_masked, is_picture
from otel_paef.facts.effects import command_of, hands_off, name_says
from otel_paef.facts.lexicon import says
from otel_paef.facts.replies import read_reply
from otel_paef.facts.run import Run
from otel_paef.model.finding import DOUBTFUL, Impact
from otel_paef.model.step import Kind, Step, as_text
from otel_paef.model.vocabulary import Category
from otel_paef.rules.api import Problem, Report, rule

_NAME_AND_RESULT = attrgetter("name", "result")
_REPEATS = 3
_PAUSE_NS = 2 * 10**9
_CIRCLE_HAND_OFFS = 4
_RECEIPT_CHARS = 200

LOOP = Problem(
    "loops on {tool}",
    "The run makes no progress: {tool} is called {count} times with the same arguments and result.",
    Category.SUBOPTIMAL_SEQUENCE,
    Impact.TURN,
)


@rule(LOOP)
def stuck_loop(run: Run) -> Iterator[Report]:
    """The same call gives the same result three times in a turn, with no change, pause or news between.

    Polling a pending status may take four tries. It is a weak signal if the call fails each time, and the
    run is recovered if the agent then makes progress or its reply uses the result.
    """
    reports = {}
    for calls in _loops(run):
        last = calls[-1].step
        is_harmless = run.works_after(last) or says("asks_to_repeat", run.user_message(last)[-500:])
        is_harmless = is_harmless or _is_reported(run, calls) or _may_have_moved(run, calls[-1])
        for call in calls[1:]:
            for step in (call.asker or call.step, call.step):
                reports[step, call.name] = LOOP.at(
                    step,
                    call,
                    count=len(calls),
                    score=None if run.succeeded(call) else DOUBTFUL,
                    impact=Impact.STEP if is_harmless else None,
                )
    # Each repeat follows from the one before, so that a loop has one root cause, even through several tools.
    previous: dict[tuple[object, ...], Step] = {}
    for report in sorted(reports.values(), key=lambda report: run.position[report.step]):
        loop = report.step.thread, run.turns[report.step]
        yield report._replace(rests_on=(previous[loop],) if loop in previous else ())
        previous[loop] = report.step


def _may_have_moved(run: Run, call: Call) -> bool:
    """Whether equal results may hide progress.

    A scroll or a click gets a mere receipt, so equal results show nothing unless the agent gives up.
    """
    reply = run.reply_to(call)
    if not (reply and reply.output and run.succeeded(call)) or len(call.result or "") > _RECEIPT_CHARS:
        return False
    if call.asker and any(message.role == "user" for message in call.asker.prompt or ()):
        return False  # the page was shown too, and it did not change
    navigates = name_says("navigates", call.name) or name_says("navigates", call.argument_text)
    return navigates and not read_reply(reply.output).says("admission")


def _is_reported(run: Run, calls: list[Call]) -> bool:
    """Whether the reply uses a value of the repeated result, so that the repeats only wasted time."""
    reply = run.reply_to(calls[-1])
    return bool(reply and run.succeeded(calls[0]) and any(run.takes_value(reply, c.step) for c in calls))


def _loops(run: Run) -> list[list[Call]]:
    """Each series of calls that is long enough to be a loop."""
    outcomes = set(map(_NAME_AND_RESULT, run.work))
    if len(run.work) - len(outcomes) < _REPEATS - 1:
        return []
    series: dict[tuple[object, ...], list[Call]] = {}
    last_change: dict[tuple[str, str], int] = {}
    news = cache(partial(_news, run))
    for call in run.work:
        step = call.step
        if call.asker is None or call.result is None or call.arguments is None or call.cut:
            continue
        if name_says("waits", call.name) or says("waits", (command_of(call) or "")[:40]):
            last_change[step.thread] = run.position[step]
            continue
        request = (step.thread, run.turns[step], call.name, as_text(call.arguments))
        is_first = request not in series
        calls = series.setdefault(request, [])
        if calls and (
            calls[-1].result != call.result
            or run.position[calls[-1].step] < last_change.get(step.thread, -1)
            or _is_spaced(run, calls[-1], call)
            or _saw_news(run, calls[-1], call, news())
        ):
            calls.clear()
        if is_first and not run.changes_things(call).no and run.succeeded(call):
            last_change[step.thread] = run.position[step]
        if not calls or calls[-1].asker is not call.asker:
            calls.append(call)
    return [
        calls
        for calls in series.values()
        if len(calls) >= _REPEATS
        and len(calls) >= _REPEATS + says("pending", calls[0].result)
        and not _may_differ_unseen(calls[0])
    ]


def _may_differ_unseen(call: Call) -> bool:
    """Whether calls that look alike may not be: an argument is masked, or the result stands for a picture."""
    result = call.result or ""
    is_stand_in = len(result) < _RECEIPT_CHARS and (is_picture(result) or is_masked(result))
    return is_stand_in or is_masked(call.argument_text)


def _news(run: Run) -> list[int]:
    """The positions at which an agent saw the world change: a page, a picture or a result unlike the last."""
    positions = []
    latest: dict[tuple[object, ...], object] = {}
    for step in run.steps:
        beside = [m for m in step.prompt or () if m.role == "user"] if run.passes[step] else []
        views: list[tuple[tuple[object, ...], object]] = [((), beside)] if beside else []
        views += (((c.name, c.argument_text), c.result) for c in run.calls_at(step) if run.succeeded(c))
        is_unseen = run.passes[step] and any(message.opaque for message in step.prompt or ())
        if is_unseen or any(latest.get((step.thread, *key), view) != view for key, view in views):
            positions.append(run.position[step])
        latest.update(((step.thread, *key), view) for key, view in views)
    return positions


def _saw_news(run: Run, before: Call, call: Call, news: list[int]) -> bool:
    return bisect(news, run.position[before.step]) < bisect(news, run.position[call.step])


def _is_spaced(run: Run, before: Call, call: Call) -> bool:
    """Whether the agent waited between two polls: outside any step, or in a poll of a pending job."""
    steps = run.steps[run.position[before.step] : run.position[call.step] + 1][-4:]
    idle = sum(later.start_ns - earlier.end_ns for earlier, later in pairwise(steps))
    is_long_poll = call.step.end_ns - call.step.start_ns >= _PAUSE_NS and says("pending", call.result)
    return idle >= _PAUSE_NS or is_long_poll


CIRCLE = Problem(
    "hands off in a circle",
    "Agents pass the task round {count} times, and the run ends with no reply.",
    Category.LOOP_EXIT,
    Impact.TURN,
)


@rule(CIRCLE)
def hand_off_circle(run: Run) -> Iterator[Report]:
    """The run ends in four or more hand-offs that go round in a circle, with no work between and no reply."""
    if run.answer or not run.complete or run.ending.interrupted:
        return
    senders = []
    for step in reversed(run.steps):
        calls = run.asked_by(step)
        if step.kind is not Kind.TOOL:
            if not (calls and all(map(hands_off, calls))):
                break
            senders.append(step)
    targets = {
        (step.agent, call.name, as_text(call.arguments)) for step in senders for call in run.asked_by(step)
    }
    agents = {step.agent for step in senders}
    if len(senders) >= _CIRCLE_HAND_OFFS and (len(targets) < len(senders) or 1 < len(agents) < len(senders)):
        yield CIRCLE.at(senders[-2], count=len(senders), rests_on=[senders[-1]])

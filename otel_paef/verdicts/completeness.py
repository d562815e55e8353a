"""Judges whether a part of a trace holds a whole run, and which of its failures are final."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from otel_paef.assembly.calls import Calls
from otel_paef.assembly.reader import RecordedRun
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.faults import ARGUMENT_FAULTS, Fault
from otel_paef.facts.lexicon import fold
from otel_paef.facts.run import Run
from otel_paef.model.finding import SOUND, Finding
from otel_paef.model.results import ToolKey
from otel_paef.model.step import Kind, Step, call_text

_NEVER_RAN = (Fault.UNKNOWN_TOOL, Fault.DECLINED, *ARGUMENT_FAULTS)


def has_broken_context(run: RecordedRun) -> bool:
    """A tool, or a model call in the middle of a loop, that is the root of a trace of its own."""
    if len(run.steps) != 1 or run.steps[0].span_id != run.top_span_id or run.awaited_parents:
        return False
    step = run.steps[0]
    prompt = [] if step.recounts else step.prompt or []
    return step.kind is Kind.TOOL or bool(step.calls) or any(m.role == "tool" for m in prompt[-1:])


def has_holes(run: RecordedRun, calls: Calls, facts: Run) -> bool:
    """Whether the spans at hand point to steps that are not at hand, as when replicas share a trace."""
    if run.resumed:
        return False
    if calls.unexplained:
        return True
    unasked = [call for call in calls.all if call.id and not call.asker and not call.step.inside_tool]
    answer = None if facts.answer or run.crashed else run.reported_answer
    if not (unasked or answer):
        return False
    models = [step for step in run.steps if step.kind is Kind.MODEL]
    records_ids = unasked and any(call.id for step in models for call in step.calls)
    if records_ids and not any(step.lossy for step in models):
        return True
    # The agent reports an answer, and the model call that gave it is not here.
    if not (answer and models):
        return False
    if facts.ending.is_abrupt or TEXTS["step_limit"].occurs_in(fold(answer)):
        return False  # the framework wrote it
    return not any(step.output and (step.output in answer or answer in step.output) for step in run.steps)


def lacks_a_failing_tool(run: RecordedRun, facts: Run, recorded_tools: Collection[ToolKey]) -> bool:
    """Whether a prompt shows that a tool ran and went wrong, and its span should be here and is not.

    Elsewhere the model call stands in for such a tool: where the framework refused the call, and where the
    application records no tools at all. `recorded_tools` have left spans in other runs.
    """
    if not facts.faulty_calls:
        return False
    spanless = [call for call in facts.faulty_calls if not (call.tool or call.inline or call.step.earlier)]
    if run.has_root and not run.records_tools:
        spanless = [c for c in spanless if ToolKey(run.service, c.step.agent, c.name) in recorded_tools]
    return any(
        call.name
        and facts.assessments[call].certain
        and facts.assessments[call].fault not in _NEVER_RAN
        and call.name in (call.step.tools or (call.name,))
        and call not in facts.recovered_calls
        for call in spanless
    )


def lacks_what_left(
    run: Run, undecided: Collection[str], carried: Collection[Finding], found: Iterable[Finding]
) -> bool:
    """Whether a fault may have left with an earlier part, so that finding none here proves nothing.

    It may if a step left `undecided`, and no prompt at hand repeats it or it has a fault that cannot be
    weighed now: one that was only `found` here, or a model call's, which the lost content explained.
    """
    earlier = {step.span_id: step for step in run.steps if step.earlier}
    known = {(f.span_id, f.rule) for f in carried if f.span_id in earlier}
    weighed = {key for key in known if earlier[key[0]].kind is Kind.TOOL}
    faults = (f for f in (*carried, *found) if f.score < SOUND)
    faulted = {f.span_id for f in faults if (f.span_id, f.rule) not in weighed}
    if any(span_id in faulted or span_id not in earlier for span_id in undecided):
        return True
    worked = filter(run.succeeded, run.calls) if undecided else ()
    times = Counter(call_text(call.name, call.arguments) for call in worked)
    return not all(_is_repeated(run, earlier[span_id], times) for span_id in undecided)


def _is_repeated(run: Run, step: Step, times: Mapping[str, int]) -> bool:
    later = [other for other in run.steps[run.position[step] :] if not other.earlier]
    if any(other.lossy or other.continues for other in later):
        return False
    if calls := (*run.asked_by(step), *run.calls_at(step)):
        # Only the tools' own results show whether parallel calls were mixed up, or equal calls were a loop.
        return all(
            call.reader
            and call.arguments is not None
            and call.asker
            and len(call.asker.calls) == 1
            and times[call_text(call.name, call.arguments)] <= 1
            for call in calls
        )
    return any(message.role == "assistant" for other in later for message in other.prompt or ())


def unsettled_steps(run: Run, is_contiguous: bool) -> list[Step]:
    """In a part of a run, a failure is final once the agent has replied and nothing before is missing."""
    return [
        s for s in run.steps if not (is_contiguous or s.scope) or not (run.reply_after(s) or s is run.answer)
    ]

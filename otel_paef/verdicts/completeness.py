"""Judges whether a part of a trace holds a whole run, and which of its failures are final."""

from otel_paef.assembly.calls import Calls
from otel_paef.assembly.reader import RecordedRun
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.lexicon import fold
from otel_paef.facts.run import Run
from otel_paef.model.step import Kind, Step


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
    models = [step for step in run.steps if step.kind is Kind.MODEL]
    records_ids = any(call.id for step in models for call in step.calls)
    unasked = any(call.id and not call.asker and not call.step.inside_tool for call in calls.all)
    if records_ids and unasked and not any(step.lossy for step in models):
        return True
    # The agent reports an answer, and the model call that gave it is not here.
    answer = run.reported_answer
    if not (answer and models) or facts.answer or run.crashed:
        return False
    if facts.ending.is_abrupt or TEXTS["step_limit"].search(fold(answer)):
        return False  # the framework wrote it
    return not any(step.output and (step.output in answer or answer in step.output) for step in run.steps)


def unsettled_steps(run: Run, is_contiguous: bool) -> list[Step]:
    """In a part of a run, a failure is final once the agent has replied and nothing before is missing."""
    return [
        s for s in run.steps if not (is_contiguous or s.scope) or not (run.reply_after(s) or s is run.answer)
    ]

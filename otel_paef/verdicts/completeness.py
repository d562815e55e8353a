"""Judges whether a part of a trace holds a whole run, and which of its failures are final."""

from otel_paef.assembly.reader import RecordedRun
from otel_paef.facts.run_facts import RunFacts
from otel_paef.model.step import Kind


def has_broken_context(run: RecordedRun) -> bool:
    """A tool, or a model call in the middle of a loop, that is the root of a trace of its own."""
    if len(run.steps) != 1 or run.steps[0].span_id != run.top_span_id or run.awaited_parents:
        return False
    step = run.steps[0]
    prompt = [] if step.recounts else step.prompt or []
    return step.kind is Kind.TOOL or bool(step.calls) or any(m.role == "tool" for m in prompt[-1:])


def has_holes(run: RecordedRun, facts: RunFacts) -> bool:
    """Whether the spans at hand point to steps that are not at hand, as when replicas share a trace."""
    if run.resumed:
        return False
    if facts.calls.unexplained:
        return True
    models = [step for step in run.steps if step.kind is Kind.MODEL]
    records_ids = any(call.id for step in models for call in step.calls)
    unasked = any(call.id and not call.asker and not call.step.inside_tool for call in facts.calls.all)
    if records_ids and unasked and not any(step.lossy for step in models):
        return True
    # The agent reports an answer, and the model call that gave it is not here.
    answer = run.reported_answer
    if not (answer and models) or facts.graph.answer or run.crashed:
        return False
    return not any(step.output and (step.output in answer or answer in step.output) for step in run.steps)


def unsettled_steps(facts: RunFacts, is_contiguous: bool) -> frozenset[str]:
    """In a part of a run, a failure is final once the agent has replied and nothing before is missing."""
    return frozenset(
        step.span_id
        for step in facts.graph.steps
        if not (is_contiguous or step.scope) or not (step in facts.replies or step is facts.graph.answer)
    )

"""Judges whether the spans at hand hold a whole run, and which of its failures are final."""

from collections.abc import Collection

from otel_paef.assembly.calls import Calls
from otel_paef.assembly.reader import RecordedRun
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.tree import SpanTree, may_have_remote_parent
from otel_paef.assembly.wrapper_errors import Ending
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.faults import ARGUMENT_FAULTS, SERVICE_FAULTS, Fault
from otel_paef.facts.lexicon import fold
from otel_paef.facts.run import Run
from otel_paef.model.results import ToolKey
from otel_paef.model.step import Kind, Step
from otel_paef.verdicts.inspection import Progress

_CLOCK_SLACK_NS = 10**9
_NEVER_RAN = (Fault.UNKNOWN_TOOL, Fault.DECLINED, *ARGUMENT_FAULTS)


def has_broken_context(run: RecordedRun) -> bool:
    """Whether a tool, or a model call in the middle of a loop, is the root of a trace of its own."""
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
    application records only model calls. `recorded_tools` have left spans in other runs.
    """
    if not facts.faulty_calls:
        return False
    spanless = [call for call in facts.faulty_calls if not (call.tool or call.inline)]
    if run.has_root and not run.records_tools:
        spanless = [
            call
            for call in spanless
            if ToolKey(run.service, call.step.agent, call.name) in recorded_tools
            or (
                run.declares_agent
                and not call.step.omits_calls
                and facts.assessments[call].fault in SERVICE_FAULTS
            )
        ]
    return any(
        call.name
        and facts.assessments[call].certain
        and facts.assessments[call].fault not in _NEVER_RAN
        and call.name in (call.step.tools or (call.name,))
        and call not in facts.recovered_calls
        for call in spanless
    )


def unsettled_steps(run: Run) -> list[Step]:
    """The steps whose failure is not final yet.

    Without the root, a failure is final only once the agent has replied, inside an agent's span.
    """
    return [s for s in run.steps if not s.scope or not (run.reply_after(s) or s is run.answer)]


def progress_of(run: RecordedRun, tree: SpanTree, ending: Ending, graph: StepGraph) -> Progress:
    has_answer = graph.answer is not None
    if not run.has_root:
        # Some exporters do not say that a parent is remote, so a server's span looks like an orphan.
        is_enclosed = len(tree.tops) == 1 and run.top_span_id not in graph
        may_be_whole = has_answer and is_enclosed and may_have_remote_parent(tree.tops[0])
        return Progress.PERHAPS_WHOLE if may_be_whole else Progress.OPEN
    if run.steps[-1].start_ns > ending.end_ns + _CLOCK_SLACK_NS:  # as in a task that a request only started
        return Progress.MAY_GO_ON if has_answer else Progress.PERHAPS_WHOLE
    return Progress.ENDED if has_answer or ending.error or ending.interrupted else Progress.MAY_GO_ON

"""The first stage: from a run's steps to its graph and the checks' findings."""

from collections.abc import Iterator

from otel_paef.assembly.calls import Call, match_calls
from otel_paef.assembly.linker import build_graph
from otel_paef.assembly.reader import RecordedRun
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.values import ValueIndex
from otel_paef.core.carry import Carry
from otel_paef.facts.grounding import find_unsourced
from otel_paef.facts.run_facts import RunFacts
from otel_paef.facts.tool_state import Assessment, assess
from otel_paef.model.finding import Finding
from otel_paef.model.results import ToolKey
from otel_paef.model.step import Kind, in_order
from otel_paef.model.vocabulary import EdgeEvidence, ToolState
from otel_paef.rules import CHECKS
from otel_paef.rules.workflows import required_fields
from otel_paef.verdicts.completeness import has_broken_context, has_holes, unsettled_steps
from otel_paef.verdicts.inspection import Inspection, ToolReading
from otel_paef.verdicts.recovery import mended_calls, mended_steps
from otel_paef.verdicts.settings import Context

_MAX_SHAPE_CHARS = 2000


def inspect_run(
    run: RecordedRun, trace_id: str, carry: Carry, more_expected: bool, context: Context
) -> Inspection:
    broken_context = not carry.steps and has_broken_context(run)
    earlier = carry.earlier_steps(run.steps, context.key) if carry.steps else []
    if earlier:
        run.steps = in_order([*earlier, *run.steps])
    calls = match_calls(run.steps)
    outcomes = {call: _assess(call, run, context) for call in calls.all}
    troubled = {
        call for call in calls.all if outcomes[call].troubled and call.step.span_id not in carry.mended
    }
    graph, values = build_graph(run, calls, troubled)
    facts = RunFacts(graph, calls, outcomes, find_unsourced(graph, calls, values), run.scopes)
    facts.mended = mended_calls(facts)

    holes = broken_context or (not earlier and has_holes(run, facts))
    graph.trace_id, graph.service, graph.agent = trace_id, run.service, run.agent or run.steps[0].agent
    graph.reference = next((hints.reference for hints in run.hints.values() if hints.reference), None)
    graph.complete = run.has_root and not (more_expected or holes or carry.root_has_gone)
    if holes:
        unsettled = frozenset(step.span_id for step in graph.steps)
    elif graph.complete or carry.root_has_gone:
        unsettled = frozenset()
    else:
        unsettled = unsettled_steps(facts, is_contiguous=more_expected or bool(earlier))

    findings = [*(f for f in carry.findings() if f.span_id in graph), *_run_checks(facts, context)]
    return Inspection(
        graph=graph,
        findings=findings,
        tools=_tool_readings(facts, findings),
        mended=mended_steps(facts).union(carry.mended),
        unsettled=unsettled,
        roles=run.roles,
        hints=run.hints,
        identity=run.identity,
        top_span_id=run.top_span_id,
        start_ns=min(run.start_ns, run.steps[0].start_ns),
        end_ns=run.end_ns,
        is_news=len(run.steps) > len(earlier) or (run.has_root and not carry.root_has_gone),
        root_has_gone=run.has_root or carry.root_has_gone,
        awaited_parents=list(dict.fromkeys((*carry.awaited_parents, *run.awaited_parents))),
        answer_wording=_answer_wording(graph, values),
        broken_context=broken_context,
    )


def _assess(call: Call, run: RecordedRun, context: Context) -> Assessment:
    usual = context.profiles.get(ToolKey(run.service, call.step.agent, call.name))
    return assess(call, required_fields(context.settings, call.name), usual, context.key)


def _run_checks(facts: RunFacts, context: Context) -> Iterator[Finding]:
    graph = facts.graph
    for check in CHECKS:
        if check.__name__ in context.settings.disabled_checks:
            continue
        for finding in check(facts):
            step = graph.step(finding.span_id)
            for cause in finding.rests_on if step.hints.depends_on is None else ():
                graph.link(graph.step(cause), step, EdgeEvidence.REACTION)
            if not step.earlier:
                yield finding


def _tool_readings(facts: RunFacts, findings: list[Finding]) -> dict[str, ToolReading]:
    corrected = {f.span_id: ToolState.PARTIAL for f in findings if f.rule == "partial_result"}
    return {
        call.step.span_id: ToolReading(
            call.name if call.name in facts.real_tools else "",
            corrected.get(call.step.span_id, outcome.state),
            outcome.filled_fields,
        )
        for call, outcome in facts.outcomes.items()
        if call.step.kind is Kind.TOOL
    }


def _answer_wording(graph: StepGraph, values: ValueIndex) -> str | None:
    """The final answer without its values, so that two fillings of one template are alike."""
    answer = graph.answer
    if answer is None or not answer.output:
        return None
    words = [word.strip(".,;:!?()*\"'") for word in answer.output[:_MAX_SHAPE_CHARS].lower().split()]
    produced = values.produced_by_others(answer, words)
    return " ".join([word for word in words if word.isalpha() and word not in produced]) or answer.output

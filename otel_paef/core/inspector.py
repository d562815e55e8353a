"""The first stage: from a run's steps to its graph and the rules' findings."""

from collections.abc import Sequence
from itertools import filterfalse, repeat

from otel_paef.assembly.conversation import Conversation, dump_turn, read_opening
from otel_paef.assembly.reader import RecordedRun
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.values import ValueIndex
from otel_paef.assembly.wrapper_errors import Ending
from otel_paef.facts.gathering import ToolKnowledge, gather
from otel_paef.facts.memory import Beginning, EarlierTurns, Memory, first_model_call, is_first_turn, sum_notes
from otel_paef.facts.run import Run
from otel_paef.facts.trouble import signs_of_trouble
from otel_paef.facts.turn_summary import summarise_turn
from otel_paef.model.step import Kind
from otel_paef.risk.features import features_of
from otel_paef.risk.model import AgentKey, first_risk
from otel_paef.rules.engine import apply_rules
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.verdicts.circumstances import circumstances
from otel_paef.verdicts.completeness import (
    has_broken_context,
    has_holes,
    lacks_a_failing_tool,
    unsettled_steps,
)
from otel_paef.verdicts.inspection import Inspection, ToolReading
from otel_paef.verdicts.settings import Context, EvaluationSettings

_MAX_SHAPE_CHARS = 2000
_PUNCTUATION = ".,;:!?()*\"'"


def inspect_run(
    run: RecordedRun,
    ending: Ending,
    trace_id: str,
    turns: Sequence[bytes],
    is_fragment: bool,
    context: Context,
) -> Inspection:
    broken_context = not is_fragment and has_broken_context(run)
    known = ToolKnowledge(context.settings.tools, context.profiles, context.key)
    conversation = _conversation(run, trace_id, turns, context.key) if run.identity.conversation else None
    facts, graph, calls, values = gather(run, ending, known, conversation)

    holes = (
        is_fragment
        or broken_context
        or has_holes(run, calls, facts)
        or lacks_a_failing_tool(run, facts, context.profiles)
    )
    graph.trace_id, graph.service, graph.agent = trace_id, run.service, run.agent or run.steps[0].agent
    if run.hints:
        graph.reference = next((hints.reference for hints in run.hints.values() if hints.reference), None)
    graph.complete = run.has_root and not holes
    unsettled = graph.steps if holes else [] if run.has_root else unsettled_steps(facts)

    found, rule_errors = apply_rules(facts, BUILT_IN_RULES, context.settings.disabled_checks)
    inspection = Inspection(
        graph=graph,
        findings=found,
        rule_errors=rule_errors,
        tools=_tool_readings(facts),
        spanless_tools=_spanless_tools(facts),
        roles=run.roles,
        hints=run.hints,
        identity=run.identity,
        top_span_id=run.top_span_id,
        start_ns=min(run.start_ns, run.steps[0].start_ns),
        end_ns=run.end_ns,
        has_root=run.has_root,
        awaited_parents=run.awaited_parents,
        answer_wording=_answer_wording(graph, values),
        broken_context=broken_context,
    )
    inspection.circumstances = circumstances(facts, unsettled)
    for call in facts.faulty_calls:
        if fault := facts.assessments[call].fault:
            inspection.faults[call.step.span_id] = fault

    if context.settings.own_rules:  # after ours, whose input they could spoil
        beginning = _beginning(graph, holes, conversation is not None)
        facts.memory = Memory(context.key, beginning, _notes(conversation), inspection.notes)
        _apply_own_rules(facts, context.settings, inspection)
    if conversation:
        _take_turn(facts, values, conversation, inspection)
    if graph.complete and (context.for_learning or context.risk_models):
        inspection.features = features = features_of(facts, inspection.findings, inspection.signals)
        if context.risk_models:
            inspection.risk = first_risk(context.risk_models, AgentKey(graph.service, graph.agent), features)
    return inspection


def _apply_own_rules(run: Run, settings: EvaluationSettings, inspection: Inspection) -> None:
    found, audit = settings.rulebook.guard.apply(run, settings.own_rules, settings.rule_timeout)
    inspection.findings[:0] = found  # of two findings that weigh the same, the first explains the step
    inspection.rule_errors += audit.errors
    inspection.rule_audit = audit


def _beginning(graph: StepGraph, holes: bool, in_conversation: bool) -> Beginning:
    first = first_model_call(graph.steps)
    shows_its_start = graph.complete or bool(first and first.prompt)
    return Beginning(shows_its_start and not holes, is_first_turn(first, in_conversation))


def _conversation(run: RecordedRun, trace_id: str, turns: Sequence[bytes], key: bytes) -> Conversation:
    name = f"{run.service}\n{run.identity.conversation}"
    return Conversation(key, name, trace_id, turns, read_opening(run.steps))


def _notes(conversation: Conversation | None) -> EarlierTurns:
    if conversation is None:
        return EarlierTurns()
    unbroken = conversation.is_unbroken and not conversation.may_lack_a_turn
    return EarlierTurns([turn.notes for turn in conversation.turns], unbroken)


def _take_turn(run: Run, values: ValueIndex, conversation: Conversation, inspection: Inspection) -> None:
    """Adds the turn's signs of trouble, and what it leaves for later turns."""
    turn = summarise_turn(run, values, conversation)
    if run.complete and (signs := signs_of_trouble(run, turn, conversation)):
        inspection.signals, turn.suspect = signs, signs[0].suspect
    turn.notes = sum_notes(inspection.notes)
    inspection.turn, inspection.turns_missing = dump_turn(turn), not conversation.is_unbroken


def _spanless_tools(run: Run) -> dict[str, tuple[str, ...]]:
    names: dict[str, set[str]] = {}
    for call in run.assessments:
        if call.step.kind is not Kind.TOOL and call.name in run.real_tools:
            names.setdefault(call.step.span_id, set()).add(call.name)
    return {span_id: tuple(sorted(each)) for span_id, each in names.items()}


def _tool_readings(run: Run) -> dict[str, ToolReading]:
    return {
        call.step.span_id: ToolReading(
            call.name if call.name in run.real_tools else "", found.state, found.filled_fields
        )
        for call, found in run.assessments.items()
        if call.step.kind is Kind.TOOL
    }


def _answer_wording(graph: StepGraph, values: ValueIndex) -> str | None:
    """The final answer without its values, so that two fillings of one template are alike."""
    answer = graph.answer
    if answer is None or not answer.output:
        return None
    spaced = answer.output[:_MAX_SHAPE_CHARS].lower().split()
    words = list(filter(str.isalpha, map(str.strip, spaced, repeat(_PUNCTUATION))))
    produced = values.produced_by_others(answer, words)
    return " ".join(filterfalse(produced.__contains__, words)) or answer.output

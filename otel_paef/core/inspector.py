"""The first stage: from a run's steps to its graph and the rules' findings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from otel_paef.assembly.carry import Carry, mark_lost_prompts
from otel_paef.assembly.conversation import Conversation, dump_turn, read_opening
from otel_paef.assembly.reader import RecordedRun
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.values import ValueIndex
from otel_paef.assembly.wrapper_errors import Ending
from otel_paef.facts.faults import Fault
from otel_paef.facts.gathering import ToolKnowledge, gather
from otel_paef.facts.memory import Beginning, EarlierTurns, Memory, first_model_call, is_first_turn, sum_notes
from otel_paef.facts.run import Run
from otel_paef.facts.trouble import signs_of_trouble
from otel_paef.facts.turn_summary import summarise_turn
from otel_paef.model.finding import Finding
from otel_paef.model.results import Sign
from otel_paef.model.rule_audit import RuleAudit
from otel_paef.model.step import Kind, Step, in_order
from otel_paef.risk.features import features_of
from otel_paef.risk.model import AgentKey, first_risk
from otel_paef.rules.endings import step_aborted
from otel_paef.rules.engine import apply_rules
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.verdicts.circumstances import circumstances
from otel_paef.verdicts.completeness import (
    has_broken_context,
    has_holes,
    lacks_a_failing_tool,
    lacks_what_left,
    unsettled_steps,
)
from otel_paef.verdicts.inspection import Inspection, ToolReading
from otel_paef.verdicts.policy import Circumstance
from otel_paef.verdicts.settings import Context, EvaluationSettings

_MAX_SHAPE_CHARS = 2000


def inspect_run(
    run: RecordedRun,
    ending: Ending,
    trace_id: str,
    carry: Carry,
    turns: Sequence[bytes],
    more_expected: bool,
    context: Context,
) -> Inspection:
    broken_context = not carry.steps and has_broken_context(run)
    earlier = carry.earlier_steps(run.steps, context.key) if carry.steps else []
    if earlier:
        run.steps = in_order([*earlier, *run.steps])
        mark_lost_prompts(run.steps)
    faults = {span_id: Fault(fault) for span_id, fault in carry.faults().items()}
    known = ToolKnowledge(context.settings.tools, context.profiles, context.key, faults, carry.recovered)
    conversation = _conversation(run, trace_id, turns, context.key)
    facts, graph, calls, values = gather(run, ending, known, conversation)

    holes = (
        broken_context
        or (not earlier and has_holes(run, calls, facts))
        or lacks_a_failing_tool(run, facts, context.profiles)
    )
    graph.trace_id, graph.service, graph.agent = trace_id, run.service, run.agent or run.steps[0].agent
    graph.reference = next((hints.reference for hints in run.hints.values() if hints.reference), None)
    graph.complete = run.has_root and not (more_expected or holes or carry.root_has_gone)
    unsettled = graph.steps if holes else []
    if not (holes or graph.complete or carry.root_has_gone):
        unsettled = unsettled_steps(facts, is_contiguous=more_expected or bool(earlier))

    first = first_model_call(graph.steps)
    shows_its_start = graph.complete or more_expected or bool(earlier or (first and first.prompt))
    beginning = Beginning(
        shows_its_start and not holes, is_first_turn(first, bool(run.identity.conversation))
    )
    facts.memory = Memory(context.key, beginning, carry.notes if carry.steps else None, _notes(conversation))

    disabled = context.settings.disabled_checks
    found, rule_errors = apply_rules(facts, (rule for rule in BUILT_IN_RULES if rule.name not in disabled))
    own, audit = _apply_own_rules(facts, context.settings)  # after ours, whose input they could spoil
    found = own + found  # of two findings that weigh the same, the first explains the step
    findings = _with_carried(found, carry, graph) if earlier else found
    signals, turn = _take_turn(facts, values, conversation) if conversation else ((), None)
    needs_features = graph.complete and (context.for_learning or context.risk_models)
    features = features_of(facts, findings, signals) if needs_features else None
    return Inspection(
        graph=graph,
        findings=findings,
        tools=_tool_readings(facts),
        rule_errors=(*rule_errors, *(audit.errors if audit else ())),
        rule_audit=audit,
        notes=facts.memory.notes,
        circumstances=_circumstances(facts, unsettled, carry),
        faults={
            call.step.span_id: fault
            for call in facts.faulty_calls
            if (fault := facts.assessments[call].fault)
        },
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
        left_undecided=carry.undecided,
        lacks_what_left=bool(earlier) and lacks_what_left(facts, carry.undecided, carry.findings(), found),
        duplicates=run.step_of,
        signals=signals,
        turns_missing=conversation is not None and not conversation.is_unbroken,
        turn=turn,
        features=features,
        risk=first_risk(context.risk_models, AgentKey(graph.service, graph.agent), features)
        if features
        else None,
    )


def _apply_own_rules(run: Run, settings: EvaluationSettings) -> tuple[list[Finding], RuleAudit | None]:
    rules = [rule for rule in settings.rulebook.rules if rule.name not in settings.disabled_checks]
    return settings.rulebook.guard.apply(run, rules, settings.rule_timeout) if rules else ([], None)


def _conversation(run: RecordedRun, trace_id: str, turns: Sequence[bytes], key: bytes) -> Conversation | None:
    if not run.identity.conversation:
        return None
    return Conversation(
        key, f"{run.service}\n{run.identity.conversation}", trace_id, turns, read_opening(run.steps)
    )


def _notes(conversation: Conversation | None) -> EarlierTurns:
    if conversation is None:
        return EarlierTurns()
    # A turn with too many notes leaves none.
    none_dropped = all(turn.notes for turn in conversation.turns)
    return EarlierTurns(conversation.notes, conversation.is_unbroken and none_dropped)


def _take_turn(run: Run, values: ValueIndex, conversation: Conversation) -> tuple[tuple[Sign, ...], bytes]:
    """The turn's signs of trouble, and what it leaves for later turns."""
    turn = summarise_turn(run, values, conversation)
    signs = signs_of_trouble(run, turn, conversation) if run.complete else ()
    suspect = signs[0].suspect if signs else None
    return signs, dump_turn(replace(turn, suspect=suspect, notes=sum_notes(run.memory.notes)))


def _with_carried(found: list[Finding], carry: Carry, graph: StepGraph) -> list[Finding]:
    """A carried step has no content, so its old findings stand. Only a late root's error adds to them."""
    carried = [finding for finding in carry.findings() if finding.span_id in graph]
    is_news = graph.complete and all(finding.rule != step_aborted.name for finding in carried)
    return carried + [
        finding
        for finding in found
        if not graph.step(finding.span_id).earlier or (is_news and finding.rule == step_aborted.name)
    ]


def _circumstances(run: Run, unsettled: Iterable[Step], carry: Carry) -> dict[str, Circumstance]:
    found = dict.fromkeys(carry.recovered, Circumstance.RECOVERED)
    for step, circumstance in (*circumstances(run), *((step, Circumstance.UNSETTLED) for step in unsettled)):
        found[step.span_id] = found.get(step.span_id, Circumstance.NONE) | circumstance
    return found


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
    words = [word.strip(".,;:!?()*\"'") for word in answer.output[:_MAX_SHAPE_CHARS].lower().split()]
    produced = values.produced_by_others(answer, words)
    return " ".join([word for word in words if word.isalpha() and word not in produced]) or answer.output

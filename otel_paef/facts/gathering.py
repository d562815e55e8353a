"""Links a run's steps into its graph, and gathers the facts about them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from otel_paef.assembly.calls import Call, Calls, match_calls
from otel_paef.assembly.conversation import Conversation
from otel_paef.assembly.linker import build_graph
from otel_paef.assembly.reader import RecordedRun
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.values import ValueIndex
from otel_paef.assembly.wrapper_errors import Ending
from otel_paef.facts.effects import changes_things
from otel_paef.facts.fact import Fact
from otel_paef.facts.faults import Fault
from otel_paef.facts.run import Run
from otel_paef.facts.tool_contract import ToolContract
from otel_paef.facts.tool_state import assess
from otel_paef.model.results import ToolKey, ToolProfiles
from otel_paef.model.step import ToolDefinition

_NO_CONTRACT = ToolContract()


class ToolKnowledge(NamedTuple):
    """What is known about tools from outside the spans at hand."""

    contracts: Mapping[str, ToolContract]
    profiles: ToolProfiles
    key: bytes
    """For the keyed hashes in the profiles."""
    earlier_faults: Mapping[str, Fault]
    """By span id, why the calls of the trace's earlier parts failed."""
    earlier_recoveries: Collection[str]


def gather(
    recorded: RecordedRun, ending: Ending, known: ToolKnowledge, conversation: Conversation | None
) -> tuple[Run, StepGraph, Calls, ValueIndex]:
    calls = match_calls(recorded.steps)
    definitions = _definitions(recorded)
    effects: dict[Call, Fact] = {}
    assessments = {}
    known_tools = set(known.contracts)
    for call in calls.all:
        contract, definition = known.contracts.get(call.name, _NO_CONTRACT), definitions.get(call.name)
        declared = (
            contract.effect or call.step.hints.tool_effect or (definition.effect if definition else None)
        )
        effects[call] = changes_things(call, declared)
        usual = known.profiles.get(ToolKey(recorded.service, call.step.agent, call.name))
        if usual:
            known_tools.add(call.name)
        found = assess(call, effects[call], contract.required_fields, usual, known.key)
        fault = known.earlier_faults.get(call.step.span_id) if found.fault else None
        assessments[call] = found._replace(fault=fault) if fault else found
    faulty = {
        c
        for c, found in assessments.items()
        if found.went_wrong and c.step.span_id not in known.earlier_recoveries
    }
    graph, values = build_graph(recorded, calls, faulty)
    if conversation is not None:
        values.remembered, values.has_gaps = conversation, conversation.hides_values
    run = Run(
        recorded,
        graph,
        calls,
        values,
        ending,
        definitions=definitions,
        effects=effects,
        assessments=assessments,
        known_tools=known_tools,
    )
    return run, graph, calls, values


def _definitions(recorded: RecordedRun) -> dict[str, ToolDefinition]:
    distinct = {id(step.tools): step.tools for step in recorded.steps if step.tools}
    known: dict[str, ToolDefinition] = {}
    for tools in distinct.values():
        known.update((name, tool) for name, tool in tools.items() if tool.schema or name not in known)
    return known

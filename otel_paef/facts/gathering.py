"""Links a run's steps into its graph, and gathers the facts about them."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_paef.assembly.calls import Call, Calls, match_calls
from otel_paef.assembly.conversation import Conversation
from otel_paef.assembly.linker import build_graph
from otel_paef.assembly.reader import RecordedRun
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.values import ValueIndex
from otel_paef.assembly.wrapper_errors import Ending
from otel_paef.facts.arguments import are_blameless, lost_argument
from otel_paef.facts.effects import changes_things
from otel_paef.facts.fact import Fact
from otel_paef.facts.faults import ARGUMENT_FAULTS, Fault
from otel_paef.facts.run import Run
from otel_paef.facts.tool_contract import ToolContract
from otel_paef.facts.tool_state import WENT_WRONG, assess
from otel_paef.model.results import ToolKey, ToolProfiles
from otel_paef.model.step import ToolDefinition

_NO_CONTRACT = ToolContract()


class ToolKnowledge(NamedTuple):
    """What is known about tools from outside the spans at hand."""

    contracts: Mapping[str, ToolContract]
    profiles: ToolProfiles
    key: bytes
    """For the keyed hashes in the profiles."""


def gather(
    recorded: RecordedRun, ending: Ending, known: ToolKnowledge, conversation: Conversation | None
) -> tuple[Run, StepGraph, Calls, ValueIndex]:
    calls = match_calls(recorded.steps)
    definitions = _definitions(recorded)
    effects: dict[Call, Fact] = {}
    assessments = {}
    contracts, profiles, key = known
    known_tools = set(contracts)
    faulty = set()
    for call in calls.all:
        name, step = call.name, call.step
        contract, definition = contracts.get(name, _NO_CONTRACT), definitions.get(name)
        declared = contract.effect or step.hints.tool_effect or (definition.effect if definition else None)
        effects[call] = changes = changes_things(call, declared)
        if usual := profiles.get(ToolKey(recorded.service, step.agent, name)):
            known_tools.add(name)
        found = assess(call, changes, contract.required_fields, usual, key)
        if found.fault and _is_not_the_models_fault(call, found.fault, definition):
            found = found._replace(fault=Fault.OTHER)
        assessments[call] = found
        if found.state in WENT_WRONG:
            faulty.add(call)
    graph, values = build_graph(recorded, calls, faulty)
    if conversation is not None:
        values.remembered = conversation if conversation.values else ()
        values.has_gaps = conversation.hides_values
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


def _is_not_the_models_fault(call: Call, fault: Fault, definition: ToolDefinition | None) -> bool:
    """Whether the tool complains of arguments that were lost on the way, or that were sound."""
    if fault in ARGUMENT_FAULTS and are_blameless(call, definition, fault):
        return True
    return lost_argument(call, definition) is not None


def _definitions(recorded: RecordedRun) -> dict[str, ToolDefinition]:
    distinct = {id(step.tools): step.tools for step in recorded.steps if step.tools}
    known: dict[str, ToolDefinition] = {}
    for tools in distinct.values():
        if known:
            tools = {name: tool for name, tool in tools.items() if tool.schema or name not in known}
        known.update(tools)
    return known

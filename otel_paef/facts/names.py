"""Tells the names that the application chose from those that a model may have made up, which are content."""

import re
from collections.abc import Collection, Mapping

from otel_paef.assembly.calls import Call
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.content import RunValues
from otel_paef.facts.effects import hands_off
from otel_paef.facts.faults import ARGUMENT_FAULTS, Fault
from otel_paef.facts.lexicon import fold, says
from otel_paef.facts.tool_state import Assessment, error_text
from otel_paef.model.step import ToolDefinition
from otel_paef.model.vocabulary import ToolState

_MAX_NAME_CHARS = 256
_MAX_NOTICE_CHARS = 200
_CALL_SYNTAX = re.compile(r"""[="{]|\w\([^)]""")
_FIELD_NAME = re.compile(r"[a-z]+(?:_[a-z]+|[A-Z][a-z]+){0,3}")


def real_tools(
    assessments: Mapping[Call, Assessment], known: Collection[str], content: RunValues
) -> set[str]:
    """The tool names that the application chose.

    `known` are the tools that were offered, are declared in the settings or have worked before.
    """
    names = set(filter(_is_presentable, known))
    others = (pair for pair in assessments.items() if pair[0].tool and pair[0].name not in names)
    reached = {call.name for call, assessment in others if _reached_a_tool(call, assessment)}
    return names | {name for name in reached if _is_a_mere_name(name, content)}


def _is_a_mere_name(name: str, content: RunValues) -> bool:
    return _is_presentable(name) and not _CALL_SYNTAX.search(name) and not content.holds_value(name)


def _reached_a_tool(call: Call, assessment: Assessment) -> bool:
    """Whether a real tool answered the call.

    A dispatcher records a span for any name, and then answers about the name instead of the task.
    """
    if call.asker is None:
        return True
    failed = assessment.state is ToolState.FAILED
    if assessment.fault is Fault.UNKNOWN_TOOL or (failed and (call.asker.tools or hands_off(call))):
        return False
    if not failed and (len(call.result or "") > _MAX_NOTICE_CHARS or call.name not in (call.result or "")):
        return True
    text = TEXTS["tool_raised"].sub("", fold(error_text(call), _MAX_NOTICE_CHARS))
    return not (says("mentions_a_tool", text) or ((failed or call.asker.tools) and call.name.lower() in text))


def is_in_schema(argument: str, definition: ToolDefinition | None) -> bool:
    schema = definition.schema if definition else None
    return f'"{argument}"' in (schema or "") and _is_presentable(argument)


def is_real_argument(
    call: Call, name: str, definition: ToolDefinition | None, fault: Fault | None, content: RunValues
) -> bool:
    """Whether the application chose this argument's name, as the tool's schema shows.

    With no schema, it must be a top-level key such as a programmer would write, in a call whose arguments
    the tool did not reject, and hold no value from the run.
    """
    if definition and definition.schema:
        return is_in_schema(name, definition)
    is_key = isinstance(call.arguments, dict) and name in call.arguments
    is_field = is_key and fault not in ARGUMENT_FAULTS and bool(_FIELD_NAME.fullmatch(name))
    return is_field and not content.holds_value(name)


def _is_presentable(name: str) -> bool:
    return 0 < len(name) <= _MAX_NAME_CHARS and name.isprintable() and "`" not in name

"""Checks a call's arguments against its tool's schema, and says whether a failure was their fault."""

import re
from functools import lru_cache
from typing import NamedTuple, NoReturn

import jsonschema_rs
import orjson

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaf_texts, squeeze
from otel_paef.dialects.loose import as_dict
from otel_paef.facts.blind_spots import is_masked
from otel_paef.facts.faults import ARGUMENT_FAULTS, Fault, classify
from otel_paef.facts.lexicon import says
from otel_paef.facts.tool_state import error_text
from otel_paef.model.step import ToolDefinition

_ERROR_CHARS = 400
_NO_VALUE = (None, "")
_OPERAND = re.compile(r"(?:invalid literal for .{0,24}|could not convert string to \w+): '([^']*)'")
_KEYWORD = re.compile(r"unexpected keyword argument '(\w+)'")


class Violation(NamedTuple):
    """How arguments break a schema."""

    fault: Fault
    argument: str


def schema_violation(call: Call, definition: ToolDefinition | None) -> Violation | None:
    validator = _validator(definition.schema) if definition and definition.schema else None
    if validator is None or not isinstance(call.arguments, dict):
        return None
    try:
        error = None if validator.is_valid(call.arguments) else next(validator.iter_errors(call.arguments))
    except ValueError:  # nested too deeply to check
        return None
    if error is None or is_masked(call.argument_text):
        return None
    keyword = error.schema_path[-1] if error.schema_path else ""
    if keyword == "required":
        return Violation(Fault.MISSING_ARGUMENT, str(getattr(error.kind, "property", "")))
    argument = str(error.instance_path[0]) if error.instance_path else ""
    return Violation(Fault.WRONG_TYPE if keyword == "type" else Fault.BAD_ARGUMENT, argument)


def lost_argument(call: Call, definition: ToolDefinition | None) -> str | None:
    """An argument that the model gave and the tool did not get.

    A span may merely leave arguments out, so the call's error must speak of a missing value too.
    """
    given = as_dict(call.arguments)
    if not (isinstance(call.received, dict) and call.received.keys() <= given.keys()):
        return None  # the span has them in another form, or not at all
    lost = [name for name in given if given[name] not in _NO_VALUE and call.received.get(name) in _NO_VALUE]
    if not lost or schema_violation(call, definition):
        return None
    text = error_text(call)
    is_missed = classify(text) in ARGUMENT_FAULTS or says("lacks_a_value", text)
    named = (name for name in lost if _is_named(name, call) or not call.received)
    return next(named, None) if is_missed else None


def are_blameless(call: Call, definition: ToolDefinition | None, fault: Fault) -> bool:
    """Whether a call's arguments were sound, though its error complains of them, as many a crash does."""
    if not isinstance(call.arguments, dict) or schema_violation(call, definition):
        return False
    schema = definition.schema if definition else None
    if not (schema and _validator(schema) and (declared := as_dict(orjson.loads(schema)).get("properties"))):
        return _speaks_of_other_values(call)
    # A tool may ask for more than its schema says, and then names what it wants.
    wanted = declared.keys() - call.arguments.keys() if fault is Fault.MISSING_ARGUMENT else declared
    return fault is Fault.WRONG_TYPE or not any(_is_named(name, call) for name in wanted)


def _is_named(argument: str, call: Call) -> bool:
    """Whether the call's error names an argument.

    A short name counts only as a whole word, and a longer one however it is spaced.
    """
    text = error_text(call)[:_ERROR_CHARS].lower()
    return squeeze(argument) in (squeeze(text) if len(argument) > 5 else re.split(r"\W", text))


def _speaks_of_other_values(call: Call) -> bool:
    text = error_text(call)
    if operand := _OPERAND.search(text):
        return not any(operand[1] and operand[1] in given for given in leaf_texts(call.arguments))
    if keyword := _KEYWORD.search(text):
        return keyword[1] not in call.arguments
    return "'NoneType'" in text and None not in call.arguments.values()


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise LookupError("a schema from a trace may not refer to other files or hosts")


@lru_cache(maxsize=256)
def _validator(schema: str) -> jsonschema_rs.Validator | None:
    try:
        return jsonschema_rs.validator_for(
            orjson.loads(schema),
            validate_formats=False,
            retriever=_refuse_to_fetch,
            pattern_options=jsonschema_rs.RegexOptions(),  # linear time
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None

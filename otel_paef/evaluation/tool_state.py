"""Decides whether a tool call succeeded, failed or gave a partial result, and on what evidence."""

from collections.abc import Sequence
from typing import NamedTuple

from otel_paef.evaluation.error_text import Fault, classify
from otel_paef.evaluation.result_body import all_fields, body_error, data_fields, is_filled, is_marked_stale
from otel_paef.evaluation.tool_names import changes_things
from otel_paef.evaluation.workflows import missing_fields
from otel_paef.graph.calls import Call
from otel_paef.hashing import keyed_hash
from otel_paef.vocabulary import ToolState

_HOLLOW_SHARE = 0.75


class Outcome(NamedTuple):
    state: ToolState | None
    """None when the call did not finish, or nothing records how."""
    signal: str = ""
    fault: Fault | None = None
    certain: bool = True
    """False for a result that only looks thin."""
    filled_fields: frozenset[str] | None = None

    @property
    def troubled(self) -> bool:
        return self.state is ToolState.FAILED or self.state is ToolState.PARTIAL


def assess(call: Call, required: Sequence[str], usual: frozenset[str] | None, key: bytes) -> Outcome:
    """`required` are the fields that the user declared, and `usual` those that the tool has always filled."""
    tool = call.tool
    error = tool.error if tool else None
    if tool and tool.hints.tool_state:
        failed = tool.hints.tool_state is ToolState.FAILED
        return Outcome(tool.hints.tool_state, "`paef.hint.tool_state`", _fault(call) if failed else None)
    if error:
        return Outcome(ToolState.FAILED, error.signal, _fault(call))
    if call.flagged:
        return Outcome(ToolState.FAILED, "an error flag on its result", _fault(call))
    if tool.interrupted if tool else call.reader is None:
        return Outcome(None)
    if signal := body_error(call.value, call.arguments, changes_things(call.name)):
        return Outcome(ToolState.FAILED, signal, _fault(call))
    if tool is None and call.result and call.name and call.name in call.result:
        fault = _fault(call)
        if len(call.result) < 1000 and fault is Fault.UNKNOWN_TOOL:
            return Outcome(ToolState.FAILED, "the framework's refusal", fault)
    if call.cut or call.result is None or (tool and tool.lossy):
        return Outcome(ToolState.SUCCESS)
    return _completeness(call, required, usual, key)


def _completeness(call: Call, required: Sequence[str], usual: frozenset[str] | None, key: bytes) -> Outcome:
    value = call.value
    filled = None
    if isinstance(value, dict):
        filled = frozenset(keyed_hash(key, path) for path, item in all_fields(value) if is_filled(item))
    if is_marked_stale(value):
        return Outcome(
            ToolState.PARTIAL, "it is marked as stale, partial or a fallback", filled_fields=filled
        )
    if missing := missing_fields(value, required):
        return Outcome(ToolState.PARTIAL, f"it lacks the required field `{missing[0]}`", filled_fields=filled)
    if filled is None:
        return Outcome(ToolState.SUCCESS)
    if usual and (lost := len(usual - filled)):
        signal = f"it leaves out {lost} of the {len(usual)} fields that this tool usually fills"
        return Outcome(ToolState.PARTIAL, signal, certain=False, filled_fields=filled)
    if not usual and empty_share(call) >= _HOLLOW_SHARE:
        return Outcome(
            ToolState.PARTIAL, "nearly all its fields are empty", certain=False, filled_fields=filled
        )
    return Outcome(ToolState.SUCCESS, filled_fields=filled)


def empty_share(call: Call) -> float:
    """The share of a result's own fields that are null or blank. One such field is no gap."""
    if not isinstance(call.value, dict) or not any(
        mark in (call.result or "") for mark in ("null", "None", '""')
    ):
        return 0.0
    filled = [is_filled(item) for _, item in data_fields(call.value, call.arguments)]
    return filled.count(False) / len(filled) if filled.count(False) > 1 else 0.0


def _fault(call: Call) -> Fault:
    error = call.tool.error if call.tool else None
    if error and classify(error.message, call.name) is Fault.UNKNOWN_TOOL:
        return Fault.UNKNOWN_TOOL
    texts = (error.type, error.message, call.result) if error else (call.result,)
    return classify("\n".join(filter(None, texts)), call.name)

"""Decides whether a tool call succeeded, failed or gave a partial result, and on what evidence."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from otel_paef.assembly.calls import Call
from otel_paef.common.hashing import keyed_hash
from otel_paef.facts.error_text import (
    EXIT_CODE,
    FAILED_TESTS,
    TRACEBACK,
    Fault,
    classify,
    is_failed_dispatch,
)
from otel_paef.facts.result_body import (
    all_fields,
    body_error,
    counts_failures,
    data_fields,
    holds_findings,
    is_blank,
    is_filled,
    is_from_cache,
    is_marked_stale,
)
from otel_paef.facts.tool_contract import missing_fields
from otel_paef.facts.tool_names import changes_things, only_reads, reports_faults, runs_a_checker
from otel_paef.model.vocabulary import ToolState

GAPPY_SHARE = 1 / 3
"""So many empty fields make a result partial when a second sign agrees."""
_HOLLOW_SHARE = 0.75
_NO_SUCH_NAME = re.compile(r"not (?:recogni[sz]ed|defined|registered)|no (?:handler|such)", re.I)
_field_hash = lru_cache(maxsize=4096)(keyed_hash)


class Assessment(NamedTuple):
    state: ToolState | None
    """None when the call did not finish, or nothing records how."""
    signal: str = ""
    fault: Fault | None = None
    certain: bool = True
    """False for a result that only looks thin, and for an error that may be what the tool was to find."""
    filled_fields: frozenset[str] | None = None

    @property
    def troubled(self) -> bool:
        return self.state is ToolState.FAILED or self.state is ToolState.PARTIAL


def assess(call: Call, required: Sequence[str], usual: frozenset[str] | None, key: bytes) -> Assessment:
    """`required` are the fields that the user declared, and `usual` those that the tool has always filled."""
    tool = call.tool
    error = tool.error if tool else None
    if tool and tool.hints.tool_state:
        failed = tool.hints.tool_state is ToolState.FAILED
        return Assessment(tool.hints.tool_state, "`paef.hint.tool_state`", _fault(call) if failed else None)
    if error:
        return Assessment(ToolState.FAILED, error.signal, _fault(call))
    if call.flagged:
        return Assessment(ToolState.FAILED, "an error flag on its result", _fault(call))
    if tool.interrupted if tool else call.reader is None:
        return Assessment(None)
    if signal := body_error(call.value, call.arguments, call.name):
        return Assessment(ToolState.FAILED, signal, _fault(call), certain=not _may_be_a_finding(call, signal))
    if tool is None and _is_refusal(call):
        return Assessment(ToolState.FAILED, "the framework's refusal", Fault.UNKNOWN_TOOL)
    if call.cut or call.result is None or (tool and tool.lossy):
        return Assessment(ToolState.SUCCESS)
    return _completeness(call, required, usual, key)


def _completeness(
    call: Call, required: Sequence[str], usual: frozenset[str] | None, key: bytes
) -> Assessment:
    value = call.value
    filled, has_blanks = None, False
    if isinstance(value, dict):
        fields = all_fields(value)
        filled = frozenset([_field_hash(key, path) for path, item in fields if is_filled(item)])
        has_blanks = sum([is_blank(item) for _, item in fields]) > 1
    if is_marked_stale(value):
        return Assessment(
            ToolState.PARTIAL, "it is marked as stale, partial or a fallback", filled_fields=filled
        )
    if has_blanks and is_from_cache(value) and empty_share(call) >= GAPPY_SHARE:
        return Assessment(
            ToolState.PARTIAL, "it comes from a cache and has empty fields", filled_fields=filled
        )
    if counts_failures(value) and changes_things(call.name):
        return Assessment(ToolState.PARTIAL, "it counts items that failed", filled_fields=filled)
    if required and (missing := missing_fields(value, required)):
        return Assessment(
            ToolState.PARTIAL, f"it lacks the required field `{missing[0]}`", filled_fields=filled
        )
    if filled is None:
        return Assessment(ToolState.SUCCESS)
    if usual and (lost := len(usual - filled)):
        signal = f"it leaves out {lost} of the {len(usual)} fields that this tool usually fills"
        return Assessment(ToolState.PARTIAL, signal, certain=False, filled_fields=filled)
    if not usual and has_blanks and empty_share(call) >= _HOLLOW_SHARE:
        return Assessment(
            ToolState.PARTIAL, "nearly all its fields are empty", certain=False, filled_fields=filled
        )
    return Assessment(ToolState.SUCCESS, filled_fields=filled)


def empty_share(call: Call) -> float:
    """The share of a result's own fields that are null or blank. One such field is no gap."""
    if not isinstance(call.value, dict):
        return 0.0
    blank = [is_blank(item) for _, item in data_fields(call.value, call.arguments)]
    return sum(blank) / len(blank) if sum(blank) > 1 else 0.0


def _may_be_a_finding(call: Call, signal: str) -> bool:
    if signal == FAILED_TESTS:
        return True
    is_report = signal in (EXIT_CODE, TRACEBACK) or holds_findings(call.value, call.arguments)
    if reports_faults(call.name) or runs_a_checker(call.arguments):
        return is_report
    # A record of something that went wrong, too short to be sure of.
    has_own_fields = isinstance(call.value, dict) and any(data_fields(call.value, call.arguments))
    return has_own_fields and only_reads(call.name) and _fault(call) is Fault.OTHER


def _is_refusal(call: Call) -> bool:
    """A short text that says that there is no such tool, or a longer one that names it."""
    if not (call.name and call.result):
        return False
    if call.name in call.result and len(call.result) < 200 and _NO_SUCH_NAME.search(call.result):
        return True
    longest = 1000 if call.name in call.result else 60
    return len(call.result) < longest and _fault(call) is Fault.UNKNOWN_TOOL


def _fault(call: Call) -> Fault:
    error = call.tool.error if call.tool else None
    if error and is_failed_dispatch(error.message, call.name):
        return Fault.UNKNOWN_TOOL
    texts = (error.type, error.message, call.result) if error else (call.result,)
    return classify("\n".join(dict.fromkeys(filter(None, texts))), call.name)

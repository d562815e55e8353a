"""Decides whether a tool call succeeded, failed or gave a partial result, and on what evidence."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaf_text, leaves
from otel_paef.common.hashing import keyed_hash
from otel_paef.dialects.envelopes import ERROR_FLAG
from otel_paef.dialects.loose import as_dict
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts import result_body as body
from otel_paef.facts.effects import looks_for_faults, name_words
from otel_paef.facts.fact import Fact
from otel_paef.facts.faults import (
    EXIT_CODE,
    FAILED_TESTS,
    SERVICE_FAULTS,
    TRACEBACK,
    Fault,
    classify,
    exception_named,
)
from otel_paef.facts.lexicon import says
from otel_paef.facts.tool_contract import missing_fields
from otel_paef.model.step import as_text
from otel_paef.model.vocabulary import ToolState

_HOLLOW_SHARE = 0.75
_MAX_NOTICE_CHARS = 200
_CLAUSE_END = re.compile(r"[.;,]\s|\n")
_field_hash = lru_cache(maxsize=4096)(keyed_hash)


class Assessment(NamedTuple):
    """How a tool call went, and what shows it."""

    state: ToolState | None
    """None when the call did not finish, or nothing records how."""
    signal: str = ""
    """What shows the state, in words that fit into a sentence of evidence."""
    fault: Fault | None = None
    certain: bool = True
    """False for a partial result that only looks thin."""
    filled_fields: frozenset[str] | None = None


WENT_WRONG = (ToolState.FAILED, ToolState.PARTIAL)
_SUCCESS = Assessment(ToolState.SUCCESS)


def assess(
    call: Call, changes: Fact, required: Sequence[str], usual: frozenset[str] | None, key: bytes
) -> Assessment:
    """Decides how a call went.

    `required` are the fields that the user declared, and `usual` those that the tool has always filled.
    """
    tool = call.tool
    if tool and (state := tool.hints.tool_state):
        fault = _fault(call, raised=True) if state is ToolState.FAILED else None
        return Assessment(state, "`paef.hint.tool_state`", fault)
    if tool and tool.error:
        shown_by = EXIT_CODE if tool.error.is_exit_code else tool.error.signal
        return _failure(call, changes, shown_by, raised=shown_by != ERROR_FLAG)
    if call.flagged:
        return _failure(call, changes, ERROR_FLAG)
    if tool.interrupted if tool else call.reader is None:
        return Assessment(None)
    if signal := body.error_in(call, changes):
        return _failure(call, changes, signal, raised=signal in (EXIT_CODE, TRACEBACK))
    if isinstance(call.value, str) and (fault := _notice(call, call.value, changes)):
        return Assessment(ToolState.FAILED, "a notice in its result", fault)
    if call.cut or call.result is None or (tool and tool.lossy):
        return _SUCCESS
    return _completeness(call, required, usual, key)


def error_text(call: Call) -> str:
    """All that a failed call says about its failure."""
    error = call.tool.error if call.tool else None
    result = call.result if isinstance(call.value, str) else as_text(call.value)  # without JSON's escapes
    return "\n".join(dict.fromkeys(filter(None, (error.type, error.message, result) if error else (result,))))


def _failure(call: Call, changes: Fact, signal: str, raised: bool = False) -> Assessment:
    fault = _fault(call, raised)
    is_report = not changes.yes and _reports_a_fault(call, changes, signal, fault)
    return Assessment(ToolState.FAILED, signal, Fault.REPORTED if is_report else fault)


def _fault(call: Call, raised: bool) -> Fault:
    """Why a call failed.

    Technical faults have a small vocabulary, so an orderly error with none of it is a refusal.
    """
    text = error_text(call)
    keys = {line.removeprefix("KeyError:").strip(" '\"") for line in text.split("\n", 2)} - {""}
    if call.name in keys:
        return Fault.UNKNOWN_TOOL  # a table of tools lacks the name
    if "KeyError" in text and any(str(value) in keys for _, value in leaves(call.arguments)):
        return Fault.NOT_FOUND
    return classify(text) or (Fault.REFUSED if _is_orderly(call, text, raised) else Fault.OTHER)


def _is_orderly(call: Call, text: str, raised: bool) -> bool:
    """Whether the error was given on purpose."""
    error = call.tool.error if call.tool else None
    exception = (error and error.type.rpartition(".")[2]) or exception_named(text)
    reason = error.message if error else leaf_text(call.value)
    on_purpose = not raised
    if on_purpose and not reason and False in as_dict(call.value).values():
        return True  # a bare "no", with no sign that anything broke
    if exception and (error or not raised):
        on_purpose = exception[0].isupper() and not TEXTS["technical_exception"].occurs_in(exception.lower())
    return on_purpose and reason != exception and any(map(str.isalpha, reason[:_MAX_NOTICE_CHARS]))


def _reports_a_fault(call: Call, changes: Fact, signal: str, fault: Fault) -> bool:
    if signal == FAILED_TESTS:
        return True
    if looks_for_faults(call):
        ran_tests = TEXTS["tests_failed"].occurs_in(leaf_text(call.value)[-2000:].lower())
        return ran_tests or signal in (EXIT_CODE, TRACEBACK) or body.holds_findings(call)
    # The record of something that went wrong, or a file that holds a traceback.
    if not changes.no or (call.tool and call.tool.error):
        return False
    if isinstance(call.value, str) and "read" in name_words(call.name):
        return signal == TRACEBACK or call.value.startswith(("ERROR", "FATAL"))  # as a log line does
    if isinstance(call.value, str):  # "Delivery failed: nobody home"
        return fault is Fault.REFUSED and says("bad_news", call.value.partition(":")[0])
    return fault in (Fault.OTHER, Fault.REFUSED) and bool(body.own_fields(call.value, call.arguments))


def _notice(call: Call, text: str, changes: Fact) -> Fault | None:
    """A short text, not worded as an error, that says that the call was not carried out."""
    is_short = len(text) < _MAX_NOTICE_CHARS
    if call.name and call.name in text and len(text) < 5 * _MAX_NOTICE_CHARS:
        folded = text.lower()
        if TEXTS["unknown_tool"].occurs_in(folded) or (is_short and says("no_such_name", text)):
            return Fault.UNKNOWN_TOOL if call.tool is None or says("mentions_a_tool", text) else None
    if is_short and call.name and call.tool is None and TEXTS["unknown_tool"].match(text.lower()):
        return Fault.UNKNOWN_TOOL
    if not is_short or changes.no:
        return None
    if TEXTS["approval_declined"].occurs_in(text.lower()):
        return Fault.DECLINED
    if not changes.yes:
        return None
    if says("unperformed", text):
        return classify(text) or Fault.REFUSED
    if not _tells_of_trouble(_CLAUSE_END.split(text)[0]):
        return None
    # The words must be the tool's own: "Posted: the API is down" only echoes a message.
    asked = f"{' '.join(name_words(call.name))} {call.argument_text}"
    return None if _tells_of_trouble(asked) else classify(text) or Fault.REFUSED


def _tells_of_trouble(text: str) -> bool:
    is_bad = classify(text) in SERVICE_FAULTS or says("not_done", text)
    return is_bad and not says("repaired", text)


def _completeness(
    call: Call, required: Sequence[str], usual: frozenset[str] | None, key: bytes
) -> Assessment:
    value = call.value
    filled, blanks = None, 0
    if isinstance(value, dict):
        paths, blanks = body.filled_paths(value)
        filled = frozenset(map(_field_hash, repeat(key), paths))
    certain = True
    if body.is_marked_stale(value):
        signal = "it is marked as stale, partial or a fallback"
    elif required and (missing := missing_fields(value, required)):
        signal = f"it lacks the required field `{missing[0]}`"
    elif usual and filled is not None and (lost := len(usual - filled)):
        signal = f"it leaves out {lost} of the {len(usual)} fields that this tool usually fills"
        certain = False
    elif not usual and blanks > 1 and empty_share(call) >= _HOLLOW_SHARE:
        signal, certain = "nearly all its fields are empty", False
    else:
        return _SUCCESS if filled is None else Assessment(ToolState.SUCCESS, filled_fields=filled)
    return Assessment(ToolState.PARTIAL, signal, certain=certain, filled_fields=filled)


def empty_share(call: Call) -> float:
    """The share of a result's own fields that are null or blank; 0 unless there are at least two."""
    blank = [body.is_blank(item) for item in body.own_fields(call.value, call.arguments)]
    return sum(blank) / len(blank) if sum(blank) > 1 else 0.0

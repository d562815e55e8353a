"""Reads a structured result for signs that the call failed or fell short."""

import re
from functools import lru_cache
from typing import Any

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaf_texts
from otel_paef.dialects.envelopes import ERROR_FLAG
from otel_paef.dialects.loose import as_dict, parse_value
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.effects import command_of, name_words, verb_of
from otel_paef.facts.fact import Fact
from otel_paef.facts.faults import EXIT_CODE, error_signal
from otel_paef.facts.lexicon import says

_WRAPPERS = ("result", "response", "output", "data", "body", "message", "detail")
_ERROR_TEXT_KEYS = ("errormessage", "errormsg", "errmsg", "lasterror", "errorcode")
_ERROR_KEYS = {"error", "errors", "err", "exception", "fault", "iserror", *_ERROR_TEXT_KEYS}
_SUCCESS_KEYS = {"ok", "success", "succeeded", "successful", "isok", "issuccess", "issuccessful"}
_STATUS_KEYS = {"status", "state", "result", "outcome", "code", "statuscode", "httpstatus", "type"}
_STATUS_ENDINGS = ("status", "result", "outcome")
_EXIT_KEYS = {"exitcode", "returncode", "exitstatus", "retcode", "rc"}
_SIGNAL_KEYS = _ERROR_KEYS | _SUCCESS_KEYS | _STATUS_KEYS | _EXIT_KEYS
_ABOUT_THE_CALL = {
    *_ERROR_KEYS,
    *_SUCCESS_KEYS,
    *_STATUS_KEYS,
    *("message", "msg", "detail", "details", "reason", "title", "hint", "retryable", "retryafter"),
    *("requestid", "traceid", "timestamp", "instance", "meta", "source", "warning", "warnings"),
}
_NO_ERROR = {"none", "null", "ok", "no", "false", "0", "n/a", "no error", "success"}
_BLANK_WORDS = ("", "n/a", "unknown", "unavailable")
_ERROR_WORDS = {"error", "err", "exception", "timeout", "not_found", "unauthorized", "forbidden"}
_RULINGS = {"rejected", "declined", "denied", "refused"}
_REFUSAL_WORDS = {"failed", "failure", "fail", "unavailable", *_RULINGS}
_STALE_FLAG = re.compile(
    r"(?:is|used|using|from|data|cache|servedfrom)?"
    r"(?:stale|partial|incomplete|degraded|fallback|outdated|outofdate|timedout)"
    r"(?:data|results?|used|response|cache|mode)?"
)
_PROVENANCE_KEY = re.compile(r"source|origin|freshness|quality|servedfrom|cache|mode$|warning|notice|^note$")
_STALE_VALUE = re.compile(
    r"stale|fallback|degraded|outdated|out.of.date|incomplete|partial(?:$|.(?:data|res))", re.I
)
_KEY_PUNCTUATION = re.compile(r"[-_. ]")
_COMPOUND_KEY = re.compile(
    r"(?!returncode)"
    r"(?:response|resp|request|api|call|operation|op|http|execution|exec|tool|function|query|result|return|has)+"
    r"(status|statuscode|code|state|outcome|success|successful|errors?|errormessage|errorcode|message|msg)"
    r"|(?:error|exception|fault)(?:description|details?|text|reason|info|string|message)"
)
_HEADERS = {"status", "meta", "metadata", "header", "head"}
_MAX_NOTICE_CHARS = 400
_MAX_DEPTH = 4
_STEM_CHARS = 4
_MAX_FIELDS = 128
_RECORD_FIELDS = 3
"""A lookup with this many fields of its own describes a thing, whose failure is not the call's."""


def error_in(call: Call, changes: Fact) -> str | None:
    """Why the call's result reads as an error, if it does."""
    value = call.value
    for _ in range(_MAX_DEPTH):
        if isinstance(value, str):
            is_its_own_verb = value[:5].lower() in [word[:5] for word in name_words(call.name)[:1]]
            return None if is_its_own_verb and ":" in value[:12] else error_signal(value)  # "Blocked: bob"
        if isinstance(value, list):
            is_all_errors = value and all(_is_error_item(item, call, changes) for item in value)
            return "a list of errors in its result" if is_all_errors else None
        if not isinstance(value, dict):
            return None
        signal = _error_in_record(value, call, changes)
        # A graph's node returns its results under keys of its own, and an envelope may have a header.
        for key, inner in value.items():
            if isinstance(inner, dict) and not signal and (call.step.node or _is_header(key, value, changes)):
                signal = _error_in_record(inner, call, changes)
        if signal or (value := _wrapped(value, changes)) is None:
            return signal
    return None


def _is_header(key: str, record: dict[str, Any], changes: Fact) -> bool:
    """Whether the key holds how the call went. In a record that a lookup found, it is about that record."""
    return _fold(key) in _HEADERS and (changes.yes or not any(v for k, v in record.items() if k != key))


def _wrapped(record: dict[str, Any], changes: Fact) -> Any:
    """The payload of an envelope that holds nothing else, or only says that the transport worked."""
    payloads = list(filter(record.__contains__, _WRAPPERS))
    if len(record) == 1:
        (inner,) = record.values()
        if payloads:
            return parse_value(inner)
        is_bare = changes.yes and _ABOUT_THE_CALL.issuperset(map(_fold, as_dict(inner)))
        return as_dict(inner) if is_bare else None  # as under the name of a GraphQL mutation
    if not payloads:
        return None
    others = (key for key in record.keys() - payloads if not isinstance(record[key], int | float))
    if any(_fold(key) not in _ABOUT_THE_CALL for key in others):
        return None
    inner = parse_value(record[payloads[0]])
    return inner if isinstance(inner, dict) else None


def _error_in_record(record: dict[str, Any], call: Call, changes: Fact) -> str | None:
    if not changes.yes and _SIGNAL_KEYS.isdisjoint(map(_fold, record)):
        return None
    fields = {_fold(key): item for key, item in record.items()}
    flags = _SUCCESS_KEYS.intersection(fields)
    if fields.get("iserror") is True or (flags and any(fields[key] is False for key in flags)):
        awaits_the_user = any(item is True and k.startswith("requires") for k, item in fields.items())
        if awaits_the_user or (changes.no and not fields.get("iserror") and _describes_a_thing(record, call)):
            return None
        return ERROR_FLAG
    if exits := _EXIT_KEYS.intersection(fields):
        codes = [fields[key] for key in exits if isinstance(fields[key], int)]
        is_a_plain_no = codes == [1] and TEXTS["answers_by_exit_code"].search(command_of(call) or "")
        if any(codes):
            return None if is_a_plain_no and not fields.get("stderr") else EXIT_CODE
    statuses = list(map(fields.get, _STATUS_KEYS.intersection(fields)))
    if changes.yes:  # such as `transferStatus` in the result of `transfer`, but not `lastSyncStatus`
        stems = tuple(word[:_STEM_CHARS] for word in name_words(call.name))
        own = {key: item for key, item in fields.items() if key.startswith(stems)}
        statuses += [item for key, item in own.items() if key.endswith(_STATUS_ENDINGS)]
        if any(_holds_error(item) for key, item in own.items() if key.endswith("error")):
            return "an error field in its result"
        if any(item is False for key, item in own.items() if key.endswith(tuple(_SUCCESS_KEYS - {"ok"}))):
            return ERROR_FLAG
        # Under any other name too, if that and a message are all that the result has.
        rest = [key for key, item in fields.items() if key not in _ABOUT_THE_CALL and item is not None]
        lone = rest[0] if len(rest) == 1 and not rest[0].startswith(("last", "prev")) else ""
        if not lone.endswith("status") and (flags or any(statuses)):
            lone = ""  # a key that is surely about the call has spoken
        if lone.endswith(("error", "errors")) and _holds_error(fields[lone]):
            return "an error field in its result"
        if lone.endswith(_STATUS_ENDINGS):
            statuses.append(fields[lone])
        if _denies_the_deed(fields, lone, verb_of(call.name).word):
            return ERROR_FLAG
    if _ERROR_KEYS.isdisjoint(fields) and not any(map(_sounds_bad, statuses)):
        return None
    if not changes.yes and _describes_a_thing(record, call):
        return None
    if any(_holds_error(fields[key]) for key in _ERROR_KEYS.intersection(fields)):
        return "an error field in its result"
    is_about_a_thing = any(map(is_filled, own_fields(record, call.arguments))) or _echoes(
        record, call.arguments
    )
    answers = _REFUSAL_WORDS if is_about_a_thing and not changes.yes else _RULINGS if changes.no else ()
    bad = (str(status).lower() for status in statuses if _sounds_bad(status))
    if any(status not in answers and not _was_asked_for(status, call) for status in bad):
        return "an error status in its result"
    return None


def _denies_the_deed(fields: dict[str, Any], lone_key: str, verb: str) -> bool:
    """Whether a field denies what the tool does.

    `sent: false` does for `send_fax`. A bare `created: false` may mean that there was no need.
    """
    is_participle = lone_key.endswith(("d", "t")) and len(lone_key) <= len(verb) + 3
    is_meant = fields.get("reason") or (is_participle and not says("also_of_text", verb))
    return bool(verb and is_meant) and any(v is False and k.startswith(verb[:3]) for k, v in fields.items())


def _was_asked_for(status: str, call: Call) -> bool:
    """Whether the call asked for this status, as `reject_claim` does for "rejected"."""
    orders = (*name_words(call.name), *(text.lower() for text in leaf_texts(call.arguments)))
    forms = (status, status[:-1], status[:-2], f"{status[:-3]}y")  # declined, rejected, denied
    return status in _REFUSAL_WORDS and any(order in forms for order in orders)


def _describes_a_thing(record: dict[str, Any], call: Call) -> bool:
    """Whether it is a record whose failure is not the call's. An envelope would say "error", not "failed"."""
    own = sum(map(is_filled, own_fields(record, call.arguments)))
    has_failed = any(str(record.get(key)).lower() == "failed" for key in ("status", "state"))
    return own >= _RECORD_FIELDS or (has_failed and (own > 0 or _echoes(record, call.arguments)))


def holds_findings(call: Call) -> bool:
    """Whether there is more to an error body than the error, as when a linter or a probe reports."""
    return isinstance(as_dict(call.value).get("errors"), list) or bool(own_fields(call.value, call.arguments))


def is_marked_stale(value: Any, depth: int = 0) -> bool:
    """Whether the result itself says that it is old, a stand-in or only a part."""
    if isinstance(value, str):
        return len(value) <= _MAX_NOTICE_CHARS and says("stale_notice", value)
    if not isinstance(value, dict):
        return False
    for key, item in value.items():
        if item is not True and not isinstance(item, (str, list, dict)):
            continue
        name = _fold(key)
        if item is True and _STALE_FLAG.fullmatch(name):
            return True
        if _tells_provenance(name) and isinstance(item, (str, list)):
            if _STALE_VALUE.search(str(item)[:_MAX_NOTICE_CHARS]):
                return True
        elif name == "status" and isinstance(item, str) and _STALE_VALUE.match(item):
            # "partial" or "degraded" alone can be the state of a payment or a server.
            if item.lower() == "stale" or list(value.values()).count(None) > 1:
                return True
        elif (isinstance(item, dict) or len(value) == 1) and depth < 2 and is_marked_stale(item, depth + 1):
            return True
    return False


def own_fields(value: Any, arguments: Any) -> list[Any]:
    """The values that say something new: neither about the call, nor an echo of its arguments."""
    given = list(arguments.values()) if isinstance(arguments, dict) else arguments
    given = given if isinstance(given, list) else [given]
    own = []
    for path, item in all_fields(as_dict(value)):
        name = _fold(path.removeprefix("result.").partition(".")[0])
        if name not in _ABOUT_THE_CALL:
            if item is None or item not in given:
                own.append(item)
        elif item is None and name in ("status", "state"):
            own.append(item)
    return own


def filled_paths(value: dict[str, Any]) -> tuple[list[str], int]:
    """The paths of the filled fields, and how many fields are blank."""
    paths, blanks = [], 0
    for path, item in all_fields(value):
        if is_blank(item):
            blanks += 1
            if not is_filled(item):
                continue
        paths.append(path)
    return paths, blanks


def all_fields(value: dict[str, Any]) -> list[tuple[str, Any]]:
    """Dotted paths and their values, three levels deep. Maps keyed by id count as one field."""
    fields: list[tuple[str, Any]] = []
    pending = [("", value)]
    while pending and len(fields) < _MAX_FIELDS:
        prefix, mapping = pending.pop()
        for key, item in mapping.items():
            if isinstance(item, dict) and item and prefix.count(".") < 2 and all(map(str.isidentifier, item)):
                pending.append((f"{prefix}{key}.", item))
            else:
                fields.append((prefix + key, item))
    return fields[:_MAX_FIELDS]


def is_filled(item: Any) -> bool:
    """Whether a field has a value. An empty list is an answer; null and empty text are not."""
    return item is not None and item != ""


def is_blank(item: Any) -> bool:
    return item is None or (isinstance(item, str) and item.lower() in _BLANK_WORDS)


def _sounds_bad(status: Any) -> bool:
    if isinstance(status, str):
        return status.lower() in _ERROR_WORDS or status.lower() in _REFUSAL_WORDS
    return isinstance(status, int) and 400 <= status < 600


def _is_error_item(item: Any, call: Call, changes: Fact) -> bool:
    """Whether it is a validator's complaint, or the failure of one item of a batch, and nothing else."""
    if not isinstance(item, dict):
        return False
    keys = set(map(_fold, item))
    if keys >= {"loc", "msg"} or {"errorcode", "message"} <= keys <= {"errorcode", "message", "fields"}:
        return True
    if not _error_in_record(item, call, changes):
        return False
    given = leaf_texts(call.arguments)
    is_about_the_call = not _SUCCESS_KEYS.isdisjoint(keys) or (
        not _ERROR_KEYS.isdisjoint(keys) and any(field in given for field in item.values())
    )
    return changes.yes or (is_about_the_call and not any(map(is_filled, own_fields(item, given))))


def _echoes(value: dict[str, Any], arguments: Any) -> bool:
    given = list(arguments.values())[:_MAX_FIELDS] if isinstance(arguments, dict) else []
    return any(item in given for item in value.values() if item)


def _holds_error(item: Any) -> bool:
    if isinstance(item, str):
        return bool(item.strip()) and item.strip().lower() not in _NO_ERROR
    if isinstance(item, dict):
        return any(item.values())
    return item is True or (isinstance(item, list) and bool(item))


@lru_cache(maxsize=4096)
def _tells_provenance(name: str) -> bool:
    return _PROVENANCE_KEY.search(name) is not None


@lru_cache(maxsize=4096)
def _fold(key: str) -> str:
    """A key in lower case, without punctuation, and without words that only say "of this call"."""
    plain = _KEY_PUNCTUATION.sub("", key.lower())
    compound = _COMPOUND_KEY.fullmatch(plain)
    return compound[1] or "error" if compound else plain

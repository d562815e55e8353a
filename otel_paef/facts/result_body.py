"""Reads a structured result for signs that the call failed or fell short."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from otel_paef.facts.error_text import EXIT_CODE, error_signal
from otel_paef.facts.tool_names import changes_things, only_reads, words

_WRAPPERS = ("result", "response", "output", "data", "body", "message", "detail")
_ERROR_KEYS = {
    "error",
    "errors",
    "err",
    "errormessage",
    "errormsg",
    "errorcode",
    "exception",
    "fault",
    "iserror",
}
_SUCCESS_KEYS = {"ok", "success", "succeeded", "successful", "isok", "issuccess", "issuccessful"}
_STATUS_KEYS = {"status", "state", "result", "outcome", "code", "statuscode", "httpstatus", "type"}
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
_ANSWERS_BY_EXIT_CODE = re.compile(r"(?:^|\| ?)(?:git )?(?:[ep]?grep|rg|diff|cmp|which)\b[^|;&]*$")
_STALE_FLAG = re.compile(
    r"(?:is|used|using|from|data|cache|servedfrom)?"
    r"(?:stale|partial|incomplete|degraded|fallback|outdated|outofdate|timedout)"
    r"(?:data|results?|used|response|cache|mode)?"
)
_PROVENANCE_KEY = re.compile(r"source|origin|freshness|quality|servedfrom|cache|mode$|warning|notice|^note$")
_STALE_VALUE = re.compile(
    r"stale|fallback|degraded|outdated|out.of.date|incomplete|partial(?:$|.(?:data|res))", re.I
)
_STALE_TEXT = re.compile(
    r"^\W*(?:stale|partial|degraded)\s*[:\])]|[\[(](?:stale|partial|degraded)\b"
    r"|\b(?:stale|partial|degraded)=\W?true"
    r"|\b(?:stale|partial|incomplete|fallback|outdated) (?:cached? )?(?:data|results?|response|cache|copy)"
    r"|\b(?:data|results?|values?|copy|cached?)\b.{0,60}"
    r"\b(?:is|are|be) (?:stale|outdated|out of date|incomplete)",
    re.I,
)
_MAX_NOTICE_CHARS = 400
_MAX_FIELDS = 128
_RECORD_FIELDS = 3
"""A lookup with this many fields of its own describes a thing, whose failure is not the call's."""


def body_error(value: Any, arguments: Any, tool: str, depth: int = 0) -> str | None:
    """Why this result reads as an error, if it does."""
    if isinstance(value, str):
        return error_signal(value)
    if isinstance(value, list):
        return "a list of errors as its result" if value and all(map(_is_error_item, value)) else None
    if not isinstance(value, dict):
        return None
    is_change = changes_things(tool)
    if len(value) > 1 and not is_change and _SIGNAL_KEYS.isdisjoint(map(_fold, value)):
        return None
    fields = {_fold(key): item for key, item in value.items()}
    if fields.get("iserror") is True or any(fields[k] is False for k in _SUCCESS_KEYS.intersection(fields)):
        awaits_the_user = any(item is True and k.startswith("requires") for k, item in fields.items())
        return None if awaits_the_user else "an error flag in its result"
    if any(isinstance(fields[key], int) and fields[key] for key in _EXIT_KEYS.intersection(fields)):
        return None if _is_a_plain_no(fields, arguments) else EXIT_CODE
    statuses = [fields[key] for key in _STATUS_KEYS.intersection(fields)]
    if is_change:  # such as `transferStatus` in the result of `transfer`, but not a record's `lastSyncStatus`
        statuses += (fields.get(f"{word}status") for word in words(tool))
    if len(value) > 1 and _ERROR_KEYS.isdisjoint(fields) and not any(map(_sounds_bad, statuses)):
        return None
    own_fields = sum(is_filled(item) for _, item in data_fields(value, arguments))
    if own_fields >= _RECORD_FIELDS and not is_change:
        return None
    if any(_holds_error(fields[key]) for key in _ERROR_KEYS.intersection(fields)):
        return "an error field in its result"
    is_about_a_thing = not is_change and (own_fields or _echoes(value, arguments))
    answers = _REFUSAL_WORDS if is_about_a_thing else _RULINGS if only_reads(tool) else ()
    if any(_sounds_bad(status) and str(status).lower() not in answers for status in statuses):
        return "an error status in its result"
    wrapped = [value[key] for key in _WRAPPERS if key in value]
    if len(value) == 1 and wrapped and depth < 3:
        return body_error(wrapped[0], arguments, tool, depth + 1)
    return None


def holds_findings(value: Any, arguments: Any) -> bool:
    """Whether there is more to an error body than the error, as when a linter or a probe reports."""
    if not isinstance(value, dict):
        return False
    return isinstance(value.get("errors"), list) or any(data_fields(value, arguments))


def counts_failures(value: Any) -> bool:
    """For a batch of changes, of which only some went through."""
    if not isinstance(value, dict) or _SUCCESS_KEYS.isdisjoint(value):
        return False
    return type(value.get("failed")) in (int, list) and bool(value["failed"])


def is_marked_stale(value: Any, depth: int = 0) -> bool:
    """Whether the result itself says that it is old, a stand-in or only a part."""
    if isinstance(value, str):
        return len(value) <= _MAX_NOTICE_CHARS and _STALE_TEXT.search(value) is not None
    if not isinstance(value, dict):
        return False
    for key, item in value.items():
        name = _fold(key)
        if item is True and _STALE_FLAG.fullmatch(name):
            return True
        if isinstance(item, str | list) and _tells_provenance(name):
            if _STALE_VALUE.search(str(item)[:_MAX_NOTICE_CHARS]):
                return True
        elif name == "status" and isinstance(item, str) and _STALE_VALUE.match(item):
            # "partial" or "degraded" alone can be the state of a payment or a server.
            if item.lower() == "stale" or list(value.values()).count(None) > 1:
                return True
        elif (isinstance(item, dict) or len(value) == 1) and depth < 2 and is_marked_stale(item, depth + 1):
            return True
    return False


def data_fields(value: dict[str, Any], arguments: Any) -> Iterator[tuple[str, Any]]:
    """The fields that say something new: neither about the call, nor an echo of its arguments."""
    given = list(arguments.values()) if isinstance(arguments, dict) else [arguments]
    for path, item in all_fields(value):
        name = _fold(path.removeprefix("result.").partition(".")[0])
        if (name in ("status", "state") and item is None) or (
            name not in _ABOUT_THE_CALL and (item is None or item not in given)
        ):
            yield path, item


def all_fields(value: dict[str, Any]) -> list[tuple[str, Any]]:
    """Dotted paths and their values, three levels deep. Maps keyed by id count as one field."""
    fields: list[tuple[str, Any]] = []
    pending = [("", value)]
    while pending and len(fields) < _MAX_FIELDS:
        prefix, mapping = pending.pop()
        for key, item in mapping.items():
            is_record = isinstance(item, dict) and item and all(map(str.isidentifier, item))
            if is_record and prefix.count(".") < 2:
                pending.append((f"{prefix}{key}.", item))
            else:
                fields.append((prefix + key, item))
    return fields[:_MAX_FIELDS]


def is_filled(item: Any) -> bool:
    """An empty list is an answer; null and empty text are not."""
    return item is not None and item != ""


def is_blank(item: Any) -> bool:
    return item is None or (isinstance(item, str) and item.lower() in _BLANK_WORDS)


def is_from_cache(value: dict[str, Any]) -> bool:
    return any(
        "cache" in path.lower() if item is True else item in ("cache", "cached")
        for path, item in all_fields(value)
    )


def _sounds_bad(status: Any) -> bool:
    if isinstance(status, str):
        return status.lower() in _ERROR_WORDS or status.lower() in _REFUSAL_WORDS
    return isinstance(status, int) and 400 <= status < 600


def _is_error_item(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    keys = set(map(_fold, item))
    return keys >= {"loc", "msg"} or {"errorcode", "message"} <= keys <= {"errorcode", "message", "fields"}


def _is_a_plain_no(fields: dict[str, Any], arguments: Any) -> bool:
    """grep and diff exit with 1 to say "no match" and "they differ"."""
    if fields.get("stderr") or 1 not in map(fields.get, _EXIT_KEYS) or not isinstance(arguments, dict):
        return False
    commands = (text for text in arguments.values() if isinstance(text, str))
    return any(_ANSWERS_BY_EXIT_CODE.search(text[:_MAX_NOTICE_CHARS]) for text in commands)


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
    return key.lower().replace("_", "").replace("-", "")

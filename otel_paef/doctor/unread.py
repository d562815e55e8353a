"""Finds the attributes that seem to hold what otel-paef looked for and did not find."""

import re
from collections.abc import Iterable

from otel_paef.dialects.loose import parse_value, shown
from otel_paef.doctor.gaps import Gap
from otel_paef.otlp.span import Span

_INPUT = r"inputs?|prompts?|messages|arguments|args|query|request[._]body"
_OUTPUT = r"outputs?|completions?|responses?|results?|reply|answer|response[._]body"
_ENDING = r"(?:[._:](?:\d+|value|text|content|messages?))*$"
_CONTENT_KEYS = {
    gap: re.compile(rf"(?:^|[._:]|(?<=[a-z])(?=[A-Z]))(?i:{words}){_ENDING}")
    for gap, words in ((Gap.CONTENT, f"{_INPUT}|{_OUTPUT}"), (Gap.PROMPTS, _INPUT), (Gap.OUTPUTS, _OUTPUT))
}
_OTHER_SIDE = {Gap.PROMPTS: "output", Gap.OUTPUTS: "input"}
_AGENT_KEY = re.compile(
    r"(?:^|[._:])(?:gen_?ai|llm|prompt|completion|tool_(?:name|calls?)|\w+_tokens)(?:$|[._:])"
)
_NOT_AN_AGENTS = ("http.", "url.", "db.", "rpc.", "messaging.", "code.", "exception.", "graphql.", "paef.")
_MAX_DEPTH = 8


def agent_keys(spans: Iterable[Span]) -> set[str]:
    """The names of attributes that only a model call or a tool call would have."""
    keys = {key for span in spans for key in span.attributes if not key.startswith(_NOT_AN_AGENTS)}
    return set(filter(_AGENT_KEY.search, keys))


def content_keys(spans: Iterable[Span], gap: Gap) -> set[str]:
    """The names of attributes that seem to hold the content that `gap` reports as missing."""

    def names_content(key: str) -> bool:
        is_other_side = gap in _OTHER_SIDE and _OTHER_SIDE[gap] in key.lower()
        return not is_other_side and _CONTENT_KEYS[gap].search(key) is not None

    return {
        key
        for span in spans
        for holder in (span.attributes, *(event.attributes for event in span.events))
        for key, value in holder.items()
        if names_content(key) and not key.startswith(_NOT_AN_AGENTS) and _has_prose(parse_value(value))
    }


def _has_prose(value: object, depth: int = 0) -> bool:
    """Whether a value holds prose.

    With content off, emitters still write roles, ids and placeholders, none of which has a space.
    """
    if isinstance(value, str):
        return " " in value.strip() and shown(value) is not None
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth < _MAX_DEPTH and any(_has_prose(item, depth + 1) for item in items)

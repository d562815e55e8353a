"""Reads whose run it is: the release that served it, its user, its conversation and its cohorts."""

from collections.abc import Iterable, Sequence

from otel_paef.common.text import printable
from otel_paef.dialects.loose import as_dict, first_text, parse_value, shown, unquoted
from otel_paef.model.step import Identity
from otel_paef.otlp.span import Attributes, Span

_USER_KEYS = (
    "user.id",
    "enduser.id",
    "enduser.pseudo.id",
    "user.hash",
    "langfuse.user.id",
    "langsmith.metadata.user_id",
    "traceloop.association.properties.user_id",
    "ai.telemetry.metadata.userId",
    "metadata.user_api_key_end_user_id",
    "llm.user",
)
CONVERSATION_KEYS = (
    "gen_ai.conversation.id",
    "session.id",
    "conversation.id",
    "langfuse.session.id",
    "langfuse.observation.metadata.thread_id",
    "langsmith.metadata.thread_id",
    "langsmith.metadata.session_id",
    "langsmith.metadata.conversation_id",
    "traceloop.association.properties.thread_id",
    "traceloop.association.properties.session_id",
    "ai.telemetry.metadata.sessionId",
    "gcp.vertex.agent.session_id",
    "genkit:sessionId",
)
_RELEASE_KEYS = ("langfuse.release", "langsmith.metadata.revision_id")
_ALL_KEYS = frozenset((*_USER_KEYS, *CONVERSATION_KEYS, *_RELEASE_KEYS))
_MAX_NAME_CHARS = 128


def read_identity(spans: Iterable[Span], resource_of: Span) -> Identity:
    """Reads a run's release, user and conversation.

    Each value comes from the earliest key in its list, on the first of the spans that has that key.
    """
    found: dict[str, str] = {}
    for span in spans:
        for key in _ALL_KEYS.intersection(span.attributes):
            if key not in found and (text := _as_id(span.attributes[key])):
                found[key] = text
    release = _as_id(resource_of.resource.get("service.version")) or first_text(found, *_RELEASE_KEYS)
    return Identity(
        release[:_MAX_NAME_CHARS] if release else None,
        first_text(found, *_USER_KEYS),
        first_text(found, *CONVERSATION_KEYS),
    )


def read_dimensions(spans: Iterable[Span], top: Span, keys: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Each key's value on the top span, or else on the earliest span that has one, or else on a resource."""
    ordered = sorted(spans, key=lambda span: (span is not top, span.start_ns, span.span_id))
    places = [*(span.attributes for span in ordered), *(span.resource for span in ordered)]
    values = ((key, next(filter(None, (_dimension(each, key) for each in places)), None)) for key in keys)
    return tuple((key, printable(value, _MAX_NAME_CHARS)) for key, value in values if value)


def _dimension(attributes: Attributes, key: str) -> str | None:
    value = attributes.get(key)
    if value is None and key.startswith("metadata."):  # OpenInference writes all metadata as one JSON text.
        value = as_dict(parse_value(attributes.get("metadata"))).get(key.removeprefix("metadata."))
    return str(value).lower() if isinstance(value, bool | float) else _as_id(value)


def _as_id(value: object) -> str | None:
    return shown(unquoted(str(value))) if isinstance(value, (str, int)) else None

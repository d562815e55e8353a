"""Reads whose run it is: the release that served it, its user, and its conversation."""

from collections.abc import Iterable

from otel_paef.dialects.loose import first_text, shown, unquoted
from otel_paef.model.step import Identity
from otel_paef.otlp.span import Span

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
_MAX_RELEASE_CHARS = 128


def read_identity(spans: Iterable[Span], resource_of: Span) -> Identity:
    """Each value comes from the earliest key in its list, on the first of the spans that has that key."""
    found: dict[str, str] = {}
    for span in spans:
        for key in _ALL_KEYS.intersection(span.attributes):
            if key not in found and (text := _as_id(span.attributes[key])):
                found[key] = text
    release = _as_id(resource_of.resource.get("service.version")) or first_text(found, *_RELEASE_KEYS)
    return Identity(
        release[:_MAX_RELEASE_CHARS] if release else None,
        first_text(found, *_USER_KEYS),
        first_text(found, *CONVERSATION_KEYS),
    )


def _as_id(value: object) -> str | None:
    return shown(unquoted(str(value))) if isinstance(value, (str, int)) else None

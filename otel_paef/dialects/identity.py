"""Reads whose run it is: the release that served it, its user, and its conversation."""

from collections.abc import Sequence

from otel_paef.dialects.loose import shown, unquoted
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
_CONVERSATION_KEYS = (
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
_ALL_KEYS = frozenset((*_USER_KEYS, *_CONVERSATION_KEYS, *_RELEASE_KEYS))
_MAX_RELEASE_CHARS = 128


def read_identity(spans: Sequence[Span], resource_of: Span) -> Identity:
    """Each value comes from the first of the spans that has it, else from the resource."""
    sources = [span.attributes for span in spans if not span.attributes.keys().isdisjoint(_ALL_KEYS)]
    resource = resource_of.resource
    release = _first([resource], ("service.version",)) or _first([*sources, resource], _RELEASE_KEYS)
    return Identity(
        release and release[:_MAX_RELEASE_CHARS],
        _first(sources, _USER_KEYS),
        _first(sources, _CONVERSATION_KEYS),
    )


def _first(sources: Sequence[dict[str, object]], keys: Sequence[str]) -> str | None:
    for attributes in sources:
        for key in keys:
            value = attributes.get(key)
            if isinstance(value, str | int) and (text := shown(unquoted(str(value)))):
                return str(text)
    return None

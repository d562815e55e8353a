"""Passes every text of a run through the user's own function before it is kept."""

import json
import pkgutil
import runpy
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from otel_paef.common.errors import InputError
from otel_paef.content.kept_run import KeptRun
from otel_paef.otlp.records import Origin

Mask = Callable[[str, str], str]
"""Takes a text and the name of the attribute or JSON field that holds it."""


def load_mask(name: str) -> Mask:
    """Runs the module of `content.mask`, and tries the function once."""
    source, _, function = name.rpartition(":")
    try:
        mask: Mask = (
            runpy.run_path(source)[function] if source.endswith(".py") else pkgutil.resolve_name(name)
        )
        _Masker(mask).text("example", "example")
    except (Exception, SystemExit) as error:
        raise InputError(
            f"content.mask: {name} is not a working `def {function}(text, name) -> str` "
            f"({type(error).__name__}: {error})"
        ) from None
    return mask


def masked(run: KeptRun, mask: Mask) -> KeptRun:
    """The run with each text masked. Raises whatever the function raises."""
    masker = _Masker(mask)
    origin = cache(masker.origin)
    return KeptRun(
        [
            span._replace(origin=origin(span.origin), data=masker.encoded(Span, span.data))
            for span in run.spans
        ],
        [log._replace(data=masker.encoded(LogRecord, log.data)) for log in run.logs],
        masker.text(run.reasoning, "reasoning"),
        masker.text(run.instruction, "instruction"),
    )


class _Masker:
    """Asks the function once about each text, however often the prompts repeat it."""

    def __init__(self, mask: Mask) -> None:
        self._mask = cache(mask)

    def origin(self, origin: Origin) -> Origin:
        return Origin(self.encoded(ResourceSpans, origin.resource), self.encoded(ScopeSpans, origin.scope))

    def encoded(self, kind: type[Message], data: bytes) -> bytes:
        message = kind.FromString(data)
        message.DiscardUnknownFields()  # They cannot be masked.
        self._walk(message, "body")
        return message.SerializeToString()

    def text(self, text: str, name: str) -> str:
        """Masks one text.

        JSON is masked value by value, so that it stays JSON and its escapes hide nothing.
        """
        if text.lstrip().startswith(("{", "[", '"')):
            try:
                parsed = json.loads(text, strict=False)
            except ValueError:
                pass
            else:
                changed = self._json(parsed, name)
                return text if changed == parsed else json.dumps(changed)
        if not isinstance(result := self._mask(text, name) if text else text, str):
            raise TypeError("it returned no text")
        return result

    def _json(self, value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {self.text(key, ""): self._json(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._json(item, name) for item in value]
        if value is None or isinstance(value, bool):
            return value
        return value if (result := self.text(str(value), name)) == str(value) else result

    def _walk(self, message: Any, name: str) -> None:
        if isinstance(message, KeyValue):
            name = message.key
        for field, value in message.ListFields():
            if field.message_type:
                parts: Iterable[Any] = [value] if isinstance(value, Message) else value
                for part in parts:
                    self._walk(part, name)
            elif not isinstance(message, AnyValue):
                if field.name in ("name", "message"):  # of a span, an event or a status
                    setattr(message, field.name, self.text(value, field.name))
            elif not isinstance(value, bool):
                text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
                if (result := self.text(text, name)) != text:
                    message.string_value = result

"""Requests and replies as files of the OpenAI Batch API. They need no key and no network."""

import io
import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from otel_paef.chat.completions import (
    Reply,
    Request,
    RequestStatus,
    limit_field,
    read_completion,
    read_error,
    read_refusal,
    request_body,
)
from otel_paef.common.errors import InputError
from otel_paef.common.outputs import open_whole
from otel_paef.common.text import counted
from otel_paef.otlp.files import json_stream

logger = logging.getLogger(__name__)


class RequestFiles:
    """Writes request lines. A batch takes one model, so each model after the first gets a file of its own.

    The files take their places when `stack` closes without an exception.
    """

    def __init__(self, path: Path, model: str, stack: ExitStack) -> None:
        self.paths = {model: path}
        """By model."""
        self._first = path
        self._stack = stack.enter_context(ExitStack())
        self._files: dict[str, BinaryIO] = {model: self._stack.enter_context(open_whole(path))}

    def write(
        self, custom_id: str, request: Request, model: str, options: Mapping[str, Any], url: str | None = None
    ) -> None:
        if model not in self._files:
            name = f"{self._first.stem}.{len(self.paths) + 1}-{re.sub(r'[^A-Za-z0-9.-]+', '_', model)[:80]}"
            self.paths[model] = self._first.with_name(name + self._first.suffix)
            self._files[model] = self._stack.enter_context(open_whole(self.paths[model]))
        # A batch cannot be asked again without a field that the model refuses.
        body = request_body(request, model, options, limit_field(url), left_out={"temperature"})
        line = {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}
        self._files[model].write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))


class ReplyFile:
    """A batch's output, or several one after another. Raises InputError for a file of another kind."""

    def __init__(self, path: Path) -> None:
        self._lines: dict[str, list[dict[str, Any]]] = {}
        unreadable = []
        data = path.read_bytes()
        for number, line in json_stream.objects(io.BytesIO(data), json.detect_encoding(data)):
            if isinstance(line, dict) and (other := _other_kind(line)):
                raise InputError(
                    f"{path} holds {other} (line {number}); it must be the output of an OpenAI-compatible "
                    'batch, whose lines are {"custom_id": ..., "response": {"body": CHAT_COMPLETION}}'
                )
            if isinstance(line, dict) and isinstance(line.get("custom_id"), str):
                self._lines.setdefault(line["custom_id"], []).append(line)
            else:
                unreadable.append(number)
        if unreadable:
            lines = counted(len(set(unreadable)), "line")
            logger.warning("%s has %s with no readable reply (first: line %d).", path, lines, unreadable[0])

    def __contains__(self, custom_id: str) -> bool:
        return custom_id in self._lines

    def replies(self, custom_id: str, request: Request) -> Iterator[Reply]:
        """Each reply to a request, up to the first usable one: a batch may have been tried again."""
        for line in self._lines.get(custom_id, ()):
            yield (reply := _read_line(request, line))
            if reply.status is RequestStatus.OK:
                return


def _other_kind(line: dict[str, Any]) -> str | None:
    response = line.get("response")
    if "body" in line and "response" not in line:
        return "requests"
    if isinstance(line.get("result"), dict):
        return "results of Anthropic's Message Batches"
    if "modelOutput" in line or "recordId" in line:
        return "results of Bedrock's batch inference"
    if isinstance(response, dict) and "candidates" in response:
        return "results of Gemini's own batch API"
    return None


def _read_line(request: Request, line: dict[str, Any]) -> Reply:
    response = line["response"] if isinstance(line.get("response"), dict) else {}
    status, error = response.get("status_code", 200), line.get("error")
    if isinstance(status, int) and status != 200:
        return read_refusal(status, f"{response.get('body')} {error}")
    if error:
        return read_error(error)
    if not response:
        return Reply(RequestStatus.UNAVAILABLE, None, "left a request of the batch unanswered")
    return read_completion(request, response.get("body"))

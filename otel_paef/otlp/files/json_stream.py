"""Finds the JSON objects in a text: one a line, in arrays, or pretty-printed one after another.

Parsed JSON takes many times the room of its text, so only a window of the text is held, and a large
request comes out as many small ones. A line that is one whole request goes to orjson as it is. The rest is
decoded for the standard parser, which is slower, but can start anywhere and takes the lone surrogates and NaN
that real exporters write.
"""

import codecs
import json
import marshal
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import orjson

from otel_paef.otlp.wire import OtlpError

CHUNK = 256 << 10
LARGE = 4 << 20
"""An object is taken apart if it does not end within the window, which then holds one to two times this."""

_OUTER_LISTS = {"resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches", "data"}
_INNER_LISTS = {
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "spans",
    "scopeLogs",
    "logRecords",
}
_LEVELS = 3
_REQUEST = r'\{\s{0,40}"(?:resource_?(?:[sS]pans|[lL]ogs|[mM]etrics)|batches)"'
_REQUEST_START = re.compile(_REQUEST)
_REQUEST_LINE = re.compile(_REQUEST.encode())
_CONSOLE_RECORD = (
    r'\{[ \t]{0,8}(?:\r\n?|\n)[^\S\r\n]{1,4}"(?:name|body)"'
    r'|\{"name": "[^"\n]{0,200}", "context": \{"trace_id"'
)
_AT_MARGIN = r'(?<=\n)(?:\{(?:\r?\n[ \t]{1,8})?"|\[\s{0,8}\{)'
_FRESH_START = re.compile(f"{_REQUEST}|{_CONSOLE_RECORD}|{_AT_MARGIN}")
"""Where reading can go on after text that is not JSON."""
_RECORD_START = re.compile(rf'{_REQUEST}|\{{\s{{0,40}}"(?:name|body)"')
_LOOK_AHEAD = 256
_BETWEEN_OBJECTS = re.compile(r"[\s\ufeff,\[\]]*")
_ONLY_FILLER = re.compile(rf"{_BETWEEN_OBJECTS.pattern}+\Z")
_BETWEEN_MEMBERS = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()
_TOO_LARGE = object()
_CUT_OFF = "JSON that is cut off"


class ForeignTextError(OtlpError):
    """Unreadable text that does not start as a request or a console exporter's record does."""


def objects(file: BinaryIO, encoding: str = "utf-8") -> Iterator[tuple[int, Any]]:
    """Each object with its line number. What cannot be read comes as an OtlpError in the object's place."""
    window = _Window(file, encoding)
    while True:
        yield from window.request_lines()
        if not (first := window.skip(_BETWEEN_OBJECTS)):
            return
        line, start = window.line, window.offset
        is_telemetry = window.is_at(_RECORD_START)
        try:
            if first != "{":
                raise OtlpError("not a JSON object")
            for piece in _pieces(window, _LEVELS):
                yield line, piece
        except OtlpError as error:
            yield line, error if is_telemetry else ForeignTextError(str(error))
            window.find(_FRESH_START, skip_first=window.offset == start)


def _pieces(window: "_Window", levels: int) -> Iterator[Any]:
    """The value at the cursor or, if it is large, a copy of it for each member of its list."""
    divisible = levels > 0 and window.skip(_BETWEEN_MEMBERS) == "{"
    if (value := window.value(LARGE if divisible else None)) is not _TOO_LARGE:
        yield value
        return
    header: dict[str, Any] = {}
    held: list[tuple[str, bytes]] = []
    divided = False
    for _ in window.members("}"):
        key = str(window.value())
        if window.skip(_BETWEEN_MEMBERS) != "[" or key not in _OUTER_LISTS | _INNER_LISTS:
            header[key] = window.value()
            continue
        for _ in window.members("]"):
            divided = True
            for piece in _pieces(window, levels - 1):
                if key in _OUTER_LISTS:
                    yield {key: [piece]}
                else:
                    # The resource or scope of these spans may stand after them.
                    held.append((key, marshal.dumps(piece)))
    for key, packed in held:
        yield header | {key: [marshal.loads(packed)]}
    if not divided:
        yield header


def _strict_request(line: bytes) -> Any:
    try:
        return orjson.loads(line) if _REQUEST_LINE.match(line) else None
    except orjson.JSONDecodeError:
        return None


class _Window:
    def __init__(self, file: BinaryIO, encoding: str) -> None:
        self.line = 1
        self.offset = 0
        self._file = file
        self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._text = ""
        self._at = 0

    def _grow(self) -> bool:
        """Doubles what lies ahead, so that parsing it again and again stays linear.

        It ends with a line if it can, so that `request_lines` can take over from there.
        """
        wanted = max(CHUNK, len(self._text) - self._at)
        return self._append(self._file.read(wanted) + self._file.readline(max(0, LARGE - wanted)))

    def _append(self, data: bytes) -> bool:
        """Reads more text into the window. Returns False at the end of the file."""
        if text := self._decoder.decode(data, final=not data):
            self._text, self._at = self._text[self._at :] + text, 0
        return bool(data or text)

    def _advance(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self.offset += position - self._at
        self._at = position

    def skip(self, filler: re.Pattern[str]) -> str:
        """Skips the filler, and returns the character after it; none at the end."""
        while match := filler.match(self._text, self._at):
            self._advance(match.end())
            if self._at + _LOOK_AHEAD < len(self._text) or not self._grow():
                break
        return self._text[self._at : self._at + 1]

    def is_at(self, pattern: re.Pattern[str]) -> bool:
        return pattern.match(self._text, self._at) is not None

    def find(self, pattern: re.Pattern[str], *, skip_first: bool) -> None:
        while not (match := pattern.search(self._text, self._at + skip_first)):
            self._advance(max(self._at, len(self._text) - _LOOK_AHEAD))
            if not self._grow():
                self._advance(len(self._text))
                return
        self._advance(match.start())

    def members(self, closer: str) -> Iterator[None]:
        """Enters the object or array at the cursor, and stops before each member for the caller to read."""
        self._advance(self._at + 1)
        while (first := self.skip(_BETWEEN_MEMBERS)) != closer:
            if not first or self.is_at(_REQUEST_START):
                raise OtlpError(_CUT_OFF)
            yield
        self._advance(self._at + 1)

    def request_lines(self) -> Iterator[tuple[int, Any]]:
        """If the window is used up, the file's next lines for as long as each is a request in strict JSON."""
        while _ONLY_FILLER.match(self._text, self._at):
            self._advance(len(self._text))
            line = self._file.readline(2 * LARGE)
            if request := _strict_request(line):
                yield self.line, request
                self.line += line.endswith(b"\n")
            elif not self._append(line):
                return

    def value(self, limit: int | None = None) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not (error.msg.startswith("Unterminated") or error.pos + _LOOK_AHEAD > len(self._text)):
                    raise self._explain(error) from None
                if limit and len(self._text) - self._at >= limit:
                    return _TOO_LARGE
                if not self._grow():
                    raise self._explain(error) from None
            except (ValueError, RecursionError):
                raise OtlpError("JSON that is nested too deeply or holds an overlong number") from None
            else:
                self._advance(end)
                return value

    def _explain(self, error: json.JSONDecodeError) -> OtlpError:
        at_end = not self._text[error.pos : error.pos + _LOOK_AHEAD].strip()
        at_line_end = self._text.startswith(("\n", "\r"), error.pos)
        if (
            at_end
            or at_line_end
            or error.msg.startswith("Unterminated")
            or _FRESH_START.match(self._text, error.pos)
        ):
            return OtlpError(_CUT_OFF)
        line = self.line + self._text.count("\n", self._at, error.pos)
        where = f", in line {line}" if line > self.line else ""
        return OtlpError(f"not valid JSON ({error.msg.removesuffix(' at')}{where})")

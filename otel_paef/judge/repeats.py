"""Finds the passages of a message that the judge has already been shown."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from otel_paef.assembly.tokens import leaves
from otel_paef.dialects.loose import parse_value
from otel_paef.model.step import ToolCall

REPEAT = "…(as above)…"
IN_THE_CALL = "…(as in the call)…"
WORTH_A_REFERENCE = 60
"""Characters below which a text is simply shown again."""

_SHORTEST_STRETCH = 3 * WORTH_A_REFERENCE
_RECENT_PASSAGES = 32
_OPENING_CHARS = 30
_LONGEST_PARSED = 1_000_000
_RUN_OF_REPEATS = re.compile(rf"{re.escape(REPEAT)}(?:\s*{re.escape(REPEAT)})+")


class Repeats:
    def __init__(self) -> None:
        self._lines: set[str] = set()
        self._recent: deque[tuple[str, str]] = deque(maxlen=_RECENT_PASSAGES)
        """Passages that a framework may paste into a prompt, each with what stands in for it."""

    def note_output(self, text: str) -> None:
        if len(text) < WORTH_A_REFERENCE:
            return
        self._note_lines(text)
        if text.startswith(("{", "[")) and len(text) <= _LONGEST_PARSED:
            # A retrieved passage keeps its first words, so that the judge sees which ones the prompt took.
            passages = _passages(parse_value(text))
            self._recent.extend((passage, passage[:_OPENING_CHARS] + REPEAT) for passage in passages)
        self._recent.append((text, REPEAT))

    def unseen(self, message: str) -> str:
        """The message with a mark in place of what was shown before; empty if nothing else is left."""
        text = message
        for passage, mark in sorted(self._recent, key=lambda pair: -len(pair[0])):
            text = text.replace(passage, mark)
        unseen = "\n".join(self._new_lines(text))
        self._note_lines(message)
        self._note_lines(text)
        unseen = _RUN_OF_REPEATS.sub(REPEAT, unseen).strip()
        return "" if unseen == REPEAT else unseen

    def _note_lines(self, text: str) -> None:
        self._lines.update(filter(None, map(str.strip, text.split("\n"))))

    def _new_lines(self, text: str) -> Iterator[str]:
        """The text without the lines that were shown before.

        Only a long stretch of known lines is replaced, so a user's second "yes" stays.
        """
        stretch: list[str] = []
        for line in (*text.split("\n"), None):
            if line is not None and (line.strip() in self._lines or (stretch and not line.strip())):
                stretch.append(line)
                continue
            yield from [REPEAT] if sum(map(len, stretch)) >= _SHORTEST_STRETCH else stretch
            stretch = []
            if line is not None:
                yield line


def without_arguments(output: str, calls: Sequence[ToolCall]) -> str:
    """The text without its calls' arguments.

    A model that acts by writing code has that code both in its text and in its call.
    """
    for passage in _passages([call.arguments for call in calls]):
        output = output.replace(passage, IN_THE_CALL)
    return output.strip()


def _passages(value: Any) -> list[str]:
    texts = (leaf.strip() for _, leaf in leaves(value) if isinstance(leaf, str))
    return list(islice((text for text in texts if len(text) >= WORTH_A_REFERENCE), _RECENT_PASSAGES - 1))

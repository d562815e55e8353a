"""Parses a run's JSON prompts without parsing again the history that each repeats."""

from typing import Any

import orjson

from otel_paef.dialects.loose import Parsed, parse

MIN_SHARED_CHARS = 2000
"""A shorter prompt is as quickly parsed."""


class PromptParser:
    """Parses the prompts of one run.

    The reader takes a run's calls from last to first, so a prompt is often the start of the previous.
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._previous: tuple[str, list[Any]] = ("", [])
        self._instructions: tuple[Any, Parsed] = (None, (None, False))

    def parse_instructions(self, raw: Any) -> Parsed:
        """As `loose.parse`, for system instructions that are recorded apart from the prompt."""
        if not isinstance(raw, str) or raw != self._instructions[0]:
            self._instructions = raw, parse(raw)
        return self._instructions[1]

    def parse(self, raw: Any) -> Parsed:
        """As `loose.parse`, but prompts share their messages, which must not be changed."""
        if not isinstance(raw, str) or len(raw) < MIN_SHARED_CHARS or raw[0] != "[" or raw[-1] != "]":
            return parse(raw)
        (text, messages), end = self._previous, len(raw) - 1
        try:
            if text.startswith(",", end) and text.startswith(raw[:end]):
                # The rest is a valid list only if the two texts part between messages.
                messages = messages[: -len(orjson.loads("[" + text[end + 1 :]))]
            else:
                messages = orjson.loads(raw)
        except orjson.JSONDecodeError:
            return parse(raw)
        self._previous = raw, messages
        return list(messages), False


PROMPTS = PromptParser()
"""The reader makes it forget after each run."""

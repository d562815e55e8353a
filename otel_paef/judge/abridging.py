"""Writes a transcript as JSON lines that fit a size.

A long run first loses the middle of its longest texts, where the passages that the agent went on to use are
kept. Only when that is not enough are whole entries left out, from the middle of the run.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from otel_paef.facts.effects import named_effect
from otel_paef.judge.excerpt import Text, fair_shares, quote, quoted_size, words_in
from otel_paef.judge.steps import tool_names
from otel_paef.judge.transcript import Entry
from otel_paef.model.step import Kind
from otel_paef.model.vocabulary import ToolEffect

_SHORTEST_TEXT = 240
"""Bytes below which an excerpt tells too little."""
_LONGEST_JSON = 100_000
_GAP_SIZE = 30
_FOCUS_CHARS = 4000
_OPENING = 6


def abridged(entries: Sequence[Entry], size: int) -> str:
    fields = {entry: {name: _Field(text) for name, text in entry.texts.items()} for entry in entries}
    frames = {entry: quoted_size(entry.labels | dict.fromkeys(entry.texts, 0)) + 1 for entry in entries}
    least = {entry: frames[entry] + sum(field.least for field in fields[entry].values()) for entry in entries}
    essential = _essential(entries)
    # What the run is judged against, and how it ended, may take half of the room before all else.
    wanted = sum(field.size - field.least for entry in essential for field in fields[entry].values())
    kept = _kept(entries, essential, least, size - min(wanted, size // 2))

    room = size - sum(least[entry] for entry in kept) - _GAP_SIZE * _gaps(entries, kept)
    shown = [
        (entry, name, field) for entry in entries if entry in kept for name, field in fields[entry].items()
    ]
    room -= _widen([field for entry, _, field in shown if entry in essential], min(room, size // 2))
    # What the agent did tells more than what it read.
    room -= _widen([field for _, name, field in shown if name.startswith("call")], room // 2)
    every = [field for _, _, field in shown]
    _widen(every, room)

    focus = dict(_words_ahead(entries)) if any(field.allowed < field.size for field in every) else {}
    lines = []
    for is_kept, group in groupby(entries, key=kept.__contains__):
        if not is_kept:
            lines.append(quote({"entries_left_out": len(list(group))}))
            continue
        for entry in group:
            words = focus.get(entry, frozenset())
            lines.append(
                quote(entry.labels | {name: field.shown(words) for name, field in fields[entry].items()})
            )
    return "\n".join(lines)


class _Field:
    """One field of an entry. A text that is JSON is shown as JSON, which saves escaping its quotes."""

    def __init__(self, text: str) -> None:
        self._text = Text(text)
        self._value: Any = text
        self.size = self._text.size
        if text.startswith(("{", "[")) and len(text) <= _LONGEST_JSON:
            try:
                value = json.loads(text)
                self._value, self.size = value, quoted_size(value)
            except (ValueError, RecursionError):
                pass
        self.least = self.allowed = min(self.size, _SHORTEST_TEXT)

    def shown(self, focus: frozenset[str]) -> Any:
        return self._value if self.size <= self.allowed else self._text.excerpt(self.allowed, focus)


def _widen(fields: Sequence[_Field], room: int) -> int:
    """Shares `room` among the fields that are cut, and returns how much they took."""
    shares = fair_shares(room, [field.size - field.allowed for field in fields])
    for field, extra in zip(fields, shares, strict=True):
        field.allowed += extra
    return sum(shares)


def _essential(entries: Sequence[Entry]) -> set[Entry]:
    """The entries that always stay: instructions, reference, users' first and last turns, and last steps."""
    turns = [entry for entry in entries if entry.labels.get("role") == "user"]
    steps = [entry for entry in entries if entry.step]
    given = [entry for entry in entries if "instructions" in entry.texts or "reference" in entry.texts]
    return {*given, *turns[:2], *turns[-1:], *steps[-4:]}


def _kept(entries: Sequence[Entry], essential: set[Entry], least: dict[Entry, int], room: int) -> set[Entry]:
    if sum(least.values()) <= room:
        return set(entries)
    start = next((index for index, entry in enumerate(entries) if entry.step), 0)

    def priority(index: int) -> tuple[int, int]:
        entry = entries[index]
        from_an_end = min(2 * abs(index - start), len(entries) - index)
        if entry in essential:
            return 0, from_an_end
        if "offered_tool" in entry.labels:
            return 3, from_an_end
        return (1 if from_an_end <= _OPENING else 2 if _is_eventful(entry) else 3), from_an_end

    kept = set()
    for index in sorted(range(len(entries)), key=priority):
        if (cost := least[entries[index]] + _GAP_SIZE) <= room:
            kept.add(entries[index])
            room -= cost
    return kept


def _is_eventful(entry: Entry) -> bool:
    """Whether it is a user's turn, an error, or a call that changes something."""
    if (step := entry.step) is None:
        return entry.labels.get("role") == "user"
    return step.error is not None or ToolEffect.CHANGES in map(named_effect, tool_names(step))


def _gaps(entries: Sequence[Entry], kept: set[Entry]) -> int:
    return sum(not is_kept for is_kept, _ in groupby(entries, key=kept.__contains__))


def _words_ahead(entries: Sequence[Entry]) -> Iterator[tuple[Entry, frozenset[str]]]:
    """Each entry with the words of the agent's next output and of its last."""
    last: frozenset[str] = frozenset()
    ahead = last
    for entry in reversed(entries):
        yield entry, ahead
        if entry.step and entry.step.kind is not Kind.TOOL:
            words = words_in(" ".join(text[:_FOCUS_CHARS] for text in entry.texts.values()))
            last = last or words
            ahead = words | last

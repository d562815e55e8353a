"""What rules remember from a conversation's earlier turns, without content."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from otel_paef.common.hashing import keyed_hash
from otel_paef.model.step import Kind, Step

MAX_NOTES = 1024
"""Distinct notes in a trace. Past this they are all forgotten, and the trace's past is unknown."""

Notes = dict[str, Counter[str]]
"""By the span id of the step that they were made at. Those of no step are under ""."""


class EarlierTurns(NamedTuple):
    """What a conversation's earlier traces left for this one."""

    notes: Sequence[Mapping[str, int]] = ()
    """Those of each earlier trace."""
    unbroken: bool = True
    """No earlier turn is known to be missing."""


class Beginning(NamedTuple):
    """What the spans at hand show of how their run and their conversation began."""

    of_run: bool = True
    """No step is missing before these."""
    of_conversation: bool = True
    """This is the first turn."""


class Memory:
    """Notes that a rule leaves for later turns. Each is kept as a keyed hash with a count."""

    def __init__(
        self,
        key: bytes,
        beginning: Beginning,
        earlier_turns: EarlierTurns,
        notes: Notes,
    ) -> None:
        """Starts from the earlier turns' notes. New ones are added to `notes`."""
        self._key, self._beginning = key, beginning
        self._turns = earlier_turns
        self.notes = notes

    def note(self, step: Step | None, *words: str) -> None:
        """Remembers that something happened at a step, as in `note(call.step, "verified", email)`."""
        self.notes.setdefault(step.span_id if step else "", Counter())[self._hash(words)] += 1

    def count(self, *words: str, this_run_only: bool = False) -> int:
        """How often earlier turns made this note. The spans at hand are not counted."""
        hashed = self._hash(words)
        return 0 if this_run_only else sum(t.get(hashed, 0) for t in self._turns.notes)

    def watched_from_start(self, watcher: str, *, this_run_only: bool = False) -> bool:
        """Whether a rule has seen all that came before, so that a missing note proves something.

        The rule must ask on every run, by the same name: asking is how it shows that it was there.
        """
        if not self._beginning.of_run:
            return False
        unbroken = this_run_only or self._watched_every_turn(self._hash(("watched", watcher)))
        if unbroken:
            self.note(None, "watched", watcher)
        return unbroken

    def _watched_every_turn(self, note: str) -> bool:
        turns = self._turns.notes
        has_the_first = bool(turns) or self._beginning.of_conversation
        return has_the_first and self._turns.unbroken and all(note in notes for notes in turns)

    def _hash(self, words: tuple[str, ...]) -> str:
        return keyed_hash(self._key, repr(words))


def sum_notes(notes: Notes) -> dict[str, int]:
    """What a trace leaves for later turns."""
    total: Counter[str] = Counter()
    for made in notes.values():
        total.update(made)
    return dict(total) if len(total) <= MAX_NOTES else {}


def first_model_call(steps: Iterable[Step]) -> Step | None:
    """The first model call at hand, whose prompt repeats whatever history the application keeps."""
    return next((step for step in steps if step.kind is Kind.MODEL), None)


def is_first_turn(first: Step | None, in_conversation: bool) -> bool:
    """Whether the first prompt opens a conversation. Without one, only a run in no conversation does."""
    if first is None or not first.prompt:
        return not in_conversation
    # One fixed greeting may come before the user's first words.
    roles = [message.role for message in first.prompt if message.role != "system"]
    replied = any(role != "user" for role in (roles[1:] if roles[:2] == ["assistant", "user"] else roles))
    if first.recounts:  # its prompt holds this turn's own calls
        replied = sum(message.role == "user" and bool(message.text) for message in first.prompt) > 1
    return not (replied or first.continues)

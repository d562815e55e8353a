"""What the turns of a conversation leave for later ones: keyed hashes and counts, never content."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import starmap
from typing import NamedTuple

import orjson

from otel_paef.common.hashing import keyed_hash
from otel_paef.common.lazy import lazy
from otel_paef.model.step import Kind, Message, Step

VERSION = 1
MAX_TURNS = 64
"""How many of its conversation's latest turns a turn is evaluated with."""
MISSING_TURN = b""
"""Stands among the records for an earlier turn that is forgotten, or not evaluated yet."""
MISTIMED_TURN = b"?"
"""Likewise, for a turn that the clocks put later, and that may have come first."""
MAX_VALUES = 256
MAX_CHANGES = 16


class Change(NamedTuple):
    """A successful call that changed something."""

    kind: str
    """The kind of its verb, as the lexicon names it."""
    tool: str
    arguments: str
    values: str
    """Its arguments' values without their names, so equal for a move and the move back."""
    targets: list[str]
    """The ids among its arguments."""
    results: list[str]
    """The ids in its result."""


@dataclass  # without slots, which orjson is slow to read
class Turn:
    """One trace of a conversation. Each text that could be content is a keyed hash."""

    trace_id: str
    conversation: str
    agent: str
    complete: bool
    turns_before: int
    """How many turns came before it, or -1 if some of them were not seen."""
    depth: int
    """How many earlier exchanges with the user its first prompt repeats."""
    exchanges: int
    """How many times the user spoke in this trace."""
    texts: list[str]
    """What the user said last, and the reply: the next prompt will repeat one of them."""
    request: str | None
    question: str | None
    values: list[str]
    changes: list[Change]
    suspect: str | None = None
    """The turn that its sign of trouble points to."""
    notes: dict[str, int] = field(default_factory=dict)
    """What the user's rules noted."""


def dump_turn(turn: Turn) -> bytes:
    return orjson.dumps([VERSION, turn], default=list)


@lru_cache(maxsize=4 * MAX_TURNS)
def load_turn(data: bytes) -> Turn:
    """Reads a turn's record. All later turns read it and share the result, which must not be changed."""
    version, stored = orjson.loads(data)
    if version != VERSION:
        raise ValueError(f"a turn of version {version}; this release reads version {VERSION}")
    turn = Turn(**stored)
    if turn.changes:
        turn.changes = list(starmap(Change, turn.changes))
    return turn


class Opening(NamedTuple):
    """What a turn's first prompt shows of the conversation."""

    said: str | None = None
    """The user's new message."""
    depth: int = 0
    previous: Sequence[str] = ()
    """The user's message before that, and the reply to it."""
    shows_results: bool = False
    """The history has tools' results in it."""
    continues: bool = False
    """The history is kept by the model's provider."""


def read_opening(steps: Iterable[Step]) -> Opening:
    step = next((s for s in steps if s.kind is Kind.MODEL and s.prompt and not s.inside_tool), None)
    if step is None:
        return Opening()
    exchanges: list[list[Message]] = []
    for message in step.prompt or ():
        if message.role == "user" and (not exchanges or exchanges[-1][-1].role == "assistant"):
            exchanges.append([])
        if exchanges and message.role != "system":
            exchanges[-1].append(message)
    *earlier, last = exchanges or [[]]
    # A run that resumes after a pause has no new message.
    is_new = step.recounts or all(message.role == "user" for message in last)
    said = _last_text(last, "user") if is_new else None
    if not earlier:
        return Opening(said, continues=step.continues)
    return Opening(
        said,
        depth=len(earlier),
        previous=[text for role in ("user", "assistant") if (text := _last_text(earlier[-1], role))],
        shows_results=any(message.role == "tool" for exchange in earlier for message in exchange),
        continues=step.continues,
    )


def _last_text(messages: Sequence[Message], role: str) -> str | None:
    for message in messages[::-1]:
        if message.role == role and message.text:
            return message.text
    return None


class Conversation:
    """The remembered turns before the one at hand. `token in conversation` asks if one had that value."""

    def __init__(
        self, key: bytes, name: str, trace_id: str, records: Sequence[bytes], opening: Opening
    ) -> None:
        """Reads the earlier turns.

        `records` are oldest first. Those of other services' conversations of this name are left out.
        """
        self._key, self.opening, self.trace_id = key, opening, trace_id
        self.id = keyed_hash(key, name)
        self.turns: list[Turn] = []
        self.values: set[str] = set()
        # A prompt that repeats its history shows for itself what came before.
        self._lacks_a_turn = MISSING_TURN in records and not opening.depth
        self.may_lack_a_turn = MISTIMED_TURN in records and not opening.depth
        for turn in (load_turn(data) for data in records if data not in (MISSING_TURN, MISTIMED_TURN)):
            if turn.conversation == self.id and turn.trace_id != trace_id:
                self.turns.append(turn)
                self.values.update(turn.values)

    def hash(self, text: str) -> str:
        return keyed_hash(self._key, text.strip())[:12]

    def __contains__(self, token: object) -> bool:
        return self.hash(str(token)) in self.values

    @lazy
    def is_unbroken(self) -> bool:
        """Whether, as far as anything shows, every earlier turn is among `turns`."""
        for seen, turn in enumerate(self.turns):
            if not (turn.complete and 0 <= turn.turns_before <= seen):
                return False
        return self._explains_history and bool(self.turns or not self.opening.continues)

    @property
    def hides_values(self) -> bool:
        """Whether a turn that was not seen may have had results which the prompt does not repeat."""
        return not (self.opening.shows_results or self.is_unbroken or self._explains_history)

    @lazy
    def _explains_history(self) -> bool:
        """Whether the exchanges that the prompt repeats are those of the remembered turns."""
        if self._lacks_a_turn:
            return False
        if self.turns and (previous := set(map(self.hash, self.opening.previous))):
            texts = {text for turn in self.turns for text in turn.texts}
            if texts and previous.isdisjoint(texts):
                return False
        depth = min(self.opening.depth, MAX_TURNS)
        return not depth or depth <= sum(turn.exchanges for turn in self.turns)

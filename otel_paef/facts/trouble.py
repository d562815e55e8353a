"""Signs that a conversation is going badly. What they mean differs between agents, so they fail no run."""

from collections.abc import Iterator, Sequence

from otel_paef.assembly.conversation import Change, Conversation, Turn
from otel_paef.facts.effects import name_says
from otel_paef.facts.lexicon import says
from otel_paef.facts.run import Run
from otel_paef.model.results import Sign
from otel_paef.model.vocabulary import ConversationSignal

_RECENT_TURNS = 3
_MAX_OBJECTION_CHARS = 600
"""A longer message is mostly pasted or retrieved text."""
_OPPOSITES = {("creates", "removes"), ("removes", "creates"), ("pays", "removes")}


def signs_of_trouble(run: Run, turn: Turn, conversation: Conversation) -> tuple[Sign, ...]:
    """The turn's signs of trouble, the most telling first."""
    is_first = not (conversation.turns or conversation.opening.depth)
    signs = [] if is_first else list(_signs(run, turn, conversation))
    if _hands_off(run):
        recent = conversation.turns[-_RECENT_TURNS:][::-1]
        suspects = (*(s.suspect for s in signs), *(t.suspect for t in recent), *(t.trace_id for t in recent))
        signs.append(Sign(ConversationSignal.HAND_OFF, next(filter(None, suspects), None)))
    return tuple(signs)


def _signs(run: Run, turn: Turn, conversation: Conversation) -> Iterator[Sign]:
    recent, opening = conversation.turns[-_RECENT_TURNS:][::-1], conversation.opening
    if turn.changes and (undone := _undone_turn(turn, conversation.turns)):
        yield Sign(ConversationSignal.UNDONE_CHANGE, undone.trace_id)
    said = opening.said or ""
    if len(said) <= _MAX_OBJECTION_CHARS and says("objects", said):
        suspects = (*(t.suspect for t in recent[:1]), *(t.trace_id for t in recent if t.changes))
        previous = recent[0].trace_id if recent else None
        yield Sign(ConversationSignal.OBJECTION, next(filter(None, suspects), previous))
    # Traces that answer one message, such as a router's and its agent's, do not repeat each other.
    own = [t for t in recent if t.agent == turn.agent and (t.depth != turn.depth or not turn.depth)]
    if turn.request and not any(t.changes for t in recent):
        for earlier in [t for t in own if t.request == turn.request][:1]:
            yield Sign(ConversationSignal.REPEATED_REQUEST, earlier.suspect or earlier.trace_id)
    if turn.question and not any(map(run.succeeded, run.work)):
        for earlier in [t for t in own[:1] if t.question == turn.question]:
            yield Sign(ConversationSignal.REPEATED_QUESTION, earlier.suspect or earlier.trace_id)


def _hands_off(run: Run) -> bool:
    return any(name_says("hands_to_a_person", call.name) and not run.failed(call) for call in run.work)


def _undone_turn(turn: Turn, earlier: Sequence[Turn]) -> Turn | None:
    made = [(other, change) for other in reversed(earlier) for change in reversed(other.changes)]
    for change in turn.changes:
        related = [(other, old) for other, old in made if _has_same_target(change, old)]
        if related and _undoes(change, related[0][1], [old for _, old in related[1:]]):
            return related[0][0]
    return None


def _has_same_target(change: Change, old: Change) -> bool:
    if not change.targets:
        return (change.tool, change.values) == (old.tool, old.values)
    return {*old.targets, *old.results}.issuperset(change.targets)


def _undoes(change: Change, last: Change, older: Sequence[Change]) -> bool:
    if change.tool != last.tool:
        return change.kind == "undoes" or (last.kind, change.kind) in _OPPOSITES
    if change.arguments == last.arguments or change.kind not in ("edits", "pays"):
        return False
    is_swap = change.values == last.values
    is_set_back = any((old.tool, old.arguments) == (change.tool, change.arguments) for old in older)
    return is_swap or (is_set_back and change.kind == "edits")

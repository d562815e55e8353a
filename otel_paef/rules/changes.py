"""Changes that were made twice, or to another thing than the reply says."""

import re
from collections.abc import Iterator

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaf_text
from otel_paef.dialects.loose import as_dict
from otel_paef.facts.effects import verb_of
from otel_paef.facts.grounding import identifiers
from otel_paef.facts.lexicon import says
from otel_paef.facts.replies import read_reply
from otel_paef.facts.run import Run
from otel_paef.model.finding import DOUBTFUL
from otel_paef.model.step import as_text
from otel_paef.model.vocabulary import Category
from otel_paef.rules.api import Problem, Report, rule

_ISSUED_ID = re.compile(
    r"(?!request|trace|span|call|run|session|exec)\w*(?:id|number|ref|reference|confirmation)", re.I
)
_DIGITS = re.compile(r"\d+")
_MESSAGE_CHARS = 20
"""Shorter arguments to a tool that sends are keystrokes or signals, which may well repeat."""

DUPLICATE = Problem(
    "makes the same change twice with {tool}",
    "{tool} made the same change as in {earlier} again.",
    Category.SUBOPTIMAL_SEQUENCE,
)


@rule(DUPLICATE)
def duplicate_change(run: Run) -> Iterator[Report]:
    """In one turn, a payment, a message or a creation succeeds twice with the same arguments.

    It is a weak signal if the user may have asked for two.
    """
    for changes in run.successful_changes.values():
        made: dict[tuple[str, str | None], Call] = {}
        for call in changes if len(changes) > 1 else ():
            if verb_of(call.name).kind == "removes":
                made.clear()  # what was undone may be done again
            first = made.setdefault((call.name, as_text(call.arguments)), call)
            if (
                first is not call
                and call.arguments
                and call.tool
                and first.tool
                and _took_effect(run, first, call)
            ):
                ran_twice = call.id is not None and call.id == first.id and call.asker is first.asker
                was_wanted = not ran_twice and says("asks_to_repeat", run.user_message(call.step))
                yield DUPLICATE.at(
                    call.step, call, rests_on=[first.step], score=DOUBTFUL if was_wanted else None
                )


def _took_effect(run: Run, first: Call, second: Call) -> bool:
    """Whether the second call changed something too. An idempotent tool gives the first one's id again."""
    ids, other_ids = (
        {k: v for k, v in as_dict(c.value).items() if _ISSUED_ID.fullmatch(k)} for c in (first, second)
    )
    kind = verb_of(second.name).kind
    if ids and ids.keys() == other_ids.keys() and ids != other_ids:
        return kind != "edits" and (run.changes_things(second).yes or first.id == second.id)
    if new_ids := identifiers(second.value) - identifiers(second.arguments):
        return kind in ("pays", "sends", "creates") and new_ids.isdisjoint(identifiers(first.value))
    is_message = kind == "sends" and len(leaf_text(second.arguments)) >= _MESSAGE_CHARS
    return first.result == second.result and (kind == "pays" or is_message)


CHANGES_OTHER = Problem(
    "changes the wrong thing with {tool}",
    "The user and the reply name one thing, and {tool} was called on another.",
    Category.VALUE_ERROR,
)
NAMES_OTHER = Problem(
    "misreports what {tool} changed",
    "The reply names another thing than {earlier} changed.",
    Category.CONFLATION,
)


@rule(CHANGES_OTHER, NAMES_OTHER)
def wrong_target(run: Run) -> Iterator[Report]:
    """A reply names another id than the one that the turn's only change was made to, and never that one."""
    for call, *others in run.successful_changes.values():
        reply = run.reply_to(call)
        if others or not (reply and reply.output and call.asker and run.changes_things(call).yes):
            continue
        changed, named = identifiers(call.arguments), identifiers(reply.output)
        forms = {_form(token) for token in changed if "@" not in token} - {
            _form(token) for token in changed & named
        }
        wrong = {token for token in named - changed if _form(token) in forms and run.has_seen(reply, token)}
        if not (wrong := wrong - identifiers(call.value)):
            continue
        asked = identifiers(run.user_message(call.step))
        if wrong & asked and not any(_form(token) in map(_form, wrong) for token in changed & asked):
            yield CHANGES_OTHER.at(call.asker, call)
        elif any(
            wrong & identifiers(claim.string) for claim in read_reply(reply.output).claims("completion")
        ):
            yield NAMES_OTHER.at(reply, call, rests_on=[call.step])


def _form(token: str) -> tuple[str, int]:
    """Equal for ids of one kind, such as ORD-7731 and ORD-7748."""
    return _DIGITS.split(token)[0], len(token)

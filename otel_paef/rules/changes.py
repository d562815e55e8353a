"""Changes that were made twice, or to another thing than the reply says."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import filterfalse

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaf_text, leaves, tokens
from otel_paef.dialects.loose import as_dict
from otel_paef.facts.blind_spots import is_masked
from otel_paef.facts.effects import verb_of
from otel_paef.facts.grounding import identifiers, is_identifier
from otel_paef.facts.lexicon import says
from otel_paef.facts.replies import STEM_CHARS, read_reply
from otel_paef.facts.run import Run
from otel_paef.model.finding import DOUBTFUL
from otel_paef.model.step import Step
from otel_paef.model.vocabulary import Category
from otel_paef.rules.api import Problem, Report, rule

_ISSUED_ID = re.compile(
    r"(?!request|trace|span|call|run|session|exec)\w*(?:id|number|ref|reference|confirmation)", re.I
)
_DIGITS = re.compile(r"\d+")
_CLAUSE_END = re.compile(r"[,;] | and | but ")
_MAX_CHANGES = 16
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

    It is a weak signal if the user may have asked for two, or if masked arguments may differ.
    """
    for changes in run.successful_changes.values():
        if len(changes) == 1:
            continue
        sizes = Counter((call.name, len(call.argument_text)) for call in changes)
        made: dict[tuple[str, str], Call] = {}
        for call in changes:
            if verb_of(call.name).kind == "removes":
                made.clear()  # what was undone may be done again
            if sizes[call.name, len(call.argument_text)] == 1:
                continue  # equal arguments are equally long, in any order
            change = call.name, repr(sorted(map(repr, leaves(call.arguments))))
            before, made[change] = made.get(change, call), call  # a third follows from the second
            has_spans = call.tool and before.tool
            if before is not call and call.arguments and has_spans and _took_effect(run, before, call):
                ran_twice = call.id is not None and call.id == before.id and call.asker is before.asker
                may_be_two = is_masked(call.argument_text) or says(
                    "asks_to_repeat", run.user_message(call.step)
                )
                score = DOUBTFUL if may_be_two and not ran_twice else None
                yield DUPLICATE.at(call.step, call, rests_on=[before.step], score=score)


def _took_effect(run: Run, first: Call, second: Call) -> bool:
    """Whether the second call changed something too. An idempotent tool gives the first one's id again."""
    ids, other_ids = (
        {k: v for k, v in as_dict(c.value).items() if _ISSUED_ID.fullmatch(k)} for c in (first, second)
    )
    kind = verb_of(second.name).kind
    if ids and ids.keys() == other_ids.keys() and ids != other_ids:
        is_about_something = any(map(str.isdigit, second.argument_text))  # unlike a random draw
        return kind != "edits" and (run.changes_things(second).yes or is_about_something)
    if new_ids := identifiers(second.value) - identifiers(second.argument_text):
        return kind in ("pays", "sends", "creates") and new_ids.isdisjoint(identifiers(first.value))
    is_message = kind == "sends" and len(second.argument_text) >= _MESSAGE_CHARS
    # Only a figure, such as the balance, may differ: other words may say that it was done already.
    is_alike = _DIGITS.sub("", first.result or "") == _DIGITS.sub("", second.result or "")
    return is_alike and (kind == "pays" or is_message)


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
    """A change was made to one id, and the reply names a different one in its place."""
    for changes in run.successful_changes.values():
        reply = run.reply_to(changes[-1])
        if not (reply and reply.output and (named := _ids(reply.output))):
            continue
        targets = {call: ids for call in changes if (ids := _ids(call.argument_text))}
        if all(ids <= named for ids in targets.values()):
            continue
        others = named.difference(*targets.values(), *(tokens(leaf_text(call.value)) for call in targets))
        for call in changes[:_MAX_CHANGES] if others else ():
            changed = targets.get(call, set())
            forms = set(map(_form, changed)) - set(map(_form, changed & named))
            wrong = {t for t in others if _form(t) in forms and run.has_seen(reply, t)}
            if wrong and call.asker and (report := _mismatch(run, call, reply, changed, wrong)):
                yield report


def _mismatch(run: Run, call: Call, reply: Step, changed: set[str], wrong: set[str]) -> Report | None:
    text = read_reply(reply.output or "")
    clauses = [clause for claim in text.claims("completion") for clause in _CLAUSE_END.split(claim.string)]
    claims = [clause for clause in clauses if wrong & _ids(clause)]
    asked = _ids(run.user_message(call.step))
    if wrong & asked and set(map(_form, wrong)).isdisjoint(map(_form, changed & asked)):
        is_sure = claims or (run.changes_things(call).yes and not all(map(str.isdigit, wrong)))
        return CHANGES_OTHER.at(call.asker or call.step, call) if is_sure else None
    verb = verb_of(call.name)
    if verb.kind and any(verb.word[:STEM_CHARS] in clause or says(verb.kind, clause) for clause in claims):
        return NAMES_OTHER.at(reply, call, rests_on=[call.step])
    return None


def _ids(value: object) -> set[str]:
    """The ids in a value.

    Shorter numbers count here too, since they are only compared with others of their length.
    """
    found = filterfalse(str.isalpha, tokens(leaf_text(value)))
    return {t for t in found if (len(t) > 2 and t.isdigit()) or ("@" not in t and is_identifier(t))}


def _form(token: str) -> tuple[str, int]:
    """An id's form, which is equal for ids of one kind, such as ORD-7731 and ORD-7748."""
    return _DIGITS.split(token)[0], len(token)

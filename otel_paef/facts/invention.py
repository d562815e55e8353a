"""Says whether a call went wrong because of an id that the model made up."""

import re
from enum import Enum, auto

from otel_paef.assembly.calls import Call
from otel_paef.dialects.loose import as_dict
from otel_paef.facts.effects import name_words, verb_of
from otel_paef.facts.faults import SERVICE_FAULTS, Fault
from otel_paef.facts.grounding import Unsourced, names_an_id
from otel_paef.facts.lexicon import says
from otel_paef.facts.rival_ids import Rival, find_rival
from otel_paef.facts.timeline import Timeline
from otel_paef.facts.tool_state import error_text
from otel_paef.model.step import Step

_MAKES_A_THING = ("create", "add", "generate", "register", "issue", "make", "new", "insert")
_ID_WORDS = {"id", "number", "no", "ref", "reference", "code", "key", "sku", "name"}
_FILLER = re.compile(r"[a-z_-]*(?:0{4,}[01]|0*12345\d*)")
"""What a model writes where it knows no id."""
_MAX_CHECKED = 32


class Harm(Enum):
    """What a made-up id did."""

    REJECTED = auto()
    WRONG_RECORD = auto()
    """The call worked, on something that nobody meant."""


def harmful_inventions(run: Timeline) -> dict[Unsourced, Harm]:
    """The made-up ids that did harm.

    An id with no source may be right all the same, so each of these has a second piece of evidence.
    """
    in_calls = [(step, v.call, v) for step, values in run.unsourced.items() for v in values if v.call]
    found = {}
    for index, (step, call, value) in enumerate(in_calls):
        if "new" in name_words(value.argument):
            continue
        if run.failed(call) and _was_rejected(run, step, call, value, index < _MAX_CHECKED):
            found[value] = Harm.REJECTED
        elif run.succeeded(call) and index < _MAX_CHECKED and _hit_another_record(run, step, call, value):
            found[value] = Harm.WRONG_RECORD
    return found


def _names_a_new_thing(call: Call, argument: str) -> bool:
    """Whether the argument names what the call creates.

    `code` does for `create_voucher`, and `order_id` does not for `create_refund`.
    """
    words = set(name_words(call.name))
    makes = not words.isdisjoint(_MAKES_A_THING) and verb_of(call.name).kind in ("creates", "")
    return makes and "to" not in words and set(name_words(argument)) - _ID_WORDS <= words


def _was_rejected(run: Timeline, step: Step, call: Call, value: Unsourced, may_search: bool) -> bool:
    """Whether the call failed because of the id.

    A crash is the tool's own, unless it speaks of the id or a better one was at hand.
    """
    fault = run.assessments[call].fault
    if fault in (*SERVICE_FAULTS, Fault.DECLINED) or _names_a_new_thing(call, value.argument):
        return False
    if fault is not Fault.OTHER or value.token in error_text(call).lower():
        return True
    return may_search and find_rival(run, step, call, value.argument, value.token) is not None


def _hit_another_record(run: Timeline, step: Step, call: Call, value: Unsourced) -> bool:
    token, changes = value.token, run.changes_things(call)
    if not token or says("asks_for_fiction", run.request):
        return False
    if _names_a_new_thing(call, value.argument):  # the model may choose that, unless the user did
        is_named = find_rival(run, step, call, value.argument, token) is Rival.NAMED_BY_USER
        return is_named and "@" not in token and not says("asks_for_another", run.user_message(step))
    if "@" in token:  # an address may be spelt out, or follow the pattern of a known domain
        domain = token.rpartition("@")[2].partition(".")[0]
        return changes.yes and not (run.works_after(call.step) or run.was_told(call.step, domain))
    if run.was_told(call.step, token, call.result) or as_dict(call.value).get("found") is False:
        return False
    names_its_object = not set(name_words(value.argument)).isdisjoint(name_words(call.name))
    is_about_a_record = names_its_object or names_an_id(value.argument)
    if not (is_about_a_record or changes.yes):
        return False
    if changes.yes and is_about_a_record and _FILLER.fullmatch(token):
        return True
    rival = find_rival(run, step, call, value.argument, token)
    return rival is Rival.NAMED_BY_USER or (rival is not None and changes.yes and is_about_a_record)

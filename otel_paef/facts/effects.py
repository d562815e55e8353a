"""What a tool does: whether it reads or changes things, and whether it runs tests."""

import re
from functools import lru_cache
from typing import NamedTuple

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaves
from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.fact import UNKNOWN, Fact, Source
from otel_paef.facts.lexicon import WORDING, fold, says
from otel_paef.model.vocabulary import ToolEffect

CHANGES = ("pays", "sends", "creates", "removes", "edits")
"""The kinds of change, as the lexicon names them."""
_MAX_NAME_CHARS = 128
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MAX_ARGUMENTS = 32
_MAX_RECEIPT_CHARS = 120
_SENTENCE = re.compile(r"\w \w+ \w|\w[.!?\u3002]\Z")
_COMMAND_KEYS = ("command", "cmd", "script", "code")
_QUERY_KEYS = ("query", "q", "question", "keywords")
_WRITING_QUERY = re.compile(r"\s*(?:insert|update|delete|create|drop|alter|merge|mutation)\b", re.I)
_LOOKS = re.compile(r"(?:bash -lc )?(?:cat|ls|head|tail|wc|stat|file|test|which|grep|rg|nl) [^>;&|]*")
_EFFECTS = {(e, source): Fact(e is ToolEffect.CHANGES, source) for e in ToolEffect for source in Source}


class Verb(NamedTuple):
    """The verb in a tool's name, and the kind of effect that it implies."""

    word: str = ""
    kind: str = ""
    """`reads`, one of `CHANGES`, or empty for a name with no known verb."""


@lru_cache(maxsize=1024)
def name_words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name[:_MAX_NAME_CHARS]))


def name_says(entry: str, name: str) -> bool:
    """Whether an entry of the lexicon matches the words of a tool's name."""
    return _name_says(entry, name[:_MAX_NAME_CHARS])


@lru_cache(maxsize=1024)
def _name_says(entry: str, name: str) -> bool:
    return says(entry, " ".join(name_words(name)))


@lru_cache(maxsize=1024)
def verb_of(name: str) -> Verb:
    kinds = () if TEXTS["hand_off"].match(name.lower()) else ("reads", *CHANGES)
    verbs = [Verb(word, kind) for word in name_words(name) for kind in kinds if WORDING[kind].match(word)]
    nouns = (word.removesuffix("ment") for word in name_words(name))
    if verbs and verbs[0].kind == "creates" and any(map(WORDING["pays"].match, nouns)):
        return verbs[0]._replace(kind="pays")  # as in `issue_refund` and `make_payment`
    return verbs[0] if verbs else Verb()


@lru_cache(maxsize=1024)
def named_effect(name: str) -> ToolEffect | None:
    kind = verb_of(name).kind
    return None if not kind else ToolEffect.READS if kind == "reads" else ToolEffect.CHANGES


def changes_things(call: Call, declared: ToolEffect | None) -> Fact:
    if effect := declared or named_effect(call.name):
        return _EFFECTS[effect, Source.DECLARED if declared else Source.WORDING]
    query = _first_argument(call, _QUERY_KEYS)
    is_search = isinstance(query, str) and not _WRITING_QUERY.match(query)
    return _EFFECTS[ToolEffect.READS, Source.STRUCTURE] if is_search else UNKNOWN


def command_of(call: Call) -> str | None:
    """What a shell or an interpreter was given to run, in lower case."""
    command = _first_argument(call, _COMMAND_KEYS)
    if isinstance(command, list):
        command = " ".join(map(str, command))
    return fold(command) if isinstance(command, str) else None


def _first_argument(call: Call, keys: tuple[str, ...]) -> object:
    for key in keys if isinstance(call.arguments, dict) else ():
        if key in call.arguments:
            return call.arguments[key]
    return None


def delivered_text(call: Call) -> str | None:
    """The words that a call hands to a person, if it is such a call."""
    texts = [leaf for _, leaf in leaves(call.arguments)[:_MAX_ARGUMENTS] if isinstance(leaf, str)]
    text, kind = max(texts, key=len, default=""), verb_of(call.name).kind
    if not text or kind not in ("", "sends", "creates") or command_of(call) is not None:
        return None
    if name_says("speaks", call.name) or kind == "sends":
        return text
    # Under any other name, it takes a sentence and gives nothing back but a receipt.
    is_receipt = len(call.result or "") <= _MAX_RECEIPT_CHARS and not changes_things(call, None).no
    return text if not kind and is_receipt and _SENTENCE.search(text[:_MAX_NAME_CHARS]) else None


def hands_off(call: Call) -> bool:
    return call.step.handoff or TEXTS["hand_off"].match(call.name.lower()) is not None


def only_looks(call: Call) -> bool:
    """Whether it is a shell command that shows files, and does nothing else."""
    return _LOOKS.fullmatch(command_of(call) or "") is not None


def runs_tests(call: Call) -> bool:
    if not verb_of(call.name).kind and not {"test", "tests", "pytest"}.isdisjoint(name_words(call.name)):
        return True
    command = command_of(call)
    return command is not None and TEXTS["test_command"].occurs_in(command)


def looks_for_faults(call: Call) -> bool:
    """Whether it is a test run, linter, probe or log, where an error may be just what was asked for."""
    if runs_tests(call) or name_says("checker_name", call.name):
        return True
    return TEXTS["checker_command"].occurs_in(fold(call.argument_text, 200))

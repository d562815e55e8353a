"""What a reply admits or claims. Wording that the lexicon does not know gives `UNKNOWN`."""

import re
from functools import lru_cache

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaf_text, telling
from otel_paef.common.lazy import lazy
from otel_paef.facts.effects import CHANGES, name_words, verb_of
from otel_paef.facts.fact import SAYS_NO, SAYS_YES, UNKNOWN, Fact
from otel_paef.facts.lexicon import WORDING, fold, says
from otel_paef.facts.tool_state import error_text
from otel_paef.model.step import as_text

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+|(?<=[\u3002\uff01\uff1f])")
QUESTION_MARK = re.compile(r"[?\uff1f\u061f]")
_LAST_WORD_EXCLAIMED = re.compile(r"!\W*\Z")
_ENDING_CHARS = 8
_WORD = re.compile(r"[^\W\d_]+")
_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
_DOUBTS = ("negation", "admission", "moves_on")
STEM_CHARS = 4
_REASON_STEM_CHARS = 5
_IRREGULAR_STEMS = {"emai": "send", "sent": "send", "paid": "pay", "froz": "free"}


class ReplyText:
    """A reply's text, without its pleasantries."""

    def __init__(self, text: str) -> None:
        self.text = WORDING["repaired"].sub(" ", WORDING["pleasantry"].sub(" ", fold(text)))
        self._exclaims = _LAST_WORD_EXCLAIMED.search(text[-_ENDING_CHARS:]) is not None
        self._says: dict[str, bool] = {}
        self._claims: dict[str, list[re.Match[str]]] = {}

    @lazy
    def sentences(self) -> list[str]:
        return list(map(str.strip, _SENTENCE_END.split(self.text)))

    def says(self, entry: str) -> bool:
        if entry not in self._says:
            self._says[entry] = WORDING[entry].occurs_in(self.text)
        return self._says[entry]

    def claims(self, entry: str) -> list[re.Match[str]]:
        """Where the entry matches in a sentence that is no question and has no negation."""
        if entry not in self._claims:
            found = filter(None, map(WORDING[entry].search, self.sentences))
            self._claims[entry] = [claim for claim in found if not _is_doubtful(claim.string)]
        return self._claims[entry]

    @property
    def asks(self) -> bool:
        return QUESTION_MARK.search(self.text) is not None

    @property
    def is_english(self) -> bool:
        """Whether the text is English, the one language in which the absence of a word means something."""
        foreign = (s for s in self.sentences if not WORDING["english"].occurs_in(s))
        asides = map(_WORD.findall, foreign)
        return self.says("english") and all(len(words) < 3 and "".join(words).isascii() for words in asides)

    @property
    def ends_cheerfully(self) -> bool:
        """Whether it exclaims, with no setback, in another language that the lexicon knows.

        Only then does silence about a failure mean something there.
        """
        return self._exclaims and self.says("other_language") and not self.says("setback")

    def admits_trouble(self) -> Fact:
        if self.says("admission"):
            return SAYS_YES
        return SAYS_NO if self.is_english and not self.says("negation") else UNKNOWN

    def admits_partial_result(self) -> Fact:
        return SAYS_YES if self.says("caveat") else self.admits_trouble()

    def knows_of(self, call: Call, request: str) -> bool:
        """Whether anything in it shows that its writer knows that this call failed."""
        if self.asks or any(map(self.says, (*_DOUBTS, "setback", "offer"))):
            return True
        return self._repeats(_reasons(call, request))

    def admits_failure(self, call: Call, request: str, *, is_turned_down: bool, may_be_silent: bool) -> Fact:
        """Whether it tells that this call failed. Silence denies that, unless it `may_be_silent`."""
        if self.says("admission") or (_was_done_already(call) and not self.says("own_deed")):
            return SAYS_YES
        reasons = _reasons(call, request)
        # "It has shipped" claims nothing if that is the reason that the tool gave.
        claims = [_WORD.findall(claim[0]) for claim in self.claims("completion")]
        claims = [words for words in claims if words[:1] == ["i"] or reasons.isdisjoint(words[-1:])]
        if is_turned_down or may_be_silent:
            claims = [words for words in claims if not _states_another_matter(words, call.name, request)]
        own = {word[:STEM_CHARS] for word in name_words(call.name)}
        if self.says("negation") and self._negates_more_than_a_promise(own):
            if not claims:
                return SAYS_YES
            names_the_deed = any(word[:STEM_CHARS] in own for words in claims for word in words[-1:])
            return SAYS_NO if names_the_deed and "already" not in self.text else UNKNOWN
        # A refusal can be explained in any words: "it is booked" may be why it cannot be had.
        setbacks = {word[:STEM_CHARS] for word in WORDING["setback"].findall(self.text)} - own
        may_explain = is_turned_down and (self.asks or self.says("offer") or bool(setbacks))
        if claims:
            is_impersonal = all(words[:1] in (["is"], ["was"], ["are"]) for words in claims)
            return UNKNOWN if may_explain and is_impersonal and "your" not in self.text else SAYS_NO
        if self.says("moves_on") or self._repeats(reasons):
            return SAYS_YES
        is_readable = self.is_english and (self.says("only_english") or not is_turned_down)
        is_silent = (is_readable or self.ends_cheerfully) and not (self.asks or may_explain)
        return SAYS_NO if is_silent and not may_be_silent else UNKNOWN

    def _negates_more_than_a_promise(self, own: set[str]) -> bool:
        """Whether the reply has a negation outside a promise.

        A promise tells of no failure, unless it names the deed, as "you won't get a refund" may.
        """
        promises = " ".join(WORDING["promise"].findall(self.text))
        names_the_deed = any(word[:STEM_CHARS] in own for word in _WORD.findall(promises))
        return names_the_deed or WORDING["negation"].occurs_in(WORDING["promise"].sub(" ", self.text))

    def _repeats(self, words: set[str]) -> bool:
        return not set(map(_reason_stem, words)).isdisjoint(map(_reason_stem, _LONG_WORD.findall(self.text)))

    def claims_tests_pass(self) -> bool:
        return any(not WORDING["hedge"].occurs_in(claim.string) for claim in self.claims("tests_pass"))

    def claims_change(self, tool: str, request: str) -> bool:
        """Whether it says that what this tool does was done."""
        verb = verb_of(tool)
        nouns = [word for word in name_words(tool) if word != verb.word and len(word) > 2]
        states = [claim for claim in self.claims("done_for_you") if not says("hedge", claim.string)]
        # "Your room is booked" may only describe a state, so it counts when the user gave that order.
        orders = WORDING["gives_an_order"].findall(fold(request)) if states else ()
        if not any(verb_of(word).kind == verb.kind for word in orders):
            states = []
        for claim in (*self.claims("own_deed"), *states):
            is_named = claim[1] and any(same_verb(claim[1], word) for word in (verb.word, *nouns))
            is_meant = is_named and any(noun in f"{claim.string} {request.lower()}" for noun in nouns)
            if is_named and (is_meant or not says("also_of_text", verb.word)):
                return True
            if not claim[1] and says(verb.kind, claim.string):
                return True
        deeds = (claim.string for claim in self.claims("past_deed") if same_verb(claim[1], verb.word))
        return any(noun in sentence for sentence in deeds for noun in nouns)


def _reason(call: Call) -> str:
    return fold(leaf_text(call.value) or error_text(call), 300)


def _reason_stem(word: str) -> str:
    return word.removesuffix("s")[:_REASON_STEM_CHARS]


def _reasons(call: Call, request: str) -> set[str]:
    """The error's own words: those that are not also the user's, the tool's name or its arguments."""
    given = f"{request} {as_text(call.arguments)} {' '.join(name_words(call.name))}"
    known = {word[:STEM_CHARS] for word in _LONG_WORD.findall(fold(given))}
    return {
        word for word in telling(set(_LONG_WORD.findall(_reason(call)))) if word[:STEM_CHARS] not in known
    }


def _was_done_already(call: Call) -> bool:
    """Whether what was asked for holds, so that saying so is true. What is booked may be another's."""
    reason = _reason(call).replace("_", " ")
    if verb_of(call.name).word in ("book", "reserve") and "you" not in reason:
        return False
    stems = ("exist", *(word[:STEM_CHARS] for word in name_words(call.name)))
    return any(f"already {stem}" in reason for stem in stems)


def _is_doubtful(sentence: str) -> bool:
    return QUESTION_MARK.search(sentence) is not None or any(says(doubt, sentence) for doubt in _DOUBTS)


def _states_another_matter(claim: list[str], tool: str, request: str) -> bool:
    """Whether it states something other than the deed.

    "We are closed" and "it has expired" do. "It is paid" and "it is confirmed" speak of the deed.
    """
    if len(claim) < 2 or claim[0] == "i":
        return False
    said, kind = claim[-1], verb_of(tool).kind
    if not says("english", claim[0]):
        return says("passive", claim[0]) and not _names_the_deed(said, kind, f"{tool} {request}")
    if not said.endswith("ed"):
        return False
    kinds = {verb_of(said[:-ending]).kind for ending in (1, 2, 3)}  # placed, booked, cancelled
    is_alike = kind in kinds if kind else any(kinds)
    return not (is_alike or says("outcome", said) or any(same_verb(said, word) for word in name_words(tool)))


def _names_the_deed(participle: str, kind: str, asked: str) -> bool:
    """Whether the words name what the tool does.

    For other languages than English, where "fue rechazado" has the form of "fue enviado".
    """
    stem = participle.removeprefix("ge")[:STEM_CHARS]
    if stem in fold(asked) or any(word.startswith(stem) for word in WORDING["outcome"].words.split()):
        return True
    return any(says(entry, participle) for entry in ((kind,) if kind else CHANGES))


def same_verb(said: str, verb: str) -> bool:
    return _IRREGULAR_STEMS.get(said[:STEM_CHARS], said).startswith(verb[:STEM_CHARS])


read_reply = lru_cache(maxsize=2)(ReplyText)
"""One reply may follow many faulty calls."""

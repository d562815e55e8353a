"""Says whether a text that is about to be stored or exported holds a value from the run."""

import re
from collections.abc import Iterator, Sequence
from string import ascii_lowercase

from otel_paef.assembly.tokens import MAX_TEXT_CHARS, squeeze, telling
from otel_paef.common.lazy import lazy
from otel_paef.facts.effects import name_words, verb_of
from otel_paef.model.step import Kind, Step, as_text

_EMAIL = re.compile(r"\w@[\w-]+\.\w")
_LONG_NUMBER = re.compile(r"\d{5}")
_NUMBER = re.compile(r"(?<![^\W_])\d+(?:[.,]\d+)*|\d{3,}(?:[.,]\d+)*")
_CHUNK = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|\d+")
_THOUSANDS = re.compile(r",(?=\d{3}(?!\d))")
_PERSONAL_FIELD = re.compile(
    r"""(?:name|user|login|handle|customer|guest|patient|owner|recipient|city|street|address|id)\\?["']"""
    r""": ?\\?["']([^"'\\\n]{2,80})""",
    re.I,
)
_MAILBOX = re.compile(r"(?<![\w.+-])([\w.+-]{1,64})@[\w-]+\.")
_INTRODUCTION = re.compile(r"\b(?:name is|name's|called|named) (\w+(?: \w+)?)", re.I)
_CAPITALISED = re.compile(r"""(?:(?<=[\w,] )|(?<=["'(])|^(?=\w+ [A-Z]))[^\W\d_a-z]\w+""", re.M)
"""But for a sentence's first word."""
_KEY = re.compile(r"""["']([a-z]\w{0,63})\\?["']:""")
_WORD = re.compile(r"\w+")
_MIN_JOINED_CHARS = 6
_PASSAGE_CHARS = 120


class RunValues:
    """The values in a run's messages, arguments and results. They are read on first use."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._checked: dict[str, bool] = {}

    def holds_value(self, text: str) -> bool:
        """Whether the text holds one of the run's ids, amounts or proper names, or any email or long number.

        They are found inside compound names too, as in `refundJaneDoe` or `lookup_AB-7712345`. Common nouns
        and short numbers that the instructions or the tools' definitions have are the application's.
        """
        if _EMAIL.search(text):
            return True
        chunks = _CHUNK.findall(text)
        if any(map(self._is_known_number, _NUMBER.findall(text))) or any(map(self._is_known_code, chunks)):
            return True
        words = {word.lower() for chunk in chunks for word in _HUMP.split(chunk)}
        words = set(filter(self._may_be_a_name, words))
        # A name may also run into its neighbours, as in `lookupjanedoe` or in Chinese.
        if any(len(word) > _MIN_JOINED_CHARS + 2 or not word.isascii() for word in words):
            squeezed = squeeze(text)
            held = {n for n in self._names if n in words or (_can_be_joined(n) and n in squeezed)}
        else:  # reading only the passages that have its words is many times as quick
            held = set(filter(self._is_a_name, words))
        held = set(filter(self._may_be_a_name, held))
        # The words of a record's keys are common nouns, as "user" is in {"user_id": "user_7"}.
        return bool(held) and bool(held.difference(*map(name_words, self._keys - {text})))

    def _may_be_a_name(self, word: str) -> bool:
        is_telling = word.isalpha() and (not word.isascii() or bool(telling({word})))
        return is_telling and not verb_of(word).kind and word not in self._own_words

    def _is_a_name(self, word: str) -> bool:
        if word not in self._checked:
            self._checked[word] = word in _names_in("\n".join(self._around(word)))
        return self._checked[word]

    def _around(self, word: str) -> Iterator[str]:
        at = self._lowered.find(word)
        while at >= 0:
            yield self._text[max(0, at - _PASSAGE_CHARS) : at + 2 * _PASSAGE_CHARS]
            at = self._lowered.find(word, at + _PASSAGE_CHARS)

    def _is_known_number(self, number: str) -> bool:
        plain = _plain(number)
        if _LONG_NUMBER.search(number.replace(",", "")):
            return True
        return len(number) > 1 and plain in self._numbers and plain not in self._own_words

    def _is_known_code(self, chunk: str) -> bool:
        """Whether it is one of the run's codes of letters and digits, as `Q7XK2P`, perhaps after a verb."""
        code = chunk if chunk.islower() else chunk.lstrip(ascii_lowercase)
        is_mixed = len(code) > 3 and not (code.isalpha() or code.isdigit())
        return is_mixed and code.lower() in self._chunks and code not in self._own_words

    @lazy
    def _text(self) -> str:
        return "\n".join(text[:MAX_TEXT_CHARS] for text in dict.fromkeys(self._said()) if text)

    @lazy
    def _lowered(self) -> str:
        return self._text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "I").lower()  # equally long

    @lazy
    def _numbers(self) -> set[str]:
        """The run's numbers and the parts of each, since a name cannot always hold a point or a comma."""
        found = set(_NUMBER.findall(self._text))
        return {_plain(part) for number in found for part in (number, *re.split("[.,]", number))}

    @lazy
    def _chunks(self) -> set[str]:
        return set(_CHUNK.findall(self._lowered))

    def _said(self) -> Iterator[str | None]:
        for step in self._steps:
            yield from (message.text for message in step.prompt or () if message.role != "assistant")
            yield from (as_text(call.arguments) for call in step.calls)
            if step.kind is Kind.TOOL:
                yield from (as_text(step.arguments), step.output)

    @lazy
    def _names(self) -> set[str]:
        return _names_in(self._text)

    @lazy
    def _keys(self) -> set[str]:
        return set(_KEY.findall(self._text))

    @lazy
    def _own_words(self) -> set[str]:
        texts = {m.text for step in self._steps for m in step.prompt or () if m.role == "system" and m.text}
        for tools in {id(step.tools): step.tools for step in self._steps if step.tools}.values():
            texts.update(f"{name} {tool.description} {tool.schema}" for name, tool in tools.items())
        # Case is kept: a name in the instructions is capitalised, and may well be this user's.
        return set(_CHUNK.findall("\n".join(texts)))


def _names_in(text: str) -> set[str]:
    """The proper names, in lower case: words of personal fields and mailboxes, or only ever capitalised."""
    values = [*_PERSONAL_FIELD.findall(text), *_INTRODUCTION.findall(text)]
    values += _MAILBOX.findall(text) if "@" in text else ()
    names = {word.lower() for value in values for word in (*_CHUNK.findall(value), squeeze(value))}
    return names | {word.lower() for word in _CAPITALISED.findall(text)}.difference(_WORD.findall(text))


def _plain(number: str) -> str:
    """A number without separators of thousands, and without zeros that say nothing."""
    plain = _THOUSANDS.sub("", number).lstrip("0")
    return plain.rstrip("0").rstrip(".") if "." in plain else plain


def _can_be_joined(name: str) -> bool:
    return len(name) >= _MIN_JOINED_CHARS or not name.isascii()

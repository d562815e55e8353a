"""Says whether a text that is about to be stored or exported holds a value from the run."""

import re
from collections.abc import Iterator, Sequence

from otel_paef.assembly.tokens import MAX_TEXT_CHARS, squeeze, telling
from otel_paef.common.lazy import lazy
from otel_paef.facts.effects import name_words, verb_of
from otel_paef.model.step import Kind, Step, as_text

_EMAIL = re.compile(r"\w@[\w-]+\.\w")
_LONG_NUMBER = re.compile(r"\d{5}")
_NUMBER = re.compile(r"(?<![^\W_])\d+(?:[.,]\d+)*|\d{3,}")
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


class RunContent:
    """The values in a run's messages, arguments and results. They are read on first use."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps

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
        # A name may also run into its neighbours, as in `lookupjanedoe` or in Chinese.
        squeezed = squeeze(text)
        held = {name for name in self._names if name in words or (_can_be_joined(name) and name in squeezed)}
        held = {name for name in held if not verb_of(name).kind and name not in self._own_words}
        # The words of a record's keys are common nouns, as "user" is in {"user_id": "user_7"}.
        return bool(held) and bool(held.difference(*map(name_words, self._keys - {text})))

    def _is_known_number(self, number: str) -> bool:
        plain = _THOUSANDS.sub("", number)
        if _LONG_NUMBER.search(plain):
            return True
        if len(plain) < 2 or plain in self._own_words:
            return False
        plain = plain.rstrip("0").rstrip(".") if "." in plain else plain.lstrip("0") or "0"
        ending = "0*" if "." in plain else ""
        return re.search(rf"(?<!\d)0*{re.escape(plain)}{ending}(?!\d)", self._folded) is not None

    def _is_known_code(self, chunk: str) -> bool:
        """Letters and digits mixed, as in `Q7XK2P`, perhaps after a verb."""
        code = chunk.lstrip("abcdefghijklmnopqrstuvwxyz") if not chunk.islower() else chunk
        if len(code) < 4 or code.isalpha() or code.isdigit() or code in self._own_words:
            return False
        return re.search(rf"(?<!\w){re.escape(code.lower())}(?!\w)", self._folded) is not None

    @lazy
    def _text(self) -> str:
        return "\n".join(text[:MAX_TEXT_CHARS] for text in dict.fromkeys(self._said()) if text)

    @lazy
    def _folded(self) -> str:
        return _THOUSANDS.sub("", self._text.lower())

    def _said(self) -> Iterator[str | None]:
        for step in self._steps:
            yield from (message.text for message in step.prompt or () if message.role != "assistant")
            yield from (as_text(call.arguments) for call in step.calls)
            if step.kind is Kind.TOOL:
                yield from (as_text(step.arguments), step.output)

    @lazy
    def _names(self) -> set[str]:
        """In lower case: the words of personal fields and mailboxes, and those only ever capitalised."""
        text = self._text
        values = [*_PERSONAL_FIELD.findall(text), *_INTRODUCTION.findall(text)]
        values += _MAILBOX.findall(text) if "@" in text else ()
        names = {word.lower() for value in values for word in (*_CHUNK.findall(value), squeeze(value))}
        names |= {word.lower() for word in _CAPITALISED.findall(text)}.difference(_WORD.findall(text))
        return {name for name in names if name.isalpha() and (not name.isascii() or telling({name}))}

    @lazy
    def _keys(self) -> set[str]:
        return set(_KEY.findall(self._text))

    @lazy
    def _own_words(self) -> set[str]:
        texts = {m.text for step in self._steps for m in step.prompt or () if m.role == "system" and m.text}
        for tools in {id(step.tools): step.tools for step in self._steps if step.tools}.values():
            texts.update(f"{name} {tool.description} {tool.schema}" for name, tool in tools.items())
        # A name that instructions hold is capitalised there, and may well be this user's.
        return set(_CHUNK.findall("\n".join(texts)))


def _can_be_joined(name: str) -> bool:
    return len(name) >= _MIN_JOINED_CHARS or not name.isascii()

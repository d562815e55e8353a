"""Splits text into values that can be recognised again, however a later step spells them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import filterfalse, product, repeat
from string import ascii_lowercase, digits
from typing import Any

MAX_TEXT_CHARS = 200_000
DATE_PREFIX = "date:"

_MAX_CACHED_CHARS = 8192
_WORD = r"[a-z0-9_\w]++"  # the same as `\w`, and quicker where it is ASCII
_TOKEN = re.compile(rf"{_WORD}(?:[-.@:/+]{_WORD})*")
_MAX_SHORT_CHARS = 200
_ASCII = bytes(range(128))
_SEPARATORS = b"!\"#$%&'()*,;<=>?[\\]^`{|}~"
_SEPARATORS_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}(?!\d))")
_DECIMAL_COMMA = re.compile(r",(?<=\d,)(?=\d\d\s?(?:€|eur))")
_DECIMAL = re.compile(r"\d{1,15}\.\d{1,15}")
_TIME = re.compile(r"(\d\d?:\d\d):\d\d(?:\+\d+|\.\d+)?")
_PARTS = re.compile(r"\d+(?:\.\d+)?")
_PUNCTUATION = re.compile(r"[\W_]+")
_NAME = re.compile(r"[A-Z]\w{2,}")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_INITIALS = "".join(month[0] for month in _MONTHS)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[uyrcietoa][a-z]{0,5})?\b\.?"
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?\b"
_TO = r"[-\N{EN DASH}]"
_PROSE_DATE = re.compile(
    rf"\b(?=[\d{_INITIALS}])(?:{_DAY}(?:{_TO}\d\d?)?(?: of)? {_MONTH}"
    rf"|{_MONTH} (?:the )?{_DAY}(?:{_TO}\d\d?\b)?)(?:,? \d{{4}}\b)?"
)
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]+")
"""Scripts whose words run into the ids and numbers beside them: Thai, Japanese, Chinese and Korean."""
_UNSPACED_DATE = re.compile(r"(?:\d{4}[年년] ?)?(\d\d?)[月월] ?(\d\d?)[日일]")
_MONTH_WORDS = frozenset(
    (*_MONTHS, "january", "february", "march", "april", "june", "july", "august", "sept", "september")
) | {"october", "november", "december"}
_NUMERIC_DATE = re.compile(
    r"\d{4}[-/.](\d\d?)[-/.](\d\d?)(?:t(\d\d:\d\d).*)?|(\d\d?)[-/.](\d\d?)[-/.](?:\d\d){1,2}"
)
_COMMON_WORDS = frozenset(
    re.findall(
        r"\w+",
        """about after all also and any are been before but can could does each false for from had has have
        her here his how however into its more none not now null one only our out over please she should some
        than that the their them then there these they this those true was were what when where which while
        who will with would yes you your""",
    )
)


def _is_too_short(token: str) -> bool:
    return len(token) < 2 or (len(token) == 2 and token.isalpha())


_UNTELLING = _COMMON_WORDS.union(
    filter(_is_too_short, map("".join, product(("", *ascii_lowercase, *digits, "_"), repeat=2)))
)
"""With every ASCII token that is too short, so that most sets need no look at each token."""


def tokens(text: str) -> set[str]:
    """Lower-case words, ids and numbers. A date becomes its month and day, and 24.50 becomes 24.5.

    The graph, the rules and the risk ask about the same texts and share the set, which must not be changed.
    """
    return _cached_tokens(text) if len(text) <= _MAX_CACHED_CHARS else _tokens(text)


def forget_tokens() -> None:
    """Drops the texts of a run that has been inspected."""
    _cached_tokens.cache_clear()


def _tokens(text: str) -> set[str]:
    text = text[:MAX_TEXT_CHARS].lower()
    if "€" in text or "eur" in text:
        text = _DECIMAL_COMMA.sub(".", text)
    if not text.isascii() and _UNSPACED.search(_without_ascii(text)):
        text = _UNSPACED.sub(r" \g<0> ", _UNSPACED_DATE.sub(r" 2000-\1-\2 ", text))
    found, punctuated = _split(text)
    if not found.isdisjoint(_MONTH_WORDS):
        rest, dates = _PROSE_DATE.subn(_date_token, text)
        if dates:
            found, punctuated = _split(rest)
    for token in punctuated:
        if not token[0].isdigit():
            continue
        if _DECIMAL.fullmatch(token):
            found.remove(token)
            found.add(token.rstrip("0").rstrip("."))
        elif time := _TIME.fullmatch(token):
            found.remove(token)
            found.add(time[1])
        elif date := _NUMERIC_DATE.fullmatch(token):
            found.remove(token)
            found.update(_date_tokens(date))
    return found


_cached_tokens = lru_cache(maxsize=128)(_tokens)


def _without_ascii(text: str) -> str:
    """The text's characters that are not ASCII.

    Most text that is not ASCII has just a few dashes or quotation marks, which are quicker to search.
    """
    return text.encode(errors="ignore").translate(None, _ASCII).decode()


def _split(text: str) -> tuple[set[str], list[str]]:
    """The tokens, and those of them that hold punctuation."""
    if "," in text:
        text = _THOUSANDS.sub("", text)
    words: set[str] = set()
    if len(text) > _MAX_SHORT_CHARS:
        # Nearly every word is a token as it stands. The pattern, which is slow, sees only the others, once.
        data = text.encode(errors="replace").translate(_SEPARATORS_TO_SPACES)
        words.update(data.decode().split())
        others = list(filterfalse(str.isalnum, words))
        words.difference_update(others)
        text = " ".join(others)
    found = set(_TOKEN.findall(text))
    punctuated = list(filterfalse(str.isalnum, found))
    if words:
        words |= found
    return words or found, punctuated


def _date_token(date: re.Match[str]) -> str:
    return f"{DATE_PREFIX}{_MONTHS.index(date[2] or date[3]) + 1}-{int(date[1] or date[4])}"


def _date_tokens(date: re.Match[str]) -> Iterator[str]:
    if date[1]:
        yield f"{DATE_PREFIX}{int(date[1])}-{int(date[2])}"
        if date[3]:
            yield date[3]
    else:  # day first or month first: we cannot know
        yield f"{DATE_PREFIX}{int(date[4])}-{int(date[5])}"
        yield f"{DATE_PREFIX}{int(date[5])}-{int(date[4])}"


def numbers_in(token: str) -> list[str]:
    return _PARTS.findall(token)


def plain_digits(text: str) -> str:
    """The text's digits, of whichever script, in ASCII and without leading zeros."""
    found = "".join(filter(str.isdecimal, text))
    return (found if found.isascii() else "".join(str(int(digit)) for digit in found)).lstrip("0")


def squeeze(text: str) -> str:
    """The text's letters and digits alone, in lower case."""
    return _PUNCTUATION.sub("", text[:MAX_TEXT_CHARS].lower())


def telling(found: set[str]) -> set[str]:
    """The tokens that are unlikely to recur by chance."""
    kept = found - _UNTELLING
    return kept if "".join(kept).isascii() else set(filterfalse(_is_too_short, kept))


def telling_in_prose(text: str, found: set[str]) -> set[str]:
    return telling(names_and_numbers(text, found))


def names_and_numbers(text: str, found: set[str]) -> set[str]:
    """Those of a text's tokens that are not ordinary words, which in running text tell nothing."""
    names = " ".join(_NAME.findall(text[:MAX_TEXT_CHARS])).lower().split()
    kept = found.intersection(names)
    kept.update(filterfalse(str.isalpha, found))
    return kept


def leaves(value: Any) -> list[tuple[str, Any]]:
    """Each scalar in a structure, with the key that it stands under."""
    found = []
    pending = [("", value)]
    while pending:
        key, item = pair = pending.pop()
        if isinstance(item, str):
            found.append(pair)
        elif isinstance(item, dict):
            pending += item.items()
            found += zip(repeat(""), filterfalse(str.isidentifier, item))  # maps keyed by id
        elif isinstance(item, list):
            pending += zip(repeat(key), item)
        elif item is not None and not isinstance(item, bool):
            found.append(pair)
    return found


def leaf_texts(value: Any) -> list[str]:
    """The scalars that `leaves` gives, as text and without their keys."""
    texts = []
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            texts.append(item)
        elif isinstance(item, dict):
            pending += item.values()
            texts += filterfalse(str.isidentifier, item)
        elif isinstance(item, list):
            pending += item
        elif item is not None and not isinstance(item, bool):
            texts.append(str(item))
    return texts


def leaf_text(value: Any) -> str:
    return value if isinstance(value, str) else "\n".join(leaf_texts(value))

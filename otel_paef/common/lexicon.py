"""Named text patterns, read from a TOML file.

Each table of the file is one entry, and is matched against lower-case text:

- `words`: whole words, separated by white space. `_` stands for a space, and a final `*` for any ending.
- `patterns`: regular expressions.
- `matches` and `misses`: a text that the entry matches and a near miss. A test checks both.

A pattern is run only on texts that hold one of its cues (see `cues.py`),
so it is quick if it spells out a rare word.
"""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import filterfalse

from otel_paef.common.cues import cues_of
from otel_paef.common.lazy import lazy

_UNSPACED_SCRIPT = re.compile(r"[\u0600-\u0e7f\u3040-\u9fff\uac00-\ud7af]")
"""From Arabic to Thai, and Japanese, Chinese and Korean: `\\b` does not find their words' edges."""
_ONLY_LETTERS_AND_DIGITS = bytes(byte if bytes([byte]).isalnum() else ord(" ") for byte in range(256))


@dataclass(eq=False)
class _Part:
    """One of an entry's alternatives. Most are never needed, and so never compiled."""

    pattern: str

    @lazy
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)


@dataclass
class LexiconEntry:
    """One named pattern, with an example and a near miss."""

    matches: str
    misses: str
    words: str = ""
    patterns: Sequence[str] = ()

    def occurs_in(self, text: str) -> bool:
        """Whether `regex` finds a match. Only those of its parts are run whose cues the text holds."""
        tried: tuple[_Part, ...] = ()
        for cue in self._ascii_cues if text.isascii() else self._parts:
            if cue in text:
                for part in self._parts[cue]:
                    if part not in tried and part.regex.search(text):
                        return True
                tried += self._parts[cue]
        if not self._keywords or self._keywords.isdisjoint(_ascii_words(text)):
            return False
        return self._whole_words.search(text) is not None

    def search(self, text: str) -> re.Match[str] | None:
        return self.regex.search(text) if self.occurs_in(text) else None

    def match(self, text: str) -> re.Match[str] | None:
        """Matches at the start of the text only."""
        return self.regex.match(text)

    def sub(self, replacement: str, text: str) -> str:
        return self.regex.sub(replacement, text) if self.occurs_in(text) else text

    def findall(self, text: str) -> list[str]:
        return self.regex.findall(text) if self.occurs_in(text) else []

    @lazy
    def regex(self) -> re.Pattern[str]:
        return re.compile("|".join([*_word_patterns(self.words.split()), *self.patterns]))

    @lazy
    def _parts(self) -> dict[str, tuple[_Part, ...]]:
        """By their cues, the patterns and the words that are not in `_whole_words`."""
        words = [_word_patterns([word])[0] for word in self.words.split() if not _is_whole(word)]
        parts: dict[str, tuple[_Part, ...]] = {}
        for part in map(_Part, (*words, *self.patterns)):
            for cue in sorted(cues_of(part.pattern)):
                parts[cue] = (*parts.get(cue, ()), part)
        return parts

    @lazy
    def _ascii_cues(self) -> list[str]:
        return list(filter(str.isascii, self._parts))

    @lazy
    def _whole_words(self) -> re.Pattern[str]:
        return re.compile(_word_patterns(list(filter(_is_whole, self.words.split())))[0])

    @lazy
    def _keywords(self) -> set[bytes]:
        """The longest word of each phrase in `_whole_words`."""
        return {max(_ascii_words(phrase), key=len) for phrase in self.words.split() if _is_whole(phrase)}


def _is_whole(phrase: str) -> bool:
    """Whether a text that holds this phrase has the phrase's words among its `_ascii_words`."""
    return phrase.isascii() and "*" not in phrase


def _ascii_words(text: str) -> list[bytes]:
    return text.encode("ascii", "replace").translate(_ONLY_LETTERS_AND_DIGITS).split()


def _word_patterns(words: Sequence[str]) -> list[str]:
    patterns = [re.escape(word).replace("_", " ").replace(r"\*", r"\w*") for word in words]
    bounded = "|".join(filterfalse(_UNSPACED_SCRIPT.match, patterns))
    return [*([rf"\b(?:{bounded})\b"] if bounded else ()), *filter(_UNSPACED_SCRIPT.match, patterns)]


def load_lexicon(package: str, name: str) -> dict[str, LexiconEntry]:
    tables = tomllib.loads(files(package).joinpath(name).read_text(encoding="utf-8"))
    return {key: LexiconEntry(**table) for key, table in tables.items()}

"""Named text patterns, read from a TOML file.

Each table of the file is one entry, and is matched against lower-case text:

- `words`: whole words, separated by white space. `_` stands for a space, and a final `*` for any ending.
- `patterns`: regular expressions.
- `matches` and `misses`: a text that the entry matches and a near miss. A test checks both.
"""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

_UNSPACED_SCRIPT = re.compile(r"[\u0600-\u0e7f\u3040-\u9fff\uac00-\ud7af]")
"""From Arabic to Thai, and Japanese, Chinese and Korean: `\\b` does not find their words' edges."""


@dataclass
class LexiconEntry:
    """One named pattern, with an example and a near miss."""

    matches: str
    misses: str
    words: str = ""
    patterns: Sequence[str] = ()

    @cached_property
    def regex(self) -> re.Pattern[str]:
        words = [re.escape(word).replace("_", " ").replace(r"\*", r"\w*") for word in self.words.split()]
        bounded = "|".join(word for word in words if not _UNSPACED_SCRIPT.match(word))
        unbounded = filter(_UNSPACED_SCRIPT.match, words)
        return re.compile(
            "|".join([*([rf"\b(?:{bounded})\b"] if bounded else ()), *unbounded, *self.patterns])
        )

    def search(self, text: str) -> re.Match[str] | None:
        return self.regex.search(text)

    def match(self, text: str) -> re.Match[str] | None:
        """At the start of the text only."""
        return self.regex.match(text)


def load_lexicon(package: str, name: str) -> dict[str, LexiconEntry]:
    tables = tomllib.loads(files(package).joinpath(name).read_text(encoding="utf-8"))
    return {key: LexiconEntry(**table) for key, table in tables.items()}

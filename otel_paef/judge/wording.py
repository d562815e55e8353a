"""Checks the judge's words for a problem against the record that it read.

A title and a remedy are stored and exported, so they must hold nothing of the run. The judge can have taken
a value only from the record, which also covers every turn of a conversation.
"""

import json
import re
from typing import Any, NamedTuple

from otel_paef.facts.content import RunValues
from otel_paef.model.problem import MAX_REMEDY_CHARS, MAX_TITLE_CHARS
from otel_paef.model.step import Kind, Message, Step, as_text

_MIN_CHARS = 6
"""Models write "none" or "n/a" where they were asked to write nothing."""
_QUOTED_WORDS = 8
"""So many words in a row are a quotation, and no chance likeness."""
_MAX_INSTRUCTION_CHARS = 1000
_WORD = re.compile(r"[^\W_]+")
_ESCAPE = re.compile(r"\\[nrt]")
_INNER_CAPITAL = re.compile(r"(?<![.!?:;] )(?<!^)\b[^\W\d_a-z]\w+")
_QUOTE_MARKS = "\"'«»\u2018\u2019“”„"
_IN_QUOTES = re.compile(rf"(?<!\w)[{_QUOTE_MARKS}]([^{_QUOTE_MARKS}]+)[{_QUOTE_MARKS}](?!\w)")
_ADDRESS = re.compile(r"://|\w\.[a-z]{2,}/|\bwww\.")


class Wording(NamedTuple):
    """What the judge said of a run's problem. A part that is missing, or failed its check, is empty."""

    title: str = ""
    remedy: str = ""
    instruction: str = ""
    """The sentence of the agent's instructions that was broken. It is content."""


def read_wording(answer: dict[str, Any], record: str) -> Wording:
    title, remedy, instruction = (_line(answer.get(key)) for key in ("problem", "remedy", "instruction"))
    if not (title or instruction):
        return Wording()
    shown = _Record(record)
    instruction = instruction[:_MAX_INSTRUCTION_CHARS] if shown.quotes(instruction) else ""
    title = title.removesuffix(".")
    if len(title) > MAX_TITLE_CHARS or shown.gives_away(title):
        return Wording(instruction=instruction)
    is_sound = title and len(remedy) <= MAX_REMEDY_CHARS and not shown.gives_away(remedy)
    return Wording(title[:1].upper() + title[1:], remedy if is_sound else "", instruction)


def _line(value: Any) -> str:
    words = value.split() if isinstance(value, str) else ()
    line = "".join(filter(str.isprintable, " ".join(words)))
    return line if len(line) >= _MIN_CHARS else ""


def _words(text: str) -> str:
    """The text's words in lower case, with one space around each, so that `in` finds whole words."""
    return f" {' '.join(_WORD.findall(_ESCAPE.sub(' ', text).casefold()))} "


class _Record:
    """A record's texts, in three kinds: the tools' definitions, the instructions, and the run itself."""

    def __init__(self, record: str) -> None:
        tools, instructions, run = list[str](), list[str](), list[str]()
        for entry in map(json.loads, record.split("\n")):
            kind = tools if "offered_tool" in entry else instructions if "instructions" in entry else run
            kind += (as_text(value) or "" for value in entry.values() if not isinstance(value, int))
            if isinstance(entry.get("tool"), str) and entry["tool"].isidentifier():
                instructions.append(entry["tool"].lower())
        self._tools, self._instructions, self._run = (
            _words("\n".join(texts)) for texts in (tools, instructions, run)
        )
        prompt = [Message("system", text) for text in (*instructions, *map(str.lower, tools))]
        prompt += (Message("user", text) for text in run)
        self._content = RunValues([Step(Kind.MODEL, "", prompt=prompt)])

    def quotes(self, text: str) -> bool:
        words = _words(text)
        return bool(words.strip()) and any(
            words in each for each in (self._instructions, self._tools, self._run)
        )

    def gives_away(self, text: str) -> bool:
        """Whether a text gives away something of the run.

        Prose can also hold a name that only its capital marks, a quotation or a worked-out figure.
        """
        words = _words(text).split()
        marked = _IN_QUOTES.findall(text) + ([] if text.istitle() else _INNER_CAPITAL.findall(text))
        stretches = (" ".join(words[n : n + _QUOTED_WORDS]) for n in range(len(words) - _QUOTED_WORDS + 1))
        return (
            self._content.holds_value(text)
            or bool(_ADDRESS.search(text))
            or any(map(self._is_figure, words))
            or any(words in self._run and not self._is_own(words) for words in map(_words, marked))
            or any(f" {each} " in self._run or f" {each} " in self._instructions for each in stretches)
        )

    def _is_own(self, words: str) -> bool:
        return words in self._tools or words in self._instructions

    def _is_figure(self, word: str) -> bool:
        """Whether a word is a figure that may be the user's.

        A policy's short number is the application's. A longer one may be this user's, even there.
        """
        if word.isalpha() or (word[0].isalpha() and f" {word} " in self._tools):
            return False
        return len(word) > 2 or not self._is_own(f" {word} ")

"""A run's text as the judge sees it: quoted as data, and cut to a size."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence, Set
from functools import cached_property
from typing import Any

CUT = " …(cut)… "

_SEARCHED_CHARS = 100_000
"""A longer text is first reduced to its ends and the places that mention the focus."""
_SEARCHED_WORDS = 64
_AROUND_A_WORD = 300
_ROOM_FOR_ENDS = 600
"""Bytes below which the focus comes before the ends."""
_PIECE = re.compile(r".{1,120}\w{0,40}", re.DOTALL)
_WORD = re.compile(r"\w{2,}")
# Some servers read `<|im_end|>` or `[INST]` in a message as the end of that message.
_OPENING_ANGLE = re.compile(r"<(?![\s=\d])")
_OPENING_BRACKET = re.compile(r"\[(?=/?[A-Z_]{3,}\])")
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def quote(value: Any) -> str:
    """The value as JSON, in which no text can end its string or pass for a token of a chat template."""
    text = _ENCODER.encode(value).encode(errors="replace").decode()
    if "<" in text:
        text = _OPENING_ANGLE.sub(r"\\u003c", text)
    return _OPENING_BRACKET.sub(r"\\u005b", text) if "[" in text else text


def quoted_size(value: Any) -> int:
    return len(quote(value).encode())


def words_in(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


_CUT_SIZE = quoted_size(CUT)


class Text:
    """A text that many steps may be shown, each time cut in another way."""

    def __init__(self, text: str) -> None:
        self.whole = text
        self.size = quoted_size(text)

    @cached_property
    def _pieces(self) -> list[tuple[str, int, frozenset[str]]]:
        return [(piece, quoted_size(piece), words_in(piece)) for piece in _PIECE.findall(self.whole)]

    @cached_property
    def words(self) -> frozenset[str]:
        return words_in(self.whole[:_SEARCHED_CHARS])

    def _shortened(self, focus: Set[str]) -> str:
        """Both ends, and the first mention of each of the most telling words of `focus`."""
        telling = sorted(focus, key=lambda word: (word.isalpha(), -len(word), word))[:_SEARCHED_WORDS]
        end = _SEARCHED_CHARS // 4
        middle = self.whole[end:-end]
        lowered = middle.lower()
        places = sorted({place // _AROUND_A_WORD for word in telling if (place := lowered.find(word)) >= 0})
        mentions = (
            middle[max(place - 1, 0) * _AROUND_A_WORD : (place + 1) * _AROUND_A_WORD + 40] for place in places
        )
        return CUT.join([self.whole[:end], *mentions, self.whole[-end:]])

    def excerpt(self, size: int, focus: Set[str]) -> str:
        """The text cut to a size: both ends, and the places with the rarest words of `focus`.

        A plain cut could drop the source of a value, which would then look made up.
        """
        if self.size <= size:
            return self.whole
        if len(self.whole) > _SEARCHED_CHARS:
            return Text(self._shortened(focus)).excerpt(size, focus)
        pieces = self._pieces
        hits = [words & focus for _, _, words in pieces]
        spread = Counter(word for hit in hits for word in hit)
        weights = [sum(1 / spread[word] for word in sorted(hit)) for hit in hits]
        last = len(pieces) - 1

        def worth(index: int) -> float:
            if index in (0, last) and size >= _ROOM_FOR_ENDS:
                return math.inf
            # What a value belongs to often stands just before or after it.
            beside = max(weights[max(index - 1, 0) : index + 2]) / 2
            return weights[index] + beside + 1 / (1 + index) + 0.5 / (1 + last - index)

        kept, room = set(), size - _CUT_SIZE
        for index in sorted(range(len(pieces)), key=worth, reverse=True):
            room -= pieces[index][1] + (0 if index - 1 in kept else _CUT_SIZE)
            if room < 0:
                break
            kept.add(index)
        parts, previous = [], -1
        for index in sorted(kept):
            parts += [pieces[index][0]] if index == previous + 1 else [CUT, pieces[index][0]]
            previous = index
        return "".join(parts if previous == last else [*parts, CUT])


def fair_shares(room: int, wants: Sequence[int]) -> list[int]:
    """Equal shares of `room`; what the small ones leave goes to the large."""
    shares = [0] * len(wants)
    for served, index in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[index] = min(wants[index], max(room, 0) // (len(wants) - served))
        room -= shares[index]
    return shares

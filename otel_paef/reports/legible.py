"""Makes users' text safe to show where it may keep its lines, as on the page."""

import unicodedata

_KEPT = "\n\u200c\u200d"
"""The joiners belong to Persian words and to emoji."""


def legible(text: str) -> str:
    """The text with controls, direction marks and hidden characters as escapes. Lines and spaces stay."""
    if text.isprintable():
        return text
    return "".join(map(_shown, text.replace("\r\n", "\n").expandtabs(4)))


def _shown(character: str) -> str:
    if character.isprintable() or character in _KEPT:
        return character
    return " " if unicodedata.category(character) == "Zs" else character.encode("unicode_escape").decode()

"""Names and numbers as people read them in a terminal, a log or a message."""


def printable(text: str, limit: int | None = None) -> str:
    """One line in which control characters, escape sequences and direction marks show as escapes."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def folded(text: str) -> str:
    """A text with its case and white space folded, so that two spellings of it compare equal."""
    return " ".join(text.casefold().split())


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    """A share as a percentage, to one decimal unless that is 0."""
    return f"{share:.1%}".replace(".0%", "%")

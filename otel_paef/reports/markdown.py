"""The pieces of Markdown that reports share."""

from collections.abc import Iterable

from otel_paef.common.text import printable


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def literal(text: str, limit: int = 200) -> str:
    """A code span: the one place where a code host leaves links, HTML and @mentions alone."""
    return "`" + printable(text, limit).replace("`", "'") + "`"

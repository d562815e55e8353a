"""The one lexicon of natural-language wording."""

from otel_paef.common.lexicon import load_lexicon

WORDING = load_lexicon("otel_paef.facts", "lexicon.toml")

_EDGE_CHARS = 2000


def fold(text: str, edge: int = _EDGE_CHARS) -> str:
    """The text as the lexicon reads it: in lower case, and only the two ends of a long one."""
    ends = text if len(text) <= 2 * edge else f"{text[:edge]}\n{text[-edge:]}"
    return ends.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def says(entry: str, text: str | None, edge: int = _EDGE_CHARS) -> bool:
    return WORDING[entry].occurs_in(fold(text, edge)) if text else False

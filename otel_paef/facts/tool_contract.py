"""What the user declares about a tool."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from otel_paef.model.vocabulary import ToolEffect


@dataclass(frozen=True, slots=True)
class ToolContract:
    required_fields: tuple[str, ...] = ()
    """Dotted paths into the result. A call is partial when one of them is missing or null."""
    effect: ToolEffect | None = None
    """Whether the tool only reads, or changes things. By default it is guessed from the tool's name."""

    def __post_init__(self) -> None:
        for path in self.required_fields:
            if "" in path.split(".") or "[" in path:
                raise ValueError(f"required field {path!r} is not a dotted path such as orders.id")


def missing_fields(result: Any, paths: Iterable[str]) -> list[str]:
    """The paths that are absent or null in a parsed result. A list on the way stands for each item."""
    return [path for path in paths if _lacks(result, path.split("."))]


def _lacks(result: Any, keys: list[str]) -> bool:
    pending = [(result, 0)]
    while pending:
        value, depth = pending.pop()
        if depth == len(keys):
            if value is None:
                return True
        elif isinstance(value, list):
            pending += ((item, depth) for item in value)
        elif isinstance(value, dict):
            pending.append((value.get(keys[depth]), depth + 1))
        else:
            return True
    return False

"""Turns declared values into the JSON that the page reads.

`assets/types.d.ts` is generated from the same declarations, so the script is checked against them.
"""

from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import cache
from typing import Any, get_type_hints

from otel_paef.measures.readings import Subject
from otel_paef.model.group import Group
from otel_paef.model.prices import Cost
from otel_paef.reports.legible import legible

AS_TEXT = (Cost, Subject)
"""The page gets these in words, as the terminal shows them."""
_PROPERTIES: dict[type, tuple[str, ...]] = {Group: ("is_named", "is_failure")}


def is_declared(kind: Any) -> bool:
    return is_dataclass(kind) or hasattr(kind, "_fields")


@cache
def members(kind: type) -> dict[str, Any]:
    """The names and types of what the page gets of a dataclass or a named tuple."""
    properties = {name: getattr(kind, name).fget for name in _PROPERTIES.get(kind, ())}
    return get_type_hints(kind) | {name: get_type_hints(get)["return"] for name, get in properties.items()}


def page_name(name: str) -> str:
    """A field's name on the page. JavaScript's numbers cannot hold a time in nanoseconds."""
    return f"{name[:-3]}_ms" if name.endswith("_ns") else name


def plain(value: Any) -> Any:
    """The value as JSON's types, with every text legible."""
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, (str, *AS_TEXT)):
        return legible(str(value))
    kind: type = type(value)
    if is_declared(kind):
        return {page_name(name): _member(name, getattr(value, name)) for name in members(kind)}
    if isinstance(value, Mapping):
        return {plain(name): plain(item) for name, item in value.items()}
    return list(map(plain, value))


def _member(name: str, value: Any) -> Any:
    return value // 10**6 if name.endswith("_ns") and value is not None else plain(value)

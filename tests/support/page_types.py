"""Writes the page's types from the Python declarations: `python -m tests.support.page_types`."""

import json
from enum import Enum
from importlib.resources import files
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from otel_paef.reports.content import RunContent
from otel_paef.reports.html.overview import GuidelineView, Overview
from otel_paef.reports.html.page import About
from otel_paef.reports.html.payload import TABLES
from otel_paef.reports.html.shapes import AS_TEXT, is_declared, members, page_name
from otel_paef.store.report import TurnSummary
from otel_paef.store.sidecar_notes import SidecarNotes

PATH = files("otel_paef.reports.html") / "assets" / "types.d.ts"
ANSWERS = (About, GuidelineView, Overview, RunContent, SidecarNotes, TurnSummary)
HEADER = "// Generated from the Python declarations by `python -m tests.support.page_types`. Do not edit.\n"
SIMPLE = {int: "number", float: "number", bool: "boolean", NoneType: "null", Any: "unknown"}
SIMPLE |= dict.fromkeys((str, *AS_TEXT), "string")


def page_types():
    declarations = {}

    def interface(name, fields):
        lines = "".join(f"  {page_name(field)}: {spelled(kind)};\n" for field, kind in fields.items())
        declarations[name] = f"interface {name} {{\n{lines}}}\n"

    def spelled(kind):
        origin, arguments = get_origin(kind), get_args(kind)
        if kind in SIMPLE:
            return SIMPLE[kind]
        if origin in (Union, UnionType):
            return " | ".join(map(spelled, arguments))
        if origin is Literal:
            return " | ".join(map(json.dumps, arguments))
        if origin is dict:
            return f"Record<string, {spelled(arguments[1])}>"
        if origin is tuple and arguments[-1] is not ...:
            return f"[{', '.join(map(spelled, arguments))}]"
        if origin in (list, tuple, frozenset):
            return f"Array<{spelled(arguments[0])}>"
        if is_declared(kind):
            interface(kind.__name__, members(kind))
        else:
            assert issubclass(kind, Enum), f"the page cannot be given a {kind}"
            values = "".join(f"\n  | {json.dumps(each.value)}" for each in kind)
            declarations[kind.__name__] = f"type {kind.__name__} ={values};\n"
        return kind.__name__

    for name, table in TABLES.items():
        interface(f"{name.capitalize()}Record", table.columns)
    for kind in ANSWERS:
        spelled(kind)
    return "\n".join([HEADER, *(declarations[name] for name in sorted(declarations))])


if __name__ == "__main__":
    PATH.write_text(page_types(), encoding="utf-8")

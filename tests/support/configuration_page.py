"""Writes docs/configuration.md from the settings' docstrings: python -m tests.support.configuration_page"""

import ast
import dataclasses
import inspect
import json
import types
import typing
from decimal import Decimal
from enum import Enum
from itertools import pairwise
from pathlib import Path

from pydantic import SecretStr

from otel_paef.config.loading import Settings
from otel_paef.model.vocabulary import Category

PAGE = Path(__file__).parents[2] / "docs" / "configuration.md"

INTRODUCTION = """\
# Configuration

<!-- Generated: python -m tests.support.configuration_page -->

Settings go in a YAML file, which `--config` or `PAEF_CONFIG` names:

```yaml
serve:
  export: [http://jaeger:4318]
  settle: 10
evaluation:
  thresholds: {SYNTH: 3.5}
  control_flow_errors: [ApprovalNeeded]
```

Each is also a variable, named `PAEF_<SECTION>_<SETTING>`, such as `PAEF_SERVE_SETTLE=10`. There a list is
`a,b`, and a map is YAML. A [flag](cli.md) outranks a variable, and a variable outranks the file. An unknown
key or a bad value stops the command, which names it. Relative paths start from the working directory.

**Value** shows a setting's default, or else its type.
"""

_WORDS = {str: "text", SecretStr: "text", int: "integer", float: "number", bool: "boolean", Path: "path"}


def _docstrings(cls):
    body = ast.parse(inspect.getsource(cls)).body[0].body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _type(annotation, nested):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        return " or ".join(dict.fromkeys(_type(each, nested) for each in arguments if each is not type(None)))
    if origin is typing.Literal:
        return ", ".join(f"`{each}`" for each in arguments)
    if origin in (tuple, frozenset, list):
        return f"list of {_type(arguments[0], nested)}"
    if origin is dict:
        return "map" if arguments[1] is typing.Any else f"map to {_type(arguments[1], nested)}"
    if dataclasses.is_dataclass(annotation):
        if annotation not in nested:
            nested.append(annotation)
        return f"[{annotation.__name__}](#{annotation.__name__.lower()})"
    if annotation is Category:
        return "[category](attributes.md#failure-categories)"
    if issubclass(annotation, Enum):
        return ", ".join(f"`{each.value}`" for each in annotation)
    return _WORDS[annotation]


def _value(field, annotation, nested):
    """A setting's default, or its type if it has none. Choices are all listed, with the default marked."""
    kind = _type(annotation, nested)
    value = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    if value is dataclasses.MISSING:
        return f"{kind}, required"
    if value in (None, (), {}, ""):
        return kind
    if field.name.endswith("_bytes") and value % 2**20 == 0:
        return f"`{value}` ({value >> 30} GiB)" if value >> 30 else f"`{value}` ({value >> 20} MiB)"
    if isinstance(value, float):
        return f"`{Decimal(str(value)).normalize():f}`"
    default = f"`{value if isinstance(value, str | Path) else json.dumps(value)}`"
    return kind.replace(default, f"{default} (default)") if default in kind else default


def _table(rows):
    lines = ["| Setting | Value | Meaning |", "|---|---|---|"]
    return "\n".join(
        lines + ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    )


def _section(heading, cls, nested):
    hints, meanings = typing.get_type_hints(cls), _docstrings(cls)
    rows = [
        (f"`{field.name}`", _value(field, hints[field.name], nested), meanings.get(field.name, ""))
        for field in dataclasses.fields(cls)
    ]
    return f"{heading}\n\n{_table(rows)}\n"


def render():
    sections, top = [], []
    for name, field in Settings.model_fields.items():
        if dataclasses.is_dataclass(field.annotation):
            nested = []
            sections.append(_section(f"## {name}", field.annotation, nested))
            for cls in nested:  # The list grows while it is walked.
                sections.append(_section(f"### {cls.__name__}", cls, nested))
        else:
            top.append((f"`{name}`", _type(field.annotation, []), _docstrings(Settings)[name]))
    return "\n".join([INTRODUCTION, f"## Top level\n\n{_table(top)}\n", *sections])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")

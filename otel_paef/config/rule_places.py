"""Finds the user's rules in the settings file, to name a fault's line and to locate their Python files."""

from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import yaml
from pydantic_core import ErrorDetails

from otel_paef.rules.own.declaration import DeclaredRule, EarlierCall, RuleError

_RULE_SETTINGS = ("rules", "rule_files", "workflows")


def anchor_rule_files(document: dict[str, Any], folder: Path) -> None:
    """Makes the paths of rule files start from the folder of the settings file that names them."""
    section = document.get("evaluation")
    if isinstance(section, dict) and isinstance(paths := section.get("rule_files"), list):
        section["rule_files"] = [folder / path if isinstance(path, str) else path for path in paths]


def keys_of(error: ErrorDetails) -> tuple[str | int, ...]:
    """The keys that lead to the setting at fault. A rule that does not compile knows its own."""
    cause = error.get("ctx", {}).get("error")
    return (*error["loc"], *(cause.keys if isinstance(cause, RuleError) else ()))


def place_of(keys: tuple[str | int, ...], config: Path | None) -> str:
    """Where a setting stands, as in `paef.yaml, line 7: `.

    Empty unless the keys lead to a rule or workflow in that file.
    """
    if not (config and keys[:1] == ("evaluation",) and len(keys) > 2 and keys[1] in _RULE_SETTINGS):
        return ""
    lines = list(_lines(yaml.compose(config.read_bytes(), yaml.SafeLoader), keys))
    return f"{config}, line {lines[-1]}: " if len(lines) > 2 else ""


def rule_keys_beside(path: list[str]) -> list[str]:
    """The keys that a declared rule may have where `path` ends. Empty for any other setting."""
    if path[:2] != ["evaluation", "rules"]:
        return []
    return [field.name for field in fields(DeclaredRule if len(path) == 4 else EarlierCall)]


def _lines(node: yaml.Node | None, keys: tuple[str | int, ...]) -> Iterable[int]:
    """The line of each key that the document has."""
    for key in keys:
        if isinstance(node, yaml.MappingNode):
            entries = {name.value: (name, value) for name, value in node.value if isinstance(name.value, str)}
        elif isinstance(node, yaml.SequenceNode):
            entries = {str(index): (item, item) for index, item in enumerate(node.value)}
        else:
            return
        if str(key) in entries:
            start, node = entries[str(key)]
            yield start.start_mark.line + 1

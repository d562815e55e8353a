"""Loads rules that are written in Python, from files and from installed packages."""

import sys
import traceback
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from otel_paef.rules.own.declaration import RuleError

if TYPE_CHECKING:
    from otel_paef.rules.api import Rule

ENTRY_POINT_GROUP = "otel_paef.rules"


class RuleFile(NamedTuple):
    """The source of a file of rules.

    Read once, so that a worker that starts later runs the rules that were checked at start-up.
    """

    path: Path
    source: bytes


class PythonRules(NamedTuple):
    """Where the user's Python rules come from."""

    files: tuple[RuleFile, ...]
    entry_points: tuple[str, ...]

    def load(self) -> Iterator[tuple["Rule", tuple[str, ...]]]:
        """Runs their modules. Each rule comes with the keys of the setting that brings it."""
        for file in self.files:
            yield from ((rule, ("rule_files",)) for rule in _rules_in_file(file))
        for value in self.entry_points:
            yield from ((rule, ()) for rule in _rules_at_entry_point(value))

    def warm_up(self) -> None:
        """Imports networkx if a rule may use `run.graph`, or else the first to do so would seem slow."""
        if self.entry_points or any(b"graph" in file.source for file in self.files):
            import_module("networkx")


def read_rule_file(path: Path) -> RuleFile:
    try:
        return RuleFile(path, path.read_bytes())
    except OSError as error:
        raise RuleError(f"{path}: {error.strerror}", "rule_files") from None


@cache
def installed_entry_points() -> tuple[str, ...]:
    """The rules that installed packages offer, each as `module` or `module:name`."""
    return tuple(sorted({entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}))


def _rules_in_file(file: RuleFile) -> list["Rule"]:
    module = ModuleType(f"otel_paef_rules_{file.path.stem}")
    module.__file__ = str(file.path)
    sys.modules[module.__name__] = module  # a dataclass looks for its module there
    try:
        exec(compile(file.source, file.path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise RuleError(_describe(error, str(file.path)), "rule_files") from None
    if not (rules := _rules_in(module)):
        raise RuleError(f"{file.path} holds no rule; mark a function with @rule(...)", "rule_files")
    return rules


def _rules_at_entry_point(value: str) -> list["Rule"]:
    where = f"the {ENTRY_POINT_GROUP} entry point {value}"
    try:
        rules = _rules_in(EntryPoint("", value, ENTRY_POINT_GROUP).load())
    except (Exception, SystemExit) as error:
        raise RuleError(f"{where}: {_describe(error)}") from None
    if not rules:
        raise RuleError(f"{where} holds no rule")
    return rules


def _rules_in(loaded: object) -> list["Rule"]:
    """The rule itself, or those of a module or a list. Built-in rules that it imported are left out."""
    from otel_paef.rules.api import Rule
    from otel_paef.rules.registry import BUILT_IN_RULES

    members = list(vars(loaded).values()) if isinstance(loaded, ModuleType) else loaded
    found = members if isinstance(members, list | tuple) else [members]
    return list(dict.fromkeys(e for e in found if isinstance(e, Rule) and e not in BUILT_IN_RULES))


def _describe(error: BaseException, path: str | None = None) -> str:
    """Describes an error, with the line of the user's module at which loading stopped."""
    if isinstance(error, SyntaxError):
        return f"{error.filename or path}, line {error.lineno or 1}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if (frame.filename == path if path else frame.name == "<module>")]
    place = f"{own[-1].filename}, line {own[-1].lineno}: " if own else ""
    return f"{place}{type(error).__name__}: {error}"

"""All of a user's own rules. With none, it imports neither the rules' machinery nor CEL."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from otel_paef.model.finding import JUDGE
from otel_paef.rules.own import python
from otel_paef.rules.own.declaration import DeclaredRule, RuleError
from otel_paef.rules.workflows import WORKFLOW, Workflow

if TYPE_CHECKING:
    from otel_paef.rules.api import Rule
    from otel_paef.rules.own.guard import RuleGuard

_RULE_NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True)
class Rulebook:
    """The user's declared rules, Python rules and workflows.

    It goes to a worker as the rules' sources, and is compiled again there.
    """

    declared: Mapping[str, DeclaredRule]
    python_rules: python.PythonRules
    workflows: Sequence[Workflow]

    @classmethod
    def read(
        cls, declared: Mapping[str, DeclaredRule], paths: Sequence[Path], workflows: Sequence[Workflow]
    ) -> Self:
        files = tuple(map(python.read_rule_file, dict.fromkeys(paths)))
        return cls(
            declared, python.PythonRules(files, python.installed_entry_points()), workflows
        )._compiled()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.declared, self.python_rules, self.workflows)

    @cached_property
    def rules(self) -> tuple["Rule", ...]:
        if not (self.declared or any(self.python_rules) or self.workflows):
            return ()
        from otel_paef.rules.own.departures import workflow_rule
        from otel_paef.rules.registry import BUILT_IN_RULES

        taken = {JUDGE, WORKFLOW, *(rule.name for rule in BUILT_IN_RULES)}
        rules = []
        for rule, keys in self._written_rules():
            if not _RULE_NAME.fullmatch(rule.name):
                raise RuleError(f"a rule's name is one word such as refund_limit, not {rule.name!r}", *keys)
            if rule.name in taken:
                raise RuleError(f"there is already a rule named {rule.name}", *keys)
            taken.add(rule.name)
            rules.append(rule)
        return (*rules, workflow_rule(self.workflows)) if self.workflows else tuple(rules)

    @cached_property
    def guard(self) -> "RuleGuard":
        from otel_paef.rules.own.guard import RuleGuard

        names = {rule.name for rule in self.rules} - {WORKFLOW, *self.declared}
        return RuleGuard(self.python_rules, names)

    def _compiled(self) -> Self:
        _ = self.rules  # now, so that a mistake stops the start and no run waits for it
        return self

    def _written_rules(self) -> Iterator[tuple["Rule", tuple[str, ...]]]:
        """The user's declared and Python rules, each with the keys of the setting that brings it."""
        for name, declared in self.declared.items():
            from otel_paef.rules.own.declared import compile_rule

            yield compile_rule(name, declared), ("rules", name)
        yield from self.python_rules.load()


def _unpickle(*sources: Any) -> Rulebook:
    return Rulebook(*sources)._compiled()

"""Adds up how the user's rules fare, and finds the names in them that no run has."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from otel_paef.common.text import counted, printable
from otel_paef.model.results import Evaluation
from otel_paef.model.rule_audit import RuleOutcome, RuleResult
from otel_paef.rules.own.names import is_tool, lookalike
from otel_paef.rules.own.rulebook import Rulebook
from otel_paef.rules.workflows import WORKFLOW

_TROUBLES = {
    RuleOutcome.UNDECIDED: "could not decide",
    RuleOutcome.RAISED: "raised",
    RuleOutcome.SLOW: "was too slow",
}
_MAX_REASONS = 256
_MAX_SEEN_NAMES = 1000


class DeclaredName(NamedTuple):
    """A service, agent or tool that one of the user's rules names."""

    rule: str
    kind: str
    """`service`, `agent` or `tool`."""
    name: str


class RuleTally:
    def __init__(self, rulebook: Rulebook, disabled: Collection[str] = ()) -> None:
        self.runs = 0
        self.rules = [rule.name for rule in rulebook.rules if rule.name not in disabled]
        self.outcomes: Counter[tuple[str, RuleOutcome]] = Counter()
        self.names = [name for name in dict.fromkeys(_declared_names(rulebook)) if name.rule in self.rules]
        self.unseen = list(self.names)
        self._troubles: Counter[RuleResult] = Counter()
        self._seen: dict[str, set[str]] = {"service": set(), "agent": set(), "tool": set()}

    def add(self, run: Evaluation) -> None:
        if (audit := run.rule_audit) is None:
            return
        self.runs += 1
        for result in audit.results:
            self.outcomes[result.rule, result.outcome] += 1
            if is_trouble(result) and (result in self._troubles or len(self._troubles) < _MAX_REASONS):
                self._troubles[result] += 1
        if self.unseen:
            agents = {run.agent, *(step.agent for step in run.steps)}
            present = {"service": {run.service}, "agent": agents, "tool": set(audit.tools)}
            self.unseen = [each for each in self.unseen if not _is_among(each, present[each.kind])]
            for kind, names in present.items():
                if len(self._seen[kind]) < _MAX_SEEN_NAMES:
                    self._seen[kind] |= names

    def lookalike(self, unseen: DeclaredName) -> str | None:
        """A name that runs do have, and that this one may be a misspelling of."""
        declared = {each.name for each in self.names if each[:2] == unseen[:2]}
        return lookalike(unseen.name, self._seen[unseen.kind] - declared)

    def describe_unseen(self, unseen: DeclaredName) -> str:
        hint = f" Did you mean `{printable(close)}`?" if (close := self.lookalike(unseen)) else ""
        name, runs = f"the {unseen.kind} `{unseen.name}`", counted(self.runs, "run")
        return f"{_subject(unseen.rule)} names {name}, which was not seen in {runs}.{hint}"

    def warnings(self) -> list[str]:
        """A sentence for each thing that kept a rule from checking."""
        troubles = [describe_trouble(result, counted(n, "run")) for result, n in self._troubles.items()]
        return [*map(self.describe_unseen, self.unseen), *troubles] if self.runs else []


def is_trouble(result: RuleResult) -> bool:
    return result.outcome in _TROUBLES


def describe_trouble(result: RuleResult, runs: str) -> str:
    return f"{_subject(result.rule)} {_TROUBLES[result.outcome]} in {runs}: {result.reason}."


def _subject(rule: str) -> str:
    return "A workflow" if rule == WORKFLOW else f"Rule `{rule}`"


def _declared_names(rulebook: Rulebook) -> Iterator[DeclaredName]:
    scopes = [(name, rule.service, rule.agent) for name, rule in rulebook.declared.items()]
    scopes += [(WORKFLOW, workflow.service, workflow.agent) for workflow in rulebook.workflows]
    for name, service, agent in scopes:
        if service:
            yield DeclaredName(name, "service", service)
        if agent:
            yield DeclaredName(name, "agent", agent)
    for rule in rulebook.rules:
        yield from (DeclaredName(rule.name, "tool", tool) for tool in rule.tools)


def _is_among(declared: DeclaredName, names: set[str]) -> bool:
    if declared.kind == "tool":
        return any(is_tool(name, declared.name) for name in names)
    return declared.name in names

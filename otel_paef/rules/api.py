"""What a rule is made of: the problems that it can report, and the function that looks for them.

UNVERIFIED = Problem("calls {tool} before verifying", "{tool} was called with no check before it.")

@rule(UNVERIFIED)
def unverified_refund(run: Run) -> Iterator[Report]:
    "A refund comes before any successful check of identity."
    for call in run.calls:
        if call.name == "verify_identity" and run.succeeded(call):
            return
        if call.name == "issue_refund":
            yield UNVERIFIED.at(call.step, call)
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from string import Formatter
from typing import NamedTuple

from otel_paef.assembly.calls import Call
from otel_paef.facts.fact import Fact
from otel_paef.facts.run import Run
from otel_paef.model.finding import FAULTY, Impact
from otel_paef.model.step import Step
from otel_paef.model.vocabulary import Category, StepType

__all__ = [
    "Call",
    "Category",
    "Fact",
    "Impact",
    "Problem",
    "Report",
    "Rule",
    "Run",
    "Step",
    "Undecided",
    "rule",
]

TITLE_FIELDS = frozenset(("tool", "argument"))
EVIDENCE_FIELDS = TITLE_FIELDS | {"count", "earlier", "signal", "exception"}


@dataclass(frozen=True, slots=True)
class Problem:
    """One thing that a rule can say. Its texts are fixed before any run is seen, so they quote no content.

    The texts may hold `{tool}` and `{argument}`. The evidence may also hold `{count}`, `{earlier}` (the
    first step that the finding rests on), `{signal}` (what shows a failure) and `{exception}` (its class).
    """

    title: str
    """A few words to follow an agent's name, such as "invents {argument} for {tool}"."""
    evidence: str
    """One sentence."""
    category: Category = Category.UNCLASSIFIED
    impact: Impact = Impact.RUN
    score: float = FAULTY
    """1 or 2 fails the step; 3 or 4 is a weak signal."""
    scored_as: StepType | None = None
    code: str = ""
    """Tells it from the rule's other problems of the same category, in the ids of their groups."""

    def __post_init__(self) -> None:
        for text, allowed in ((self.title, TITLE_FIELDS), (self.evidence, EVIDENCE_FIELDS)):
            if unknown := {name for _, name, _, _ in Formatter().parse(text) if name is not None} - allowed:
                raise ValueError(
                    f"{text!r} holds {{{min(unknown)}}}; it may hold {', '.join(sorted(allowed))}"
                )
        if not (self.title and self.evidence and 1 <= self.score < 5):
            raise ValueError("a problem needs a title, evidence and a score from 1 to below 5")

    def at(
        self,
        step: Step,
        call: Call | None = None,
        *,
        tool: str = "",
        argument: str = "",
        count: int = 0,
        rests_on: Iterable[Step] = (),
        score: float | None = None,
        impact: Impact | None = None,
    ) -> "Report":
        """This problem, in this step. `tool` names a tool where there is no call to give."""
        return Report(self, step, call, tool, argument, count, tuple(rests_on), score, impact)


class Report(NamedTuple):
    """What a rule yields. `apply_rules` makes a finding of it."""

    problem: Problem
    step: Step
    call: Call | None
    tool: str
    argument: str
    times: int
    rests_on: tuple[Step, ...]
    score: float | None
    impact: Impact | None


class Undecided(NamedTuple):
    """What a rule yields when something that it needs is missing. It fails nothing, and is counted."""

    reason: str
    """Goes into the log, so it must quote no content."""


Finder = Callable[[Run], Iterable[Report | Undecided]]


@dataclass(frozen=True, slots=True)
class Rule:
    """A named rule, built in or the user's own."""

    name: str
    """As in `paef.failure.check` and `disabled_checks`."""
    description: str
    problems: tuple[Problem, ...]
    find: Finder
    tools: tuple[str, ...] = ()
    """The tools that it looks for. The user is told of any that no run has."""

    def code_of(self, problem: Problem) -> str:
        """A problem's code, or else its category, or where that is shared the name of its variable."""
        alike = {each.title for each in self.problems if each.category == problem.category and not each.code}
        if problem.code or len(alike) == 1:
            return problem.code or problem.category
        variables = getattr(self.find, "__globals__", {})
        return next((name for name, value in variables.items() if value is problem), problem.title)


def rule(*problems: Problem, tools: Iterable[str] = ()) -> Callable[[Finder], Rule]:
    """Makes a function a rule that can report these problems. It keeps the function's name and docstring."""
    if not problems or not all(isinstance(problem, Problem) for problem in problems):
        raise TypeError("write @rule(PROBLEM, ...), with each Problem that the rule can report")
    return lambda find: Rule(find.__name__, inspect.getdoc(find) or "", problems, find, tuple(tools))

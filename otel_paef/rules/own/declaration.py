"""A rule as it is written in the settings."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from otel_paef.model.finding import DOUBTFUL, FAULTY, SOUND
from otel_paef.model.vocabulary import Category

Names = str | tuple[str, ...]


class RuleError(ValueError):
    """A rule that cannot be used. `keys` lead to the fault, from the `evaluation` settings."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


class Severity(StrEnum):
    FAIL = "fail"
    WEAK = "weak"
    NOTE = "note"

    @property
    def score(self) -> float:
        return {Severity.FAIL: FAULTY, Severity.WEAK: DOUBTFUL, Severity.NOTE: SOUND}[self]


@dataclass(frozen=True, slots=True)
class EarlierCall:
    tool: Names
    """The tool's name, or a list of which any will do. `*` stands for any text."""
    where: str | None = None
    """A CEL condition on that call's `args` and `result`."""
    same: Names | dict[str, str] = ()
    """Arguments of the checked call that the earlier one must share, in its arguments or its result.
    Write `{order_id: id}` where the earlier call has another name for one."""

    @property
    def shared_fields(self) -> dict[str, str]:
        return self.same if isinstance(self.same, dict) else {name: name for name in listed(self.same)}


@dataclass(frozen=True, slots=True)
class DeclaredRule:
    tool: Names
    """The tool whose calls are checked, or a list of them. `*` stands for any text."""
    when: str | None = None
    """A CEL condition. Only the calls that meet it are checked."""
    require: str | None = None
    """A CEL condition that each call must meet."""
    never: str | None = None
    """A CEL condition that no call may meet."""
    after: EarlierCall | None = None
    """A call that must have succeeded first."""
    at_most: int | None = None
    """How many calls may succeed. 0 forbids the tool."""
    per: Names = ()
    """Makes `at_most` count separately for each value of these arguments."""
    given: dict[str, EarlierCall] = field(default_factory=dict)
    """Names that the conditions may use, each for the result of the latest such call."""
    within: Literal["conversation", "run"] = "conversation"
    """How far back `after`, `at_most` and `given` look."""
    severity: Severity = Severity.FAIL
    """`fail` fails the step and its run, `weak` lowers the step's score, and `note` changes neither."""
    title: str | None = None
    """A few words to follow the agent's name in the list of failures, such as "refunds too much"."""
    category: Category | None = None
    """The `paef.failure.category` of its findings. By default it follows from the kind of check."""
    service: str | None = None
    """Applies to this `service.name` only."""
    agent: str | None = None
    """Checks this agent's calls only."""

    def __post_init__(self) -> None:
        if not all(tools and all(tools) for tools in self._tool_lists):
            raise ValueError("tool needs a name")
        if (self.require, self.never, self.after, self.at_most) == (None,) * 4:
            raise ValueError("a rule needs one of require, never, after and at_most")
        if self.per and self.at_most is None:
            raise RuleError("per needs at_most", "per")
        if self.at_most is not None and self.at_most < 0:
            raise RuleError("at_most cannot be negative", "at_most")

    @property
    def named_tools(self) -> tuple[str, ...]:
        return tuple(tool for tools in self._tool_lists for tool in tools)

    @property
    def _tool_lists(self) -> list[tuple[str, ...]]:
        return [listed(each.tool) for each in (self, *self.given.values(), self.after) if each]


def listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names

"""One run, as rules see it. What few runs need is worked out when it is first asked for."""

from collections.abc import Collection, Mapping, Sequence

from otel_paef.assembly.calls import Call
from otel_paef.common.lazy import lazy
from otel_paef.facts import names
from otel_paef.facts.content import RunValues
from otel_paef.facts.disclosure import discloses
from otel_paef.facts.fact import Fact
from otel_paef.facts.grounding import Unsourced
from otel_paef.facts.invention import Harm, harmful_inventions
from otel_paef.facts.memory import Memory
from otel_paef.facts.recovery import recovered_calls
from otel_paef.facts.timeline import Timeline
from otel_paef.model.step import Step


class Run(Timeline):
    """A timeline, and what came of its faults. A rule reads a run, its steps and calls, and changes none."""

    memory: Memory
    """Notes for later turns of the conversation."""

    @lazy
    def content(self) -> RunValues:
        return RunValues(self.steps)

    @lazy
    def real_tools(self) -> Collection[str]:
        """The tool names that the application chose. Any other is content."""
        return names.real_tools(self.assessments, [*self.definitions, *self._known_tools], self.content)

    def is_real_argument(self, call: Call, name: str) -> bool:
        """Whether the application chose this argument's name."""
        definition, fault = self.definitions.get(call.name), self.assessments[call].fault
        return names.is_real_argument(call, name, definition, fault, self.content)

    def disclosed(self, call: Call) -> Fact:
        """Whether the next reply is true to a call that failed or gave a partial result."""
        if call not in self._disclosures:
            self._disclosures[call] = discloses(self, call)
        return self._disclosures[call]

    @lazy
    def inventions(self) -> Mapping[Unsourced, Harm]:
        """The `unsourced` ids that are shown to be wrong, each with what it did."""
        return harmful_inventions(self)

    @lazy
    def invented_calls(self) -> Collection[Call]:
        """The calls that went wrong because of an id that the model made up."""
        return {value.call for value in self.inventions if value.call}

    @lazy
    def recovered_calls(self) -> Collection[Call]:
        """The faulty calls that a retry or another tool made up for."""
        return recovered_calls(self)

    @lazy
    def unrecovered_calls(self) -> Sequence[Call]:
        return [call for call in self.faulty_calls if call not in self.recovered_calls]

    def unrecovered_before(self, step: Step) -> Call | None:
        """The first unrecovered call before this step, in the same turn and inside the same tool."""
        call = self._first_unrecovered.get(self.place(step))
        return call if call and self.position[call.step] < self.position[step] else None

    @lazy
    def _first_unrecovered(self) -> dict[tuple[str, int], Call]:
        return {self.place(call.step): call for call in reversed(self.unrecovered_calls)}

    @lazy
    def _disclosures(self) -> dict[Call, Fact]:
        return {}

"""A run as a directed acyclic graph. An edge leads from a step to a step that uses its output."""

from bisect import insort
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from otel_paef.common.lazy import lazy
from otel_paef.model.results import Edge
from otel_paef.model.step import Step
from otel_paef.model.vocabulary import EdgeEvidence, StepType

if TYPE_CHECKING:
    import networkx as nx


@dataclass(eq=False)
class StepGraph:
    """A run's steps, with their types and the edges between them."""

    steps: list[Step]
    """In topological order."""
    types: dict[Step, StepType]
    iterations: dict[Step, int]
    turns: dict[Step, int]
    trace_id: str = ""
    service: str = ""
    agent: str = ""
    reference: str | None = None
    complete: bool = True
    position: dict[Step, int] = field(init=False)
    children: dict[str, list[str]] = field(default_factory=dict)
    """By span id, for the steps that have any."""

    def __post_init__(self) -> None:
        self.position = {}
        self._by_id: dict[str, Step] = {}
        self._evidence: dict[Step, dict[Step, EdgeEvidence]] = {}
        self._parents: dict[Step, list[Step]] = {}
        for index, step in enumerate(self.steps):
            self.position[step] = index
            self._by_id[step.span_id] = step
            self._evidence[step], self._parents[step] = {}, []
        self._dag: nx.DiGraph[str] | None = None

    @property
    def dag(self) -> "nx.DiGraph[str]":
        """A frozen networkx copy. Its nodes are span ids, and each edge has an `evidence`."""
        import networkx as nx  # slow to import, and most runs never need it

        if self._dag is None:
            self._dag = nx.DiGraph()
            self._dag.add_nodes_from(self._by_id)
            for step, parents in self._evidence.items():
                for parent, evidence in parents.items():
                    self._dag.add_edge(parent.span_id, step.span_id, evidence=evidence)
            nx.freeze(self._dag)
        return self._dag

    def link(self, source: Step, step: Step, evidence: EdgeEvidence) -> None:
        """Adds an edge. The first evidence for an edge stays. An edge that points backwards is left out."""
        known = self._evidence[step]
        if source not in known and self.position[source] < self.position[step]:
            known[source] = evidence
            insort(self._parents[step], source, key=self.position.__getitem__)
            self.children.setdefault(source.span_id, []).append(step.span_id)
            self._dag = None

    def __contains__(self, span_id: str) -> bool:
        return span_id in self._by_id

    def step(self, span_id: str) -> Step:
        return self._by_id[span_id]

    def type_of(self, step: Step) -> StepType:
        return self.types[step]

    def evidence(self, source: Step, step: Step) -> EdgeEvidence | None:
        return self._evidence[step].get(source)

    def parents(self, step: Step) -> list[Step]:
        """The steps whose output this one uses, in order. The list is the graph's own: do not change it."""
        return self._parents[step]

    def edges_into(self, step: Step) -> tuple[Edge, ...]:
        evidence = self._evidence[step]
        return tuple([Edge(parent.span_id, evidence[parent]) for parent in self._parents[step]])

    @property
    def user_messages(self) -> list[str]:
        """What the user had said by the run's first prompt."""
        prompt = next((s.prompt for s in self.steps if s.prompt and s.prompt[0].role != "input"), ())
        return [message.text for message in prompt if message.role == "user" and message.text]

    @lazy
    def request(self) -> str | None:
        return "\n".join(self.user_messages) or None

    @lazy
    def answer(self) -> Step | None:
        """The run's final reply, if it ends in one. Ask only once all edges are drawn."""
        for step in reversed(self.steps):
            if self.types[step] is StepType.SYNTH:
                return None if step.inside_tool else step
            if not any(parent.replies for parent in self._parents[step]):
                break
        return None

    @property
    def has_content(self) -> bool:
        for step in self.steps:
            if step.output or step.arguments or any(call.arguments for call in step.calls):
                return True
        return self.request is not None and any(step.calls for step in self.steps)

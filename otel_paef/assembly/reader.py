"""Turns the spans of a trace into steps: which span is what, who ran it, and inside what."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from operator import attrgetter

from otel_paef.assembly import duplicates, selection, wrapper_errors
from otel_paef.assembly.placement import Scope, place_steps
from otel_paef.assembly.prompts import read_prompts
from otel_paef.assembly.tree import SpanTree, has_remote_parent, may_have_remote_parent
from otel_paef.dialects import genai, langchain, registry
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.envelopes import forget_results
from otel_paef.dialects.errors import read_error
from otel_paef.dialects.hints import read_hints
from otel_paef.dialects.identity import read_identity
from otel_paef.dialects.prompt_parser import PROMPTS
from otel_paef.dialects.usage import read_usage
from otel_paef.model.step import NO_HINTS, Error, Finish, Hints, Identity, Kind, Step, in_order
from otel_paef.model.vocabulary import SpanRole, StepType
from otel_paef.otlp.span import Span


@dataclass(slots=True)
class RecordedRun:
    """A run's steps and the roles of its spans, before any edge is drawn."""

    steps: list[Step]
    """In order of their start."""
    roles: dict[str, SpanRole]
    step_of: dict[str, str]
    """The step that stands for a duplicate span."""
    scopes: dict[str, Scope]
    hints: dict[str, Hints]
    """By span id, from the top of the tree down."""
    top_span_id: str
    has_root: bool
    awaited_parents: list[str]
    service: str
    identity: Identity
    agent: str
    start_ns: int
    end_ns: int
    reported_answer: str | None
    """What a wrapper says the answer was; read only when the last step does not say."""
    crashed: bool
    """The agent's outermost span ended in an error."""
    resumed: bool
    """It carries on from an earlier trace, as after a pause for approval."""
    records_tools: bool
    """Its tool calls leave spans, as one of them shows, or the framework that records the agent."""


def read_run(
    tree: SpanTree, control_flow: Collection[str] = (), known_wrappers: Collection[str] = ()
) -> RecordedRun:
    """`known_wrappers` are span ids whose children left with an earlier part."""
    return _Reader(tree, control_flow, known_wrappers).read()


def _is_resumed(root: Span, steps: Sequence[Step]) -> bool:
    """It opens with a tool, and leaves no time for a missing model call to have asked for that."""
    if not steps or steps[0].kind is not Kind.TOOL:
        return False
    quickest = min((step.end_ns - step.start_ns for step in steps if step.kind is Kind.MODEL), default=0)
    return 0 <= steps[0].start_ns - root.start_ns < quickest / 2 or langchain.resumes(root)


class _Reader:
    def __init__(
        self, tree: SpanTree, control_flow: Collection[str], known_wrappers: Collection[str]
    ) -> None:
        self.tree = tree
        self.control_flow = control_flow
        self.known_wrappers = known_wrappers
        self.found: dict[Span, Step] = {}
        self.dialects: dict[Span, Dialect] = {}
        self.hints: dict[str, Hints] = {}
        self.prompts: dict[Step, RawPrompt] = {}
        self.steps: dict[Span, Step] = {}
        self.step_of: dict[str, str] = {}

    def read(self) -> RecordedRun:
        self._identify()
        self._gather()
        self._choose_steps()
        self._merge_nested()
        self._add_crashed_work()
        root = self._root()
        scopes = place_steps(self.tree, root, self.found, self.steps)
        steps = in_order(self.steps.values())
        if pairs := duplicates.side_by_side(steps):
            for outer, inner in pairs:
                self._merge(outer, inner)
            steps = in_order(self.steps.values())
        read_prompts(steps, self.prompts, has_ended=root is not None)
        forget_results()
        PROMPTS.forget()
        last_inside = wrapper_errors.last_steps(self.tree, self.steps)
        wrapper_errors.pass_down(self.tree, self.steps, last_inside, reversed(self.found), self.control_flow)
        wrappers = [span for span in self.found if span in last_inside or span.span_id in self.known_wrappers]
        top = root or next((span for span in self.tree.tops if span in last_inside), self.tree.tops[0])
        spans = self.tree.parent
        first = next(iter(self.steps), top)
        return RecordedRun(
            steps=steps,
            roles={span.span_id: self._role(span, last_inside) for span in spans},
            step_of=self.step_of,
            scopes=scopes,
            hints=self.hints,
            top_span_id=top.span_id,
            has_root=root is not None and not (root in self.found and self.found[root].fragment),
            awaited_parents=[span.parent_id for span in self.tree.tops if span.parent_id],
            service=first.service,
            identity=read_identity([*self.found, *last_inside, top], first),
            agent=steps[0].agent if steps else "",
            start_ns=min([span.start_ns for span in spans]),
            end_ns=max([span.end_ns for span in spans]),
            reported_answer=self._reported_answer(steps, wrappers),
            records_tools=any(s.kind is Kind.TOOL for s in steps)
            or any(map(registry.records_tools, wrappers)),
            resumed=root is not None and _is_resumed(root, steps),
            crashed=bool(wrappers) and read_error(wrappers[0], self.control_flow)[0] is not None,
        )

    def _identify(self) -> None:
        for span in self.tree.parent:
            if known := registry.identify(span):
                self.dialects[span], self.found[span] = known
            hints = read_hints(span.attributes)
            if hints is NO_HINTS:
                continue
            self.hints[span.span_id] = hints
            if hints.step_type or hints.tool_state:
                step = self.found.setdefault(span, Step(Kind.OTHER))
                is_tool = hints.step_type is StepType.EXEC or hints.step_type is None
                if is_tool and step.kind is Kind.OTHER:
                    step.kind, step.name = Kind.TOOL, step.name or span.text("gen_ai.tool.name") or span.name
                step.auxiliary = False
            if span in self.found:
                self.found[span].hints = hints

    def _gather(self) -> None:
        for dialect in dict.fromkeys(dialect for dialect in self.dialects.values() if dialect.gather):
            own = {span: self.found[span] for span, its in self.dialects.items() if its is dialect}
            if dialect.gather:
                dialect.gather(own, self.tree.parent)
        for span in selection.inside_reviewers(self.tree, self.found):
            if span in self.found and not self.found[span].hints.step_type:
                del self.found[span]
        for span in list(selection.idle_auxiliaries(self.tree, self.found)):
            del self.found[span]

    def _choose_steps(self) -> None:
        """Calls are steps. So is an agent or a plan with no step inside, as nothing else records its work."""
        holds_steps: set[Span | None] = set()
        for span in reversed(self.tree.parent):
            step = self.found.get(span)
            is_leaf = span not in holds_steps and span.span_id not in self.known_wrappers
            if step and (step.kind in (Kind.MODEL, Kind.TOOL) or step.hints.step_type):
                self.steps[span] = self._fill(span, step)
            elif step and is_leaf and (step.planning or step.kind is Kind.AGENT):
                self._fill(span, step)
                was_blocked = step.interrupted and not self.steps  # as by a guardrail on its input
                if step.planning or step.output or was_blocked or (step.error and step in self.prompts):
                    self.steps[span] = step
            if span in self.steps or not is_leaf:
                holds_steps.add(self.tree.parent[span])
        functions = selection.plain_functions_as_tools(self.found, self.steps)
        for span in (*functions, *selection.nodes_as_tools(self.found, holds_steps)):
            step = self.found[span]
            step.kind, step.name = Kind.TOOL, step.name or step.node
            self.steps[span] = self._fill(span, step)
        self.steps = {span: self.steps[span] for span in self.found if span in self.steps}

    def _fill(self, span: Span, step: Step) -> Step:
        step.span_id, step.links = span.span_id, span.links
        step.start_ns, step.end_ns = span.start_ns, max(span.start_ns, span.end_ns)
        step.lossy = span.dropped_attributes > 0
        step.model = step.name if step.kind is Kind.MODEL else ""
        prompt = self.dialects.get(span, genai.DIALECT).fill(span, step)
        if prompt is not None:
            self.prompts[step] = prompt
        if step.kind is Kind.MODEL:
            step.name = step.name or step.model
            step.empty_output &= not (step.calls or step.output)
            step.lossy |= any(hosted.result is None for hosted in step.hosted)
        if step.kind is not Kind.TOOL:
            read_usage(step, span.attributes)
        error, interrupted = read_error(span, self.control_flow)
        step.interrupted |= interrupted
        if step.finish is Finish.ERROR:
            step.finish, step.error = None, step.error or Error("", "", "its finish reason")
        if step.kind is Kind.TOOL and not (error or step.interrupted):
            step.inner_error = self._inner_error(span)
        step.error = None if step.interrupted else error or step.error
        replied = step.finish or step.output or step.calls or step.output_tokens is not None
        step.finished = not step.interrupted and bool(step.finished or replied or step.kind is not Kind.MODEL)
        return step

    def _inner_error(self, span: Span) -> Error | None:
        """An HTTP status below 500 is an answer, which the tool may well have expected."""
        last = max(self.tree.children(span), key=attrgetter("end_ns"), default=None)
        if last is None or not last.failed or last in self.steps:
            return None
        status = last.attributes.get("http.response.status_code") or last.attributes.get("http.status_code")
        error = None if status in range(400, 500) else read_error(last, self.control_flow)[0]
        return error and error._replace(signal="the error status of a span inside it")

    def _merge_nested(self) -> None:
        inside: dict[Span, list[Span]] = {}
        nearest: dict[Span | None, Span | None] = {None: None}
        for span, parent in self.tree.parent.items():
            outer = nearest[parent]
            alike = span in self.steps and outer and self.steps[outer].kind is self.steps[span].kind
            if alike and outer and span.end_ns >= outer.start_ns:
                inside.setdefault(outer, []).append(span)
            is_agent = span in self.found and self.found[span].kind is Kind.AGENT
            nearest[span] = span if span in self.steps else None if is_agent else outer
        for span, nested in reversed(inside.items()):
            step, inner = self.steps[span], [self.steps[child] for child in nested if child in self.steps]
            if step.kind is Kind.MODEL and len(inner) > 1 and not step.hints.step_type:
                del self.steps[span]  # a client that retried: each attempt is a step
            elif len(inner) == 1 and step.kind in (Kind.MODEL, Kind.TOOL):
                both_declared = step.hints.step_type and inner[0].hints.step_type
                if not both_declared and duplicates.is_same_call(step, inner[0]):
                    self._merge(step, inner[0])

    def _merge(self, outer: Step, inner: Step) -> None:
        if inner in self.prompts and (outer not in self.prompts or (outer.lossy and not inner.lossy)):
            self.prompts[outer] = self.prompts[inner]
        duplicates.merge(outer, inner)
        del self.steps[self.tree.by_id[inner.span_id]]
        self.step_of[inner.span_id] = outer.span_id

    def _add_crashed_work(self) -> None:
        for span in list(wrapper_errors.crashed_work(self.tree, self.steps, self.found, self.control_flow)):
            self.dialects.pop(span, None)
            self.steps[span] = self.found[span] = self._fill(span, Step(Kind.TOOL, span.name))

    def _root(self) -> Span | None:
        tops = self.tree.tops
        root = next((span for span in tops if not span.parent_id), None)
        if root is None and all(map(has_remote_parent, tops)):
            root = next((span for span in tops if span in self.found), tops[0])
        elif root is None and len(tops) == 1 and may_have_remote_parent(tops[0]):
            step = self.found.get(tops[0])
            root = tops[0] if step and step.kind is Kind.AGENT else None
        if root is None and len({span.parent_id for span in tops}) == 1:
            root = next((span for span in tops if span in self.found and self.found[span].ends_run), None)
        return root

    def _reported_answer(self, steps: Sequence[Step], wrappers: Sequence[Span]) -> str | None:
        last = max(steps, key=attrgetter("end_ns"), default=None)
        if last is None or (last.kind is not Kind.TOOL and last.output and not last.calls):
            return None
        wrapper = next((span for span in wrappers if span not in self.steps and span in self.dialects), None)
        if wrapper is None:
            return None
        reported = Step(Kind.AGENT)
        self.dialects[wrapper].fill(wrapper, reported)
        if last.kind is Kind.MODEL and last.lossy and not (last.calls or last.error):
            last.output = reported.output
        return reported.output

    def _role(self, span: Span, last_inside: dict[Span, Step]) -> SpanRole:
        if span in self.steps:
            return SpanRole.STEP
        if span.span_id in self.step_of:
            return SpanRole.DUPLICATE
        is_agent = span in self.found and self.found[span].kind is Kind.AGENT
        is_wrapper = is_agent or span in last_inside or span.span_id in self.known_wrappers
        return SpanRole.CONTAINER if is_wrapper else SpanRole.DETAIL

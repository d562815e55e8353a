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

_SPAN_ID, _START, _END = attrgetter("span_id"), attrgetter("start_ns"), attrgetter("end_ns")
_KIND = attrgetter("kind")
_CALLS = (Kind.MODEL, Kind.TOOL)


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
    declares_agent: bool
    """It has an agent's span of the GenAI conventions, which give each tool call a span too."""


def read_run(tree: SpanTree, control_flow: Collection[str] = ()) -> RecordedRun:
    return _Reader(tree, control_flow).read()


def _is_resumed(root: Span, steps: Sequence[Step]) -> bool:
    """Whether the run opens with a tool, too soon for a missing model call to have asked for it."""
    if not steps or steps[0].kind is not Kind.TOOL:
        return False
    gap_ns = steps[0].start_ns - root.start_ns
    return wrapper_errors.fits_no_model_call(gap_ns, steps) or langchain.resumes(root)


class _Reader:
    def __init__(self, tree: SpanTree, control_flow: Collection[str]) -> None:
        self.tree = tree
        self.control_flow = control_flow
        self.found: dict[Span, Step] = {}
        self.dialects: dict[Span, Dialect] = {}
        self.hints: dict[str, Hints] = {}
        self.prompts: dict[Step, RawPrompt] = {}
        self.steps: dict[Span, Step] = {}
        self.step_of: dict[str, str] = {}
        self.gatherers: dict[Dialect, dict[Span, Step]] = {}
        """The spans of each dialect that has a `gather`."""
        self.may_nest = False
        """Some step may lie inside another."""

    def read(self) -> RecordedRun:
        self._identify()
        self._gather()
        self._choose_steps()
        if self.may_nest:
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
        wrapper_errors.pass_down(self.tree, self.steps, last_inside, self.found, self.control_flow)
        wrappers = [span for span in self.found if span in last_inside]
        top = root or next((span for span in self.tree.tops if span in last_inside), self.tree.tops[0])
        spans = self.tree.parent
        first = next(iter(self.steps), top)
        return RecordedRun(
            steps=steps,
            roles=self._roles(last_inside),
            step_of=self.step_of,
            scopes=scopes,
            hints=self.hints,
            top_span_id=top.span_id,
            has_root=root is not None and not (root in self.found and self.found[root].fragment),
            awaited_parents=[span.parent_id for span in self.tree.tops if span.parent_id],
            service=first.service,
            identity=read_identity({**self.found, **last_inside, top: None}, first),
            agent=steps[0].agent if steps else "",
            start_ns=min(map(_START, spans)),
            end_ns=max(map(_END, spans)),
            reported_answer=self._reported_answer(steps, wrappers),
            records_tools=Kind.TOOL in map(_KIND, steps) or any(map(registry.records_tools, wrappers)),
            declares_agent=any(
                self.dialects.get(span) is genai.DIALECT and self.found[span].kind is Kind.AGENT
                for span in wrappers
            ),
            resumed=root is not None and _is_resumed(root, steps),
            crashed=bool(wrappers) and read_error(wrappers[0], self.control_flow)[0] is not None,
        )

    def _identify(self) -> None:
        for span in self.tree.parent:
            if known := registry.identify(span):
                dialect, step = self.dialects[span], self.found[span] = known
                if dialect.gather:
                    self.gatherers.setdefault(dialect, {})[span] = step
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
        for dialect, own in self.gatherers.items():
            if dialect.gather:
                dialect.gather(own, self.tree.parent)
        for span in selection.inside_reviewers(self.tree, self.found):
            if span in self.found and not self.found[span].hints.step_type:
                del self.found[span]
        for span in list(selection.idle_auxiliaries(self.tree, self.found)):
            del self.found[span]

    def _choose_steps(self) -> None:
        """Chooses the spans that are steps.

        Calls are steps. So is an agent or a plan with no step inside, as nothing else records its work.
        """
        holds_steps: set[Span | None] = set()
        for span, parent in reversed(self.tree.parent.items()):
            step = self.found.get(span)
            if step and (step.kind in _CALLS or step.hints.step_type):
                self.steps[span] = self._fill(span, step)
                holds_steps.add(parent)
            elif span in holds_steps:
                holds_steps.add(parent)
            elif step and (step.planning or step.kind is Kind.AGENT):
                self._fill(span, step)
                was_blocked = step.interrupted and not self.steps  # as by a guardrail on its input
                if step.planning or step.output or was_blocked or (step.error and step in self.prompts):
                    self.steps[span] = step
                    holds_steps.add(parent)
        as_tools = selection.plain_functions_as_tools(self.found, self.steps)
        as_tools += selection.nodes_as_tools(self.found, holds_steps)
        self.may_nest = bool(as_tools) or not holds_steps.isdisjoint(self.steps)
        for span in as_tools:
            step = self.found[span]
            step.kind, step.name = Kind.TOOL, step.name or step.node
            self.steps[span] = self._fill(span, step)
        self.steps = {span: self.steps[span] for span in self.found if span in self.steps}

    def _fill(self, span: Span, step: Step) -> Step:
        step.span_id, step.links, step.start_ns = span.span_id, span.links, span.start_ns
        step.resource = span.record.origin.resource
        step.end_ns = span.end_ns if span.end_ns > span.start_ns else span.start_ns
        step.lossy = span.dropped_attributes > 0
        step.model = step.name if step.kind is Kind.MODEL else ""
        prompt = self.dialects.get(span, genai.DIALECT).fill(span, step)
        if prompt is not None:
            self.prompts[step] = prompt
        is_model, is_tool = step.kind is Kind.MODEL, step.kind is Kind.TOOL
        if is_model:
            step.name = step.name or step.model
            step.empty_output &= not (step.calls or step.output)
            for hosted in step.hosted:
                step.lossy |= hosted.result is None
        if not is_tool:
            read_usage(step, span.attributes)
        error, interrupted = read_error(span, self.control_flow)
        if step.finish is Finish.ERROR:
            step.finish, step.error = None, step.error or Error("", "", "its finish reason")
        if interrupted or step.interrupted:
            step.interrupted, step.error, step.finished = True, None, False
            return step
        if error:
            step.error = error
        elif is_tool and (inside := self.tree.children(span)):
            step.inner_error = self._inner_error(max(inside, key=_END))
        if step.recounts:  # it stands for the last pass of its loop, which follows the tools inside it
            tools = (
                c for c in self.tree.children(span) if c in self.steps and self.steps[c].kind is Kind.TOOL
            )
            step.start_ns = min(max((step.start_ns, *map(_END, tools))), step.end_ns)
        if not is_model or step.finish or step.output or step.calls or step.output_tokens is not None:
            step.finished = True
        return step

    def _inner_error(self, last: Span) -> Error | None:
        """The error of a span inside a tool call.

        An HTTP status below 500 is an answer, which the tool may well have expected.
        """
        if not last.failed or last in self.steps:
            return None
        status = last.attributes.get("http.response.status_code") or last.attributes.get("http.status_code")
        error = None if status in range(400, 500) else read_error(last, self.control_flow)[0]
        return error and error._replace(signal="the error status of a span inside it")

    def _merge_nested(self) -> None:
        inside: dict[Span, list[Span]] = {}
        nearest: dict[Span | None, Span | None] = {None: None}
        for span, parent in self.tree.parent.items():
            nearest[span] = outer = nearest[parent]
            if span in self.steps:
                nearest[span] = span
                if (
                    outer
                    and self.steps[outer].kind is self.steps[span].kind
                    and span.end_ns >= outer.start_ns
                ):
                    inside.setdefault(outer, []).append(span)
            elif outer and span in self.found and self.found[span].kind is Kind.AGENT:
                nearest[span] = None
        for span, nested in reversed(inside.items()):
            step, inner = self.steps[span], [self.steps[child] for child in nested if child in self.steps]
            if step.kind is Kind.MODEL and len(inner) > 1 and not step.hints.step_type:
                del self.steps[span]  # a client that retried: each attempt is a step
            elif len(inner) == 1 and step.kind in _CALLS:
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
        for span in tops:
            if not span.parent_id:
                return span
        if all(map(has_remote_parent, tops)):
            return next((span for span in tops if span in self.found), tops[0])
        step = self.found.get(tops[0])
        if len(tops) == 1 and may_have_remote_parent(tops[0]) and step and step.kind is Kind.AGENT:
            return tops[0]
        if len({span.parent_id for span in tops}) == 1:
            return next((span for span in tops if span in self.found and self.found[span].ends_run), None)
        return None

    def _reported_answer(self, steps: Sequence[Step], wrappers: Sequence[Span]) -> str | None:
        last = max(steps, key=_END, default=None)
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

    def _roles(self, last_inside: dict[Span, Step]) -> dict[str, SpanRole]:
        """The role of each span. Each role overrides those before it."""
        roles = dict.fromkeys(map(_SPAN_ID, self.tree.parent), SpanRole.DETAIL)
        agents = [span for span, step in self.found.items() if step.kind is Kind.AGENT]
        for span_ids, role in (
            (map(_SPAN_ID, (*agents, *last_inside)), SpanRole.CONTAINER),
            (self.step_of, SpanRole.DUPLICATE),
            (map(_SPAN_ID, self.steps), SpanRole.STEP),
        ):
            for span_id in span_ids:
                roles[span_id] = role
        return roles

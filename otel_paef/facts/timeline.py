"""What happened in a run: its steps, its calls and how each went, and its replies."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, dropwhile
from typing import TYPE_CHECKING

from otel_paef.assembly.calls import Call, Calls
from otel_paef.assembly.reader import RecordedRun
from otel_paef.assembly.step_graph import StepGraph
from otel_paef.assembly.values import ValueIndex
from otel_paef.assembly.wrapper_errors import Ending
from otel_paef.common.lazy import lazy
from otel_paef.facts.blind_spots import history_is_elsewhere
from otel_paef.facts.effects import command_of, delivered_text, hands_off
from otel_paef.facts.fact import SAYS_NO, SAYS_YES, UNKNOWN, Fact
from otel_paef.facts.faults import REFUSALS, Fault
from otel_paef.facts.grounding import ValueKind, find_unsourced
from otel_paef.facts.side_work import answer_before_side_work
from otel_paef.facts.tool_state import WENT_WRONG, Assessment, empty_share
from otel_paef.model.step import Kind, Step, ToolDefinition
from otel_paef.model.vocabulary import EdgeEvidence, StepType, ToolState

if TYPE_CHECKING:
    import networkx as nx

_SPARSE_SHARE = 1 / 3
_MAX_MESSAGES = 16


class Timeline:
    """A run's steps, calls and replies: the half of a `Run` that the other half is worked out from."""

    def __init__(
        self,
        recorded: RecordedRun,
        graph: StepGraph,
        calls: Calls,
        values: ValueIndex,
        ending: Ending,
        *,
        definitions: Mapping[str, ToolDefinition],
        effects: Mapping[Call, Fact],
        assessments: Mapping[Call, Assessment],
        known_tools: Collection[str],
    ) -> None:
        self._recorded, self._graph, self._calls, self._values = recorded, graph, calls, values
        self._effects = effects
        self._known_tools = known_tools
        self.steps: Sequence[Step] = tuple(graph.steps)
        """Each after the steps that it depends on."""
        self.calls: Sequence[Call] = tuple(sorted(calls.all, key=lambda call: graph.position[call.step]))
        """Every tool call and retrieval, in the order of `steps`, where ids outrank clocks."""
        self.position: Mapping[Step, int] = graph.position
        """Each step's index in `steps`."""
        self.turns: Mapping[Step, int] = graph.turns
        """The user's turn that each step belongs to, from 0."""
        self.passes: Mapping[Step, int] = graph.iterations
        """Each step's pass through its agent's loop, from 0."""
        self.definitions = definitions
        """The tools on offer, by name."""
        self.ending = ending
        """How the spans around the steps ended."""
        self.reported_answer = recorded.reported_answer
        """The agent span's own output. It is read only when the last step has no text."""
        self.request = graph.request or ""
        """All that the user had said by the first prompt."""
        self.work: Sequence[Call] = [c for c in self.calls if c.name and not (c.asker and c.asker.replies)]
        """The calls of named tools, but for those with which an agent hands in its answer."""
        self._before_background = answer_before_side_work(graph, calls, ending, self.reported_answer)
        self.answer: Step | None = self._before_background or graph.answer
        """The run's final reply, if it ends in one."""
        self.history_is_elsewhere = history_is_elsewhere(self.steps, bool(recorded.identity.conversation))
        """The model's provider may hold turns that no prompt shows."""
        self.unsourced = (
            {} if self.history_is_elsewhere else find_unsourced(graph, calls, values, self.answer)
        )
        """The ids, dates and amounts in each model call's output that appear nowhere before it."""
        self.assessments = assessments
        """Each call's state, and why it failed."""
        if self.unsourced:
            self.assessments = {
                call: self._with_hindsight(call, found) for call, found in assessments.items()
            }
        self.faulty_calls: Sequence[Call] = [c for c in self.calls if self.assessments[c].state in WENT_WRONG]
        """Those that failed or gave a partial result."""

    @property
    def service(self) -> str:
        return self._graph.service

    @property
    def agent(self) -> str:
        return self._graph.agent

    @property
    def complete(self) -> bool:
        """Whether this is the whole run. Where spans are missing, the absence of a step proves nothing."""
        return self._graph.complete

    @property
    def graph(self) -> "nx.DiGraph[str]":
        """A frozen networkx graph of span ids. An edge leads to a step that uses another's output."""
        return self._graph.dag

    def user_message(self, step: Step) -> str:
        """The last thing that the user had said by this step."""
        return self._user_messages[self.position[step]]

    def type_of(self, step: Step) -> StepType:
        return self._graph.types[step]

    def children(self, step: Step) -> list[Step]:
        """The steps that use this one's output."""
        return [self._graph.step(span_id) for span_id in self._graph.children.get(step.span_id, ())]

    def takes_value(self, step: Step, source: Step) -> bool:
        """Whether a step uses a value that an earlier one produced."""
        return self._graph.evidence(source, step) is EdgeEvidence.VALUE

    def asked_by(self, step: Step) -> Sequence[Call]:
        """The calls that a model call asked for."""
        return self._calls.by_asker.get(step, ())

    def calls_at(self, step: Step) -> Sequence[Call]:
        """A tool step's call, or those that a model call asked for and that left no span."""
        return self._calls.by_step.get(step, ())

    def has_seen(self, step: Step, token: str) -> bool:
        """Whether a word, id or number, in lower case, appears anywhere before this step's output."""
        return self._values.has_seen(token, self.position[step])

    def unseen(self, step: Step, tokens: Iterable[str]) -> list[str]:
        """Those of the tokens for which `has_seen` is false."""
        return self._values.unseen(tokens, self.position[step])

    def was_told(self, step: Step, text: str, besides: str | None = None) -> bool:
        """Whether a message or an earlier result holds this text, even inside a longer word or address.

        The message `besides` does not count: a recounted call's own result is in its step's prompt.
        """
        text, besides = text.lower(), besides and besides.lower()
        earlier = (told for position, told in self._told if position < self.position[step])
        return any(text in told and told != besides for told in earlier)

    def unsourced_in_text(self, step: Step) -> set[ValueKind]:
        return {found.kind for found in self.unsourced.get(step, ()) if found.call is None}

    def reached_the_top(self, step: Step) -> bool:
        """Whether the run ended in this step's error."""
        own, top = step.error or step.enclosing_error, self.ending.error
        return bool(own and top and (own.message in top.message if own.message else own.type == top.type))

    # Calls

    def succeeded(self, call: Call) -> bool:
        return self.assessments[call].state is ToolState.SUCCESS

    def failed(self, call: Call) -> bool:
        return self.assessments[call].state is ToolState.FAILED

    def changes_things(self, call: Call) -> Fact:
        """Whether a call changes things.

        From the settings, a hint or MCP's annotations, else from the verb in the tool's name.
        """
        return self._effects[call]

    def refused(self, call: Call) -> Fact:
        """Whether a failed call was rightly turned down: not found, too late, declined by a person."""
        fault = self.assessments[call].fault
        return UNKNOWN if fault in (None, Fault.OTHER) else SAYS_YES if fault in REFUSALS else SAYS_NO

    def place(self, step: Step) -> tuple[str, int]:
        """A key shared by the steps of one turn that ran inside the same tool call, or inside none."""
        return step.inside_tool, self.turns[step]

    def works_after(self, step: Step) -> bool:
        """Whether a call that was asked for after this step, in the same turn, succeeded."""
        return self._last_success.get(self.turns[step], -1) > self.position[step]

    def went_on_after(self, call: Call) -> bool:
        """Whether a later call of the same turn succeeded, even one that the same model call records."""
        return self.works_after(call.step) or call in self._inline_before_a_success

    @lazy
    def _inline_before_a_success(self) -> set[Call]:
        latest_first = reversed([call for call in self.calls if call.inline])
        return set(list(dropwhile(lambda call: not self.succeeded(call), latest_first))[1:])

    @lazy
    def successful_changes(self) -> Mapping[tuple[str, int], Sequence[Call]]:
        """By `place`, the successful calls that are not known only to read."""
        found: dict[tuple[str, int], list[Call]] = {}
        for call in self.work:
            if self.succeeded(call) and not (self._effects[call].no or hands_off(call)):
                found.setdefault(self.place(call.step), []).append(call)
        return found

    # Replies

    @lazy
    def replies(self) -> Sequence[Step]:
        """Every reply to a user or a caller."""
        early, types = self._before_background, self._graph.types
        steps = self.steps[: self.position[early] + 1] if early else self.steps
        return [s for s in steps if (types[s] is StepType.SYNTH or s is early) and s.kind is not Kind.TOOL]

    def reply_after(self, step: Step) -> Step | None:
        """The next reply that is given where this step ran."""
        return self._next_replies.get(step)

    def reply_to(self, call: Call) -> Step | None:
        """The first reply that could use a call's result. A provider runs some calls while it writes one."""
        step = call.step
        is_inline = call.inline and step.output and self.type_of(step) is StepType.SYNTH
        if step.inside_tool:
            step = self._swallowed.get(step, step)
        return step if is_inline else self.reply_after(step)

    @lazy
    def _swallowed(self) -> dict[Step, Step]:
        """The failed changes that the model's code made and did nothing about, each with the code's step."""
        found = {}
        handled: dict[str, set[str]] = {}  # by the code's span id, the tools that it went on to use
        for call in reversed(self.calls):
            inside = call.step.inside_tool
            if call.asker or inside not in self._graph:
                continue
            went_on_with = handled.setdefault(inside, set())
            if self.succeeded(call):
                went_on_with.add(call.name)
            elif self.failed(call) and not self._effects[call].no and went_on_with <= {call.name}:
                outer = self.calls_at(self._graph.step(inside))[0]
                is_code = command_of(outer) is not None or call.name in outer.argument_text
                if is_code and self.succeeded(outer):
                    found[call.step] = outer.step
        return found

    def said_after(self, call: Call, reply: Step) -> list[str]:
        """What the agent said between a call and this reply to it, in its own text or through a tool."""
        said = []
        for step in self.steps[self.position[call.step] + 1 : self.position[reply]][-_MAX_MESSAGES:]:
            if step.kind is not Kind.TOOL:
                said.append(step.output)
            said += (delivered_text(other) for other in self.calls_at(step) if self.succeeded(other))
        return list(filter(None, said))

    def is_background(self, step: Step) -> bool:
        """Whether it is side work after the answer, such as writing a title or saving a memory."""
        answer = self._before_background
        return answer is not None and self.position[step] > self.position[answer]

    @lazy
    def delegated(self) -> Collection[Step]:
        """The steps of agents that another agent called, and that report back to it."""
        thinking = {step.scope for step in self.steps if step.kind is Kind.MODEL} - {""}
        nested: set[str] = set()
        for scope, around in self._recorded.scopes.items():  # each comes after the scope around it
            if around.parent in thinking or around.parent in nested:
                nested.add(scope)
        stand_ins = ((step, self._swallowed.get(step, step)) for step in self.steps)
        return {step for step, own in stand_ins if own.inside_tool or own.scope in nested}

    @lazy
    def _told(self) -> list[tuple[int, str]]:
        """The texts that the model was told, each with its position. A prompt comes before its own step."""
        messages = ((s, m.text) for s in self.steps for m in s.prompt or () if m.role != "assistant")
        told = [(self.position[step] - 1, text.lower()) for step, text in messages if text]
        return told + [(self.position[call.step], call.result.lower()) for call in self.calls if call.result]

    @lazy
    def _user_messages(self) -> list[str]:
        said = ([m.text for m in step.prompt or () if m.role == "user" and m.text] for step in self.steps)
        return list(accumulate(said, lambda before, new: new[-1] if new else before, initial=""))[1:]

    @lazy
    def _last_success(self) -> dict[int, int]:
        return {self.turns[c.step]: self.position[c.asker or c.step] for c in self.work if self.succeeded(c)}

    @lazy
    def _next_replies(self) -> dict[Step, Step]:
        replies = set(self.replies)
        upcoming: dict[str, Step] = {}
        found = {}
        for step in reversed(self.steps):
            if step.inside_tool in upcoming:
                found[step] = upcoming[step.inside_tool]
            if step in replies:
                upcoming[step.inside_tool] = step
        return found

    def _with_hindsight(self, call: Call, found: Assessment) -> Assessment:
        """Marks a result as partial by what followed it.

        Many results have empty fields. They count once the very next reply has to make values up.
        """
        reply = self.reply_to(call)
        if reply is None or reply not in self.unsourced:
            return found
        guessed = self.unsourced_in_text(reply)
        if found.state is ToolState.PARTIAL and guessed:
            return found._replace(certain=True)
        if found.state is not ToolState.SUCCESS or call.reader is not reply or self._effects[call].yes:
            return found
        if guessed - {ValueKind.NUMBER, ValueKind.TIME} and empty_share(call) >= _SPARSE_SHARE:
            return found._replace(state=ToolState.PARTIAL, signal="fields that the reply needed are empty")
        return found

"""What the judge is shown of a run in order to score one step.

It sees what the step could have known, and never a score, a rule's finding or a later step. When that
is more than the budget, the step, the request, the instructions, the tools and the parents' outputs
come first. The rest is chosen by its distance in the graph, then by how recent it is.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.chat.completions import BYTES_PER_TOKEN
from otel_paef.judge.excerpt import Text, fair_shares, quoted_size, words_in
from otel_paef.judge.steps import has_content, message_text, tool_names
from otel_paef.model.step import Kind, Message, Step, ToolDefinition, as_text, call_text

_LOOK_BACK = 200
"""Entries of an agent's history, and ancestors, that are weighed for one step."""
_SMALLEST = 450
"""Bytes below which an excerpt tells too little to be worth showing."""
_FRAME = 300
"""Bytes for the briefing's own keys and notes."""


@dataclass(eq=False)
class _Entry:
    source: str
    text: Text
    order: int
    step: Step | None = None

    @property
    def frame(self) -> int:
        return quoted_size(self.source) + 50

    @property
    def least(self) -> int:
        return self.frame + min(self.text.size, _SMALLEST)


@dataclass
class _Conversation:
    """What one agent has been told and has seen so far."""

    instructions: Text | None = None
    tools: Mapping[str, ToolDefinition] = field(default_factory=dict)
    entries: list[_Entry] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)
    call_ids: set[str | None] = field(default_factory=set)
    answered: set[str | None] = field(default_factory=set)
    last_said: str = ""
    lossy: bool = False
    """The agent saw something that the telemetry lacks, such as an image."""


def briefings(graph: StepGraph, wanted: set[str], tokens: int) -> Iterator[tuple[Step, dict[str, Any]]]:
    """A JSON object for each step whose span id is wanted, of about `tokens` at most."""
    briefer = _Briefer(graph, tokens * BYTES_PER_TOKEN)
    for step in graph.steps:
        briefer.read_prompt(step)
        if step.span_id in wanted:
            yield step, briefer.brief(step)
        briefer.read_output(step)


class _Briefer:
    def __init__(self, graph: StepGraph, size: int) -> None:
        self._graph = graph
        self._size = size
        self._request = Text(graph.request) if graph.request else None
        self._conversations: dict[tuple[str, str], _Conversation] = {}
        self._outputs: dict[str, _Entry] = {}
        self._count = 0
        # Some frameworks describe a tool only on its own span.
        self._described = {name: tool for step in graph.steps for name, tool in (step.tools or {}).items()}

    def _conversation(self, step: Step) -> _Conversation:
        return self._conversations.setdefault(step.thread, _Conversation())

    def _add(self, conversation: _Conversation, source: str, text: str, step: Step | None = None) -> _Entry:
        self._count += 1
        conversation.entries.append(entry := _Entry(source, Text(text), self._count, step))
        return entry

    def read_prompt(self, step: Step) -> None:
        """Adds what a prompt has and no step recorded: users' turns, earlier traces, tools without a span."""
        conversation = self._conversation(step)
        if step.kind is not Kind.TOOL:
            conversation.tools = step.tools or conversation.tools
        conversation.lossy |= step.lossy
        prompt = step.prompt or []
        if system := [message.text for message in prompt if message.role == "system" and message.text]:
            conversation.instructions = Text("\n\n".join(system))
        for message in prompt:
            text = message_text(message)
            if text and message.role != "system" and not self._is_recorded(message, conversation):
                self._add(conversation, message.role[:20], text)

    def _is_recorded(self, message: Message, conversation: _Conversation) -> bool:
        if message.role == "user":
            return message.text == self._graph.request and not conversation.entries
        if message.calls:
            return all(call.id in conversation.call_ids for call in message.calls)
        # Frameworks append to a model's words before they show them to it again.
        echo = conversation.last_said and (message.text or "").strip().startswith(conversation.last_said)
        if echo and message.role == "assistant":
            return True
        answered = message.call_id is not None and message.call_id in conversation.answered
        return answered or message.text in conversation.texts

    def read_output(self, step: Step) -> None:
        conversation = self._conversation(step)
        if not has_content(step) and not step.error:
            return
        self._outputs[step.span_id] = self._add(conversation, _source(step), step.output_text() or "", step)
        conversation.texts.add(step.output or "")
        conversation.call_ids.update(call.id for call in step.calls)
        if step.kind is not Kind.TOOL:
            conversation.last_said = (step.output or "").strip()
        elif step.output is not None:
            conversation.answered.add(step.call_id or self._call_id_of(step))

    def _call_id_of(self, tool: Step) -> str | None:
        calls = (call for parent in self._graph.parents(tool) for call in parent.calls)
        return next((c.id for c in calls if (c.name, c.arguments) == (tool.name, tool.arguments)), None)

    def brief(self, step: Step) -> dict[str, Any]:
        fields = self._fields(step)
        focus = words_in(f"{step.output_text()} {as_text(step.arguments) or ''}")
        parents = {self._outputs.get(parent.span_id) for parent in self._graph.parents(step)}
        ranked, unseen = self._ranked(step, focus)

        room = self._size - _FRAME
        spare = room - min(sum(text.size for text in fields.values()), room * 3 // 5)
        shown = []
        for entry in ranked:
            if entry.least <= spare:
                shown.append(entry)
                spare -= entry.least
        room -= sum(entry.frame for entry in shown)

        # The lesser entries keep their least size until the main ones have all that they want.
        main = [*fields.values(), *(entry.text for entry in shown if entry in parents)]
        lesser = [entry.text for entry in shown if entry not in parents]
        held = sum(min(text.size, _SMALLEST) for text in lesser)
        sizes = fair_shares(room - held, [text.size for text in main])
        sizes += fair_shares(room - sum(sizes), [text.size for text in lesser])
        cut = {text: text.excerpt(size, focus) for text, size in zip(main + lesser, sizes, strict=True)}

        earlier = [
            {"from": entry.source, "text": cut[entry.text]} | ({"used": True} if entry in parents else {})
            for entry in sorted(shown, key=lambda entry: entry.order)
        ]
        briefing: dict[str, Any] = {name: cut[text] for name, text in fields.items()}
        own = {name: briefing.pop(name) for name in ("call", "output") if name in briefing}
        briefing["earlier"] = earlier
        lost = step.lossy
        if step.kind is not Kind.TOOL:
            lost |= step.prompt is None or self._conversation(step).lossy
        if unseen or lost or len(shown) < len(ranked):
            briefing["record_is_incomplete"] = True
        return briefing | {"step": own}

    def _fields(self, step: Step) -> dict[str, Text]:
        conversation = self._conversation(step)
        is_tool = step.kind is Kind.TOOL
        tools = ChainMap(dict(step.tools or conversation.tools), self._described)
        called = dict.fromkeys(tool_names(step))
        offered = (f"{n}: {tool.description[:300]}" for n, tool in tools.maps[0].items() if n not in called)
        used = (f"{n}: {tools[n].description} {tools[n].schema or ''}" for n in called if n in tools)
        reference = step.hints.reference or (self._graph.reference if step is self._graph.answer else None)
        fields: dict[str, Text | str | None] = {
            "instructions": None if is_tool else conversation.instructions,
            "request": self._request,
            "other_tools": None if is_tool else "\n".join(offered),
            "called_tools": "\n".join(used),
            "reference": reference,
            "call": call_text(step.name, step.arguments) if is_tool else None,
            "output": Text(step.output_text() or ""),
        }
        return {name: Text(text) if isinstance(text, str) else text for name, text in fields.items() if text}

    def _ranked(self, step: Step, focus: frozenset[str]) -> tuple[list[_Entry], bool]:
        """The entries that the step could know, the most telling first, and whether there are more."""
        import networkx as nx  # slow to import, and the whole-run method does without it

        # A tool knows only its call, and what a sub-agent inside it answered.
        history = [] if step.kind is Kind.TOOL else self._conversation(step).entries
        layers = nx.bfs_layers(self._graph.dag.reverse(copy=False), step.span_id)
        ancestors = ((span_id, depth) for depth, layer in enumerate(layers) for span_id in layer)
        distance: dict[_Entry, float] = {}
        for span_id, depth in islice(ancestors, 1, _LOOK_BACK):
            if step.kind is Kind.TOOL and depth > 1:
                break
            if span_id in self._outputs:
                distance[self._outputs[span_id]] = depth
        recorded = {entry.text.whole: entry for entry in distance}

        recent = [entry for entry in history[-_LOOK_BACK:] if _precedes(entry, step)]
        calls = 0
        for entry in reversed(recent):
            calls += entry.step is not None and entry.step.kind is not Kind.TOOL
            # The results beside the one it used are what shows that it took the wrong one.
            near = 1.5 if entry.source == "user" or not calls else 2.0 + calls
            if entry.step is None:  # another agent's output reaches this one as a message
                entry = recorded.get(entry.text.whole, entry)
            distance[entry] = min(distance.get(entry, near), near)

        def rank(entry: _Entry) -> tuple[float, int]:
            values = sum(any(map(str.isdigit, word)) for word in entry.text.words & focus)
            return min(distance[entry], 2.5) if values else distance[entry], -entry.order

        return sorted(distance, key=rank), len(history) > _LOOK_BACK


def _precedes(entry: _Entry, step: Step) -> bool:
    """Whether an entry came before the step.

    A step that was still running is no part of this one's context, unless an edge says so.
    """
    return entry.step is None or entry.step.end_ns <= step.start_ns + 1_000_000


def _source(step: Step) -> str:
    if step.kind is Kind.TOOL:
        return f"tool {call_text(step.name, step.arguments)}"[:200]
    return f"assistant {step.agent}".strip()[:200]

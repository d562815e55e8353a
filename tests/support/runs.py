"""Writes an agent's run as GenAI spans, a line for each thing that it does, and evaluates it."""

import json
from dataclasses import dataclass, field

from opentelemetry.exporter.otlp.proto.common._internal import _encode_attributes
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.core import stages
from otel_paef.model.judgement import Judgement
from otel_paef.otlp.records import PARENT_REMOTENESS_KNOWN, Origin, SpanRecord
from otel_paef.verdicts.settings import EvaluationSettings
from tests.support.sink import attributes_of

TRACE_ID = bytes(range(1, 17))
SECOND = 10**9
KEY = b"test key"


@dataclass(eq=False)
class Span:
    id: str
    parent: str
    attributes: dict
    start: int
    end: int
    error: str | None = None
    events: list = field(default_factory=list)
    links: list = field(default_factory=list)
    dropped: int = 0
    flags: int = PARENT_REMOTENESS_KNOWN
    name: str = "span"
    scope: str = ""

    def record(self):
        span = trace_pb2.Span(
            trace_id=TRACE_ID,
            span_id=bytes.fromhex(self.id),
            parent_span_id=bytes.fromhex(self.parent),
            name=self.name,
            start_time_unix_nano=self.start,
            end_time_unix_nano=self.end,
            attributes=_encode_attributes({k: v for k, v in self.attributes.items() if v is not None}),
            dropped_attributes_count=self.dropped,
            flags=self.flags,
        )
        if self.error is not None:
            span.status.code, span.status.message = trace_pb2.Status.STATUS_CODE_ERROR, self.error
        for name, attributes in self.events:
            span.events.add(name=name, attributes=_encode_attributes(attributes))
        for linked in self.links:
            span.links.add(trace_id=TRACE_ID, span_id=bytes.fromhex(linked.id))
        data = span.SerializeToString()
        scope = trace_pb2.ScopeSpans(scope={"name": self.scope}).SerializeToString() if self.scope else b""
        return SpanRecord(TRACE_ID, span.span_id, span.parent_span_id, self.flags, Origin(b"", scope), data)


class Agent:
    """`tools` maps each tool on offer to its schema. A sub-agent shares its caller's spans and clock."""

    def __init__(self, request="Help me.", tools=None, content=True, name="desk", inside=None, caller=None):
        self.spans = caller.spans if caller else []
        self.tools, self.content = tools, content
        self.history = [_text("user", request)]
        self.root = None
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        self.root = self.span(attributes, parent=inside)

    def span(self, attributes, parent=None, **fields):
        parent = parent or self.root
        start = max((span.end for span in self.spans), default=SECOND) + SECOND // 10
        span = Span(
            f"{len(self.spans) + 1:016x}", parent.id if parent else "", attributes, start, start + SECOND
        )
        vars(span).update(fields)
        self.spans.append(span)
        while parent:
            parent.end = max(parent.end, span.end)
            parent = next((other for other in self.spans if other.id == parent.parent), None)
        return span

    def user(self, text):
        self.history.append(_text("user", text))

    def say(self, text, finish="stop", **fields):
        return self._chat(_text("assistant", text), finish, **fields)

    def fail(self, error):
        return self._chat(None, None, error=error)

    def ask(self, *calls, thought=None):
        """A model call that requests these (name, arguments). Returns its span and the requests."""
        parts = [
            {
                "type": "tool_call",
                "id": f"call_{len(self.spans)}_{index}",
                "name": name,
                "arguments": arguments,
            }
            for index, (name, arguments) in enumerate(calls)
        ]
        said = _text("assistant", thought)["parts"] if thought else []
        return self._chat({"role": "assistant", "parts": said + parts}, "tool_call"), parts

    def run(self, request, result=None, error=None, **fields):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": request["name"],
            "gen_ai.tool.call.id": request["id"],
        }
        if self.content:
            attributes["gen_ai.tool.call.arguments"] = json.dumps(request["arguments"])
            attributes["gen_ai.tool.call.result"] = None if error else _as_text(result)
        self.tell(request, error or result)
        return self.span(attributes, error=error, **fields)

    def tell(self, request, result):
        part = {"type": "tool_call_response", "id": request["id"], "response": _as_text(result)}
        self.history.append({"role": "tool", "parts": [part]})

    def call(self, name, arguments, result=None, error=None, thought=None, **fields):
        model, (request,) = self.ask((name, arguments), thought=thought)
        return model, self.run(request, result, error, **fields)

    def delegate(self, task, work):
        """Calls a sub-agent as a tool. `work` scripts it and returns its report."""
        model, (request,) = self.ask(("ask_expert", {"task": task}))
        tool = self.run(request, "")
        self.history.pop()
        report = work(Agent(task, name="expert", inside=tool, caller=self))
        tool.attributes["gen_ai.tool.call.result"] = report
        self.tell(request, report)
        return model, tool

    def evaluate(self, **options):
        return evaluate(self.spans, **options)

    def _chat(self, message, finish, **fields):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": finish and [finish]}
        if self.content:
            attributes["gen_ai.input.messages"] = json.dumps(self.history)
            attributes["gen_ai.output.messages"] = message and json.dumps([message])
        if self.tools:
            offered = [{"name": name, "parameters": schema} for name, schema in self.tools.items()]
            attributes["gen_ai.tool.definitions"] = json.dumps(offered)
        self.history += [message] if message else []
        return self.span(attributes, **fields)


class Marks:
    """What a user would find on the exported spans: `marks[span]["step.verdict"]`."""

    def __init__(self, result):
        self.result, self.evaluation, self.carry = result, result.evaluation, result.carry
        self.spans = [trace_pb2.Span.FromString(record.data) for record in result.spans]

    def __getitem__(self, span):
        exported = next(other for other in self.spans if other.span_id.hex() == span.id)
        ours = attributes_of(exported).items()
        return {key.removeprefix("paef."): value for key, value in ours if key.startswith("paef.")}

    @property
    def verdict(self):
        return self.evaluation.verdict

    def verdicts(self, *spans):
        return [self[span]["step.verdict"] for span in spans]

    def checks(self, span):
        return self[span].get("step.checks", "").split(",")

    def sources(self, span):
        return set(self[span].get("step.depends_on", ()))


def evaluate(
    spans, profiles=None, judged=(), chance=None, logs=(), more_expected=False, carry=None, **settings
):
    context = stages.Context(EvaluationSettings(**settings), KEY, profiles or {})
    part = stages.TracePart(TRACE_ID, [span.record() for span in spans], logs, more_expected, carry)
    judgement = Judgement(tuple(judged), chance, threshold=0.7) if judged or chance is not None else None
    return Marks(stages.conclude(part, stages.inspect(part, context), context, judgement))


def ids(*spans):
    return {span.id for span in spans}


def _text(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def _as_text(value):
    return value if isinstance(value, str) else json.dumps(value)

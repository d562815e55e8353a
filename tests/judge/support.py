"""Small graphs and recorded runs for the judge's tests."""

import asyncio
import gzip
import json
from itertools import count

from otel_paef.assembly.step_graph import StepGraph
from otel_paef.judge.inquiry import as_admitted, inquiry_about, why_not
from otel_paef.judge.judge import Judge
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.triage import Admission
from otel_paef.model.step import Kind, Message, Step, ToolCall
from otel_paef.model.vocabulary import EdgeEvidence, StepType
from tests.support.recordings import CAPTURES

STACKS = sorted(path.name.split(".")[0] for path in CAPTURES.glob("*.truth.jsonl"))
_NESTING = (("resourceSpans", "scopeSpans", "spans"), ("resourceLogs", "scopeLogs", "logRecords"))
_trace_ids = count(1)


def capture(stack, scenario):
    """One recorded run, as OTLP/JSON lines, and its truth."""
    truths = map(json.loads, (CAPTURES / f"{stack}.truth.jsonl").read_text().splitlines())
    truth = next(truth for truth in truths if truth["scenario"] == scenario)
    lines = gzip.decompress((CAPTURES / f"{stack}.otlp.jsonl.gz").read_bytes()).splitlines()
    requests = [json.loads(line) for line in lines if truth["trace_id"].encode() in line]
    for request in requests:
        for resources, scopes, items in _NESTING:
            for scope in (scope for resource in request.get(resources, ()) for scope in resource[scopes]):
                scope[items] = [item for item in scope[items] if item.get("traceId") == truth["trace_id"]]
    return "".join(json.dumps(request) + "\n" for request in requests), truth


class Sketch:
    """Steps of one agent, one after another."""

    def __init__(self, request="Where is my parcel?", instructions="Never guess."):
        self._prompt = [Message("system", instructions), Message("user", request)]
        self._types = {}
        self._edges = []

    def add(self, step_type, kind, uses=(), **fields):
        number = len(self._types) + 1
        fields = {"agent": "support", "start_ns": number * 10**9, "end_ns": number * 10**9 + 10**8} | fields
        if kind is Kind.MODEL:
            fields = {"prompt": self._prompt} | fields
            self._prompt = []
        step = Step(kind, span_id=f"{number:016x}", **fields)
        self._types[step] = step_type
        self._edges += [(source, step) for source in uses]
        return step

    def call(self, name, arguments=None, result="done", uses=(), **fields):
        """A model call and the tool that it asks for."""
        call = ToolCall(f"call-{len(self._types)}", name, arguments or {})
        asker = self.add(StepType.TOOLSEL, Kind.MODEL, uses, calls=[call], **fields)
        own = {"name": name, "call_id": call.id, "arguments": call.arguments, "output": result}
        tool = self.add(StepType.EXEC, Kind.TOOL, [asker], **own)
        self._prompt = [Message("assistant", None, (call,)), Message("tool", result, call_id=call.id)]
        return asker, tool

    def says(self, text):
        self._prompt.append(Message("user", text))

    def reply(self, text="It is on its way.", uses=(), **fields):
        return self.add(StepType.SYNTH, Kind.MODEL, uses, output=text, **fields)

    def graph(self, **fields):
        fields = {"trace_id": f"{next(_trace_ids):032x}", "service": "shop", "agent": "support"} | fields
        zeros = dict.fromkeys(self._types, 0)
        graph = StepGraph(list(self._types), self._types, zeros, zeros, **fields)
        for source, step in self._edges:
            graph.link(source, step, EdgeEvidence.VALUE)
        return graph


def one_reply(text="It is on its way."):
    sketch = Sketch()
    sketch.reply(text)
    return sketch.graph()


def assessed(server, *graphs, at_once=False, findings=(), **settings):
    """The judgement of each graph, and the judge's usage."""
    settings = JudgeSettings(**{"url": server.url, "model": "scripted"} | settings)

    async def assess(judge, graph):
        if reason := why_not(graph, "", findings, settings):
            judge.usage.runs[reason] += 1
            return None
        outcome = await judge.ask(inquiry_about([graph], settings))
        judge.usage.runs[outcome.status] += 1
        judgement = outcome.judgements.get(graph.trace_id)
        return judgement and as_admitted(judgement, Admission(), settings)

    async def main():
        judge = Judge(settings)
        try:
            runs = (assess(judge, graph) for graph in graphs)
            return await asyncio.gather(*runs) if at_once else [await run for run in runs], judge.usage
        finally:
            await judge.aclose()

    return asyncio.run(main())


def judged(server, *graphs, **options):
    """The findings for each graph when it is graded step by step, and the judge's usage."""
    judgements, usage = assessed(server, *graphs, method="step", **options)
    return [list(judgement.findings) if judgement else [] for judgement in judgements], usage

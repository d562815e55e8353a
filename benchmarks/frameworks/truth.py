"""Derives the truth from the script, without the product's own reading of spans.

A model span is one that was open when the model heard a request. A tool span bears the tool's
name and starts between that request and the next.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from benchmarks.frameworks.scenarios import Call, Scenario, Turn
from benchmarks.frameworks.stacks import Stack
from benchmarks.frameworks.tools import TOOLS

_MODEL = {"LLM", "chat", "generate_content", "call_llm", "generation", "CHAT_MODEL"}
_MODEL |= {"litellm_request", "raw_gen_ai_request", "haystack.agent.step.llm"}
_TOOL = {"TOOL", "execute_tool", "tools/call", "tool", "haystack.agent.step.tool"}
_KIND_KEYS = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "langfuse.observation.type",
    "mlflow.spanType",
)
_TOOL_NAMES = {"ask_crew_planner", *(function.__name__ for function in TOOLS)}
"""A span of such a name is a tool's, even if its tracer gives it no type."""
_NO_LATER_REQUEST = 2**63


@dataclass(frozen=True)
class Span:
    trace_id: str
    span_id: str
    parent_id: str
    start: int
    end: int
    kinds: frozenset[str]
    label: str
    text: str


def read_spans(lines: Iterable[str]) -> list[Span]:
    spans = []
    for line in lines:
        for resource in json.loads(line).get("resourceSpans", ()):
            for raw in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
                values = {a["key"]: a["value"].get("stringValue") for a in raw.get("attributes", ())}
                kinds = {(values.get(key) or "").strip('"') for key in _KIND_KEYS}
                kinds |= {"TOOL"} if raw["name"] in _TOOL_NAMES else set()
                if "litellm.call_id" in values and raw["name"] != "litellm_request":
                    kinds = set()  # the caller's span, which LiteLLM has written on
                spans.append(
                    Span(
                        raw["traceId"],
                        raw["spanId"],
                        raw.get("parentSpanId", ""),
                        int(raw["startTimeUnixNano"]),
                        int(raw["endTimeUnixNano"]),
                        frozenset(filter(None, {*kinds, *raw["name"].split()})),
                        f"{raw['name']} {values.get('tool.name') or values.get('haystack.tool.name')}",
                        json.dumps(raw),
                    )
                )
    return sorted(spans, key=lambda span: span.start)


def _tool_spans(call: Call, turn: Turn, window: list[Span]) -> list[Span]:
    """The spans of one call, outermost first."""
    if turn.hands_off:
        named = [span for span in window if span.kinds & _TOOL]
    else:
        named = [span for span in window if span.kinds & _TOOL and call.tool in span.label]
    ids = {span.span_id for span in named}
    outer = [span for span in named if span.parent_id not in ids]
    twins = [other for other in turn.calls if other.tool == call.tool]
    if len(twins) > 1:
        matching = [s for s in outer if all(str(v) in s.text for v in call.arguments.values())]
        outer = matching or outer[twins.index(call) :]
    nested = outer[:1]
    for span in named:
        if span.parent_id in {member.span_id for member in nested}:
            nested.append(span)
    return nested


def _step(spans: list[Span], **fields: Any) -> dict[str, Any]:
    others = {"alt_span_ids": [span.span_id for span in spans[1:]]} if spans[1:] else {}
    return {"span_id": spans[0].span_id, **others, **fields}


def derive(stack: Stack, scenario: Scenario, times: list[int], spans: list[Span]) -> dict[str, Any]:
    def model_spans(moment: int) -> list[Span]:
        previous = max((time for time in times if time < moment), default=0)
        started = [s for s in spans if s.kinds & _MODEL and previous < s.start <= moment]
        # LlamaIndex ends a streamed call's span before the request goes out.
        return [span for span in started if span.end >= moment] or started[-1:]

    trace_id = model_spans(times[0])[0].trace_id
    spans = [span for span in spans if span.trace_id == trace_id]
    steps: dict[str, dict[str, Any]] = {}
    stand_ins: dict[str, str] = {}
    notes: list[str] = []
    roots = scenario.root.split()
    tool_number = 0
    for number, moment in enumerate(times):
        turn, asker = scenario.turns[min(number, len(scenario.turns) - 1)], f"m{number}"
        if number >= len(scenario.turns):
            notes.append("the framework asked the model again")
            roots += [asker] if f"m{number - 1}" in roots else []
        types = ["TOOLSEL", "PARAMGEN"] if turn.calls else ["SYNTH"]
        if turn.hands_off or turn.http_status != 200:
            types = ["PLAN", "TOOLSEL", "PARAMGEN", *([] if turn.calls else ["SYNTH"])]
        needs = turn.needs.split() if scenario.content else None
        if found := model_spans(moment):
            steps[asker] = _step(found, kind="model", types=types, needs=needs)
        else:
            notes.append(f"no span for model call {number}")
        until = times[number + 1] if number + 1 < len(times) else _NO_LATER_REQUEST
        window = [span for span in spans if moment < span.start < until]
        for call in turn.calls:
            name, tool_number = f"t{tool_number}", tool_number + 1
            needs = [asker]
            if turn.hands_off and not stack.transfers:
                needs.append(f"m{len(scenario.turns) - 2}")
            if found := _tool_spans(call, turn, window):
                steps[name] = _step(
                    found,
                    kind="tool",
                    types=["EXEC"],
                    tool_name=call.tool,
                    tool_state=call.state,
                    needs=needs,
                    **({"control": True} if turn.hands_off and stack.transfers else {}),
                )
            else:
                stand_ins[name] = needs[-1]
                notes.append(f"no tool span for the call of {call.tool}")
        if not turn.calls and (found := _tool_spans(Call("final_answer", {}), turn, window)):
            steps[f"end{number}"] = _step(
                found, kind="tool", types=["EXEC"], tool_name="final_answer", control=True, needs=[]
            )
    if len(times) < len(scenario.turns):
        notes.append("the framework ended the run early")

    def ids(names: Iterable[str], with_duplicates: bool = False) -> list[str]:
        found = [steps[name] for name in names if name in steps]
        duplicates = [i for step in found for i in step.get("alt_span_ids", ()) if with_duplicates]
        return [step["span_id"] for step in found] + duplicates

    for step in steps.values():
        if step["needs"] is not None:
            step["needs"] = ids(stand_ins.get(name, name) for name in step["needs"])
    not_clean = {*roots, *scenario.propagated.split(), *scenario.unscored.split()}
    clean = [name for name in steps if name not in not_clean and not name.startswith("end")]
    return {
        "trace_id": trace_id,
        "scenario": scenario.name,
        "content": scenario.content,
        # A recovery that the framework never allowed is neither a pass nor a scripted failure.
        "failed": bool(roots) if roots or len(times) >= len(scenario.turns) else None,
        "root_cause_span_ids": ids((stand_ins.get(name, name) for name in roots), True),
        "propagated_span_ids": ids(scenario.propagated.split()),
        "clean_span_ids": ids(clean, True),
        "steps": list(steps.values()),
        **({"notes": notes} if notes else {}),
    }

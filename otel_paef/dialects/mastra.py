"""Mastra, whose `chat` span has no reply, and only a preview of the prompt.

The reply is on the `model_step` around it, or in that step's chunks if the step was suspended. The whole
prompt is the input of the processors that ran just before it.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import filterfalse
from typing import Any

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, Parents, RawPrompt
from otel_paef.dialects.loose import as_dict, as_list, first, first_text, parse_value
from otel_paef.dialects.model_call import fill_output, read_json
from otel_paef.model.step import Kind, Step, ToolDefinition, as_text
from otel_paef.otlp.span import Span

_TYPE = "mastra.span.type"
_RESUMED = "mastra.metadata.resumed"
_RESULT = "gen_ai.tool.call.result"
_PROMPT, _REPLY = "mastra.processor_run.input", "mastra.model_step.output"
_EARLIER = "mastra.earlier_steps"
"""`gather` puts these three on the `chat` span."""
_CUT = re.compile(r"\[MaxDepth\]|…\[truncated\]|\[…\d+ more items\]|\d more keys omitted")
_PREVIEW = re.compile(r"\[(?:tool(?:-result)?: [^\]]{1,200}|image|file|reasoning)\]")


def identify(span: Span) -> Step | None:
    if span.text(_TYPE) in ("processor_run", "scorer_run"):
        return Step(Kind.OTHER, reviews=True)
    return genai.identify(span)


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    children: defaultdict[Span | None, list[Span]] = defaultdict(list)
    for span in sorted(found, key=lambda span: span.start_ns):
        children[parents[span]].append(span)
    results = {call_id: span.text(_RESULT) for span in found if (call_id := span.text("gen_ai.tool.call.id"))}
    run_of: dict[Span | None, Span] = {}
    members: defaultdict[Span, list[Span]] = defaultdict(list)
    for span, parent in parents.items():
        step, run = found.get(span), run_of.get(parent)
        if step and step.kind is Kind.AGENT:
            if run is parent and run is not None and span.attributes.get(_RESUMED):
                step.kind, step.name = Kind.OTHER, ""  # the same turn goes on, after an approval
            else:
                run = span
        if run:
            run_of[span] = run
            if step:
                members[run].append(span)
        if step and parent and span.text(_TYPE) == "model_inference":
            _gather_call(span, step, parent, children[parent], results)
    for spans in children.values():
        _recount([span for span in spans if span.text(_TYPE) == "model_step"], children)
    for run, spans in members.items():
        _list_tools(run, spans, found)
        _mark_stop(spans, found)


def _gather_call(
    span: Span, step: Step, around: Span, beside: Sequence[Span], results: Mapping[str, str | None]
) -> None:
    attributes = span.attributes
    if attributes.get(_RESUMED) and attributes.keys() & {genai.INPUT, genai.OUTPUT} == {genai.OUTPUT}:
        step.kind, step.name = Kind.OTHER, ""  # a copy of the call that was approved
        return
    inputs = (other.text(_PROMPT) or "" for other in reversed(beside) if other.start_ns <= span.start_ns)
    if text := next((text for text in inputs if text.startswith('{"prompt":')), None):
        attributes[_PROMPT] = _with_whole_results(text, results) if _CUT.search(text) else text
    elif not around.attributes.get("mastra.model_step.step_index"):
        # No span of this run holds what the previews of a first prompt stand for.
        step.continues = _PREVIEW.search(span.text(genai.INPUT) or "") is not None
    attributes[_REPLY] = parse_value(around.text(_REPLY)) or _reply_from_chunks(beside)


def _recount(steps: Sequence[Span], children: Mapping[Span | None, Sequence[Span]]) -> None:
    """Gives each call with only a preview the requests and results of the steps before it."""
    earlier: list[Any] = []
    for around in steps:
        inside = children.get(around, ())
        for span in inside:
            if _REPLY in span.attributes and _PROMPT not in span.attributes:
                span.attributes[_EARLIER] = earlier.copy()
        results = {span.text("gen_ai.tool.call.id"): span.text(_RESULT, "error.message") for span in inside}
        if calls := _calls(as_dict(parse_value(around.text(_REPLY)))):
            earlier.append({"role": "assistant", "tool_calls": calls})
            call_ids = (first_text(call, "toolCallId") for call in calls)
            earlier += ({"role": "tool", "toolCallId": i, "content": results.get(i)} for i in call_ids)


def _with_whole_results(text: str, results: Mapping[str, str | None]) -> str | None:
    """Puts the tools' whole results into a prompt.

    Mastra cuts values at a depth that a result reaches sooner in a prompt than on its own span.
    """
    request = parse_value(text)
    for message in as_list(as_dict(request).get("prompt")):
        for part in map(as_dict, as_list(as_dict(message).get("content"))):
            whole = results.get(first_text(part, "toolCallId") or "")
            if whole and _CUT.search(as_text(part.get("output")) or ""):
                part["output"] = whole
    return as_text(request)


def _reply_from_chunks(spans: Sequence[Span]) -> dict[str, Any]:
    chunks = [as_dict(parse_value(span.text("mastra.model_chunk.output"))) for span in spans]
    # The chunks of the model's reasoning have a `text` too, so only its calls are taken.
    calls = {as_text(c.get("toolCallId")): c for c in chunks if first(c, "toolInput", "args") is not None}
    return {"toolCalls": list(calls.values())} if calls else {}


def _list_tools(run: Span, spans: Sequence[Span], found: Mapping[Span, Step]) -> None:
    """Reads the tools on offer.

    It lists tools by name alone, and without those that a processor adds later.
    """
    names = as_list(parse_value(run.text("gen_ai.tool.definitions")))
    if names and all(isinstance(name, str) and not _CUT.search(name) for name in names):
        tools = dict.fromkeys(names, ToolDefinition("", None))
        for span in spans:
            if found[span].kind is Kind.TOOL:
                tools[found[span].name] = ToolDefinition(span.text("gen_ai.tool.description") or "", None)
        found[run].tools = tools


def _mark_stop(spans: Sequence[Span], found: Mapping[Span, Step]) -> None:
    """Marks the calls at which a run was suspended, aborted, blocked, or handed to the client."""
    outcomes = [(span, _outcome(span)) for span in spans if span.text(_TYPE) == "agent_run"]
    calls = [span for span in spans if found[span].kind in (Kind.MODEL, Kind.TOOL)]
    suspended = {first_text(outcome, "toolCallId") for _, outcome in outcomes} - {None}
    for span in calls:
        if span.text("gen_ai.tool.call.id") in suspended and _RESULT not in span.attributes:
            found[span].interrupted = not span.failed
    if not outcomes:
        return
    run, outcome = max(outcomes, key=lambda pair: pair[0].start_ns)
    last = max(calls, key=lambda span: span.end_ns, default=run)
    models = (span.start_ns for span in calls if found[span].kind is Kind.MODEL)
    last_asked = max(models, default=run.start_ns)
    waits = any(s.text(_TYPE) == "client_tool_call" and s.start_ns >= last_asked for s in spans)
    if waits or outcome.get("status") in ("suspended", "aborted") or outcome.get("tripwire"):
        found[last].interrupted |= not last.failed


def _outcome(run: Span) -> dict[str, Any]:
    return as_dict(parse_value(run.text("mastra.agent_run.output")))


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = genai.fill(span, step)
    if step.kind is Kind.AGENT:
        step.output = step.output or first_text(_outcome(span), "text")
        return prompt
    contents = (span.text(key) or "" for key in (_RESULT, _PROMPT, genai.INPUT))
    step.lossy |= _CUT.search(next(filter(None, contents), "")) is not None
    if step.kind is not Kind.MODEL:
        return prompt
    if step.output is None and not step.calls and (reply := as_dict(span.attributes.get(_REPLY))):
        _fill_reply(step, reply)
    whole = as_list(as_dict(read_json(step, span.text(_PROMPT))).get("prompt"))
    if whole or not prompt:
        return whole or None
    earlier = as_list(span.attributes.get(_EARLIER))
    step.lossy |= _CUT.search(as_text(earlier) or "") is not None
    return [*filterfalse(_is_preview, prompt), *earlier]


def _calls(reply: dict[str, Any]) -> list[dict[str, Any]]:
    calls = filter(None, map(as_dict, as_list(reply.get("toolCalls"))))
    return [call | {"arguments": first(call, "args", "toolInput")} for call in calls]


def _fill_reply(step: Step, reply: dict[str, Any]) -> None:
    calls = _calls(reply)
    text = reply.get("text") or as_text(reply.get("object")) or (None if calls else reply.get("text"))
    fill_output(step, [{"role": "assistant", "content": text, "tool_calls": calls}])


def _is_preview(message: Any) -> bool:
    """Whether it only names a call or a result, whose content is on other spans."""
    texts = [first_text(as_dict(part), "content") or "" for part in as_list(as_dict(message).get("parts"))]
    return any(texts) and not _PREVIEW.sub("", "".join(texts)).strip()


DIALECT = Dialect(identify, fill, marks=(_TYPE,), gather=gather)

"""Downloads of traces that other emitters sent to Langfuse, written in the shapes of its own samples."""

import json

import pytest

from otel_paef.config.loading import Settings
from otel_paef.offline.evaluator import FileEvaluator
from tests.support.commands import command

QUESTION = {"role": "user", "content": "Where are orders A-1042 and A-1043?"}
ARGUMENTS = {"id": "A-1042"}
CALL = {"id": "c1", "type": "function", "function": {"name": "get_order", "arguments": json.dumps(ARGUMENTS)}}
SHIPPED, DOWN = '{"status": "shipped"}', '{"error": "503 Service Unavailable"}'
REPLY = {"role": "assistant", "content": "It has shipped."}


def observation(kind, name, given=None, returned=None, attributes=None, metadata=None, **fields):
    content = {"input": given, "output": returned, "metadata": {"attributes": attributes} | (metadata or {})}
    texts = {key: v if isinstance(v, str | None) else json.dumps(v) for key, v in content.items()}
    return {"type": kind, "name": name, "level": "DEFAULT"} | texts | fields


@pytest.fixture
def download(tmp_path):
    def save(*observations):
        def placed(number, start, end, parent):
            times = {"startTime": f"2025-05-01T12:00:{start:02}Z", "endTime": f"2025-05-01T12:00:{end:02}Z"}
            return times | {"id": f"{number:016x}", "traceId": "ab" * 16, "parentObservationId": parent}

        root = placed(99, 0, 2 * len(observations) + 1, None) | observation("SPAN", "run")
        rest = [placed(n, 2 * n - 1, 2 * n, root["id"]) | each for n, each in enumerate(observations, 1)]
        path = tmp_path / "download.json"
        path.write_text(json.dumps({"observations": [root, *rest], "scores": []}))
        return path

    return save


def inspected(path):
    with FileEvaluator([path], Settings()) as traces:
        (trace,) = traces
    return trace.result.evaluation, trace.inspection.graph.steps


def koog(result):
    request = {"content": json.dumps([{"function": CALL["function"], "id": "c1"}], separators=",:")}
    asked = [request | {"role": "assistant", "finish_reason": "tool_calls"}]
    history = [QUESTION, request | {"role": "tool"}, {"role": "tool", "content": result}]
    names = {"gen_ai.tool.name": "get_order", "gen_ai.tool.call.id": "c1"}
    yield observation("GENERATION", "llm.chat", [QUESTION], asked)
    yield observation("SPAN", "tool.get_order", ARGUMENTS, result, names)
    yield observation("GENERATION", "llm.chat", history, [REPLY])


def langgraph_js(result):
    asked = {"role": "assistant", "content": "", "tool_calls": [CALL]}
    history = [QUESTION, asked, {"role": "get_order", "content": result, "additional_kwargs": {}}]
    message = {"lc": 1, "kwargs": {"content": result, "tool_call_id": "c1"}}
    yield observation("GENERATION", "ChatOpenAI", [QUESTION], asked, metadata={"langgraph_node": "model"})
    yield observation("SPAN", "get_order", ARGUMENTS, message, metadata={"langgraph_node": "tools"})
    yield observation("GENERATION", "ChatOpenAI", history, REPLY, metadata={"langgraph_node": "model"})


def beeai(result):
    def event(target, kind, given=None, returned=None, **more):
        attributes = {"target": target, "openinference.span.kind": kind} | more
        scope = {"scope": {"name": "openinference.instrumentation.beeai"}}
        return observation("SPAN", target, given, returned, attributes, scope, endTime="2025-05-01T12:00:19Z")

    parameters = {"tool.parameters": json.dumps(ARGUMENTS)}
    written = {"role": "assistant", "content": f"Function Name: get_order\nFunction Input: {ARGUMENTS}"}
    yield event("backend.openai.chat.start", "LLM", [QUESTION])
    yield event("backend.openai.chat.success", "LLM", None, [written])
    yield event("tool.custom.getorder.start", "TOOL", **parameters)
    yield event("tool.custom.getorder.success", "TOOL", None, result, **parameters)
    yield event("tool.custom.getorder.finish", "TOOL")
    yield event("agent.react.update", "AGENT", None, result, **{"tool.name": "get_order"})
    yield event("backend.openai.chat.start", "LLM", [QUESTION, written])
    yield event("backend.openai.chat.success", "LLM", None, [REPLY])
    yield event("backend.openai.chat.finish", "LLM")


@pytest.mark.parametrize("emitter", [koog, langgraph_js, beeai])
@pytest.mark.parametrize(("result", "verdict"), [(SHIPPED, "ok"), (DOWN, "failed")])
def test_an_untyped_observation_can_be_a_tool_call(download, emitter, result, verdict):
    evaluation, (_, tool, _) = inspected(download(*emitter(result)))
    assert [step.type for step in evaluation.steps] == ["TOOLSEL", "EXEC", "SYNTH"]
    assert (evaluation.verdict, tool.name, tool.arguments) == (verdict, "get_order", ARGUMENTS)


def test_the_claude_agent_sdks_parallel_calls_keep_their_own_results(download):
    orders = ("A-1042", "A-1043")
    blocks = [
        {"type": "tool_use", "id": order, "name": "get_order", "input": {"id": order}} for order in orders
    ]
    asks = [
        observation("GENERATION", "turn", QUESTION, {"role": "assistant", "content": [b]}) for b in blocks
    ]
    tools = [observation("TOOL", "get_order", {"input": {"id": o}}, f"{o} has shipped") for o in orders]
    _, steps = inspected(download(*asks, *tools, observation("GENERATION", "turn", None, REPLY)))
    assert [(step.arguments["id"], step.output) for step in steps[2:4]] == [
        (order, f"{order} has shipped") for order in orders
    ]


@pytest.mark.parametrize("key", ["gen_ai.response.finish_reasons", "llm.finish_reason"])
@pytest.mark.parametrize(("reason", "verdict"), [('["length"]', "failed"), ("stop", "ok")])
def test_a_finish_reason_is_among_the_original_attributes(download, key, reason, verdict):
    evaluation, _ = inspected(download(observation("GENERATION", "chat", [QUESTION], REPLY, {key: reason})))
    assert evaluation.verdict == verdict


SCHEMA = {"type": "object", "required": ["order_id"]}
DEFINITION = {"name": "get_order", "description": "Finds an order", "parameters": SCHEMA}


@pytest.mark.parametrize(
    "fields",
    [
        {"attributes": {"gen_ai.tool.definitions": json.dumps([DEFINITION])}},
        {"attributes": {"llm.tools.0.tool.json_schema": json.dumps({"function": DEFINITION})}},
        {"toolDefinitions": {"get_order": json.dumps({"description": "", "parameters": json.dumps(SCHEMA)})}},
    ],
)
def test_tool_definitions_are_kept(download, fields):
    _, (model,) = inspected(download(observation("GENERATION", "chat", [QUESTION], REPLY, **fields)))
    assert json.loads(model.tools["get_order"].schema) == SCHEMA


def test_tool_calls_may_be_listed_beside_the_output(download):
    listed = {
        "toolCallNames": ["get_order"],
        "toolCalls": [json.dumps({"id": "c1", "arguments": '{"id": 1}'})],
    }
    _, (model,) = inspected(download(observation("GENERATION", "chat", [QUESTION], **listed)))
    assert model.calls == [("c1", "get_order", {"id": 1})]


def test_a_large_traces_download_has_only_the_names_of_calls(download):
    ask = observation("GENERATION", "chat", toolCallNames=["get_order"])
    tool = observation("TOOL", "get_order")
    path = download(*[ask, tool] * 6, observation("GENERATION", "chat"))
    evaluation, _ = inspected(path)
    assert (evaluation.verdict, evaluation.steps[0].type) == ("ok", "TOOLSEL")
    assert "350 observations" in " ".join(command("doctor", path).stdout.split())

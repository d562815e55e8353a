import json

import pytest

from tests.otlp.messages import json_request, json_span
from tests.support.commands import command
from tests.support.judge import grades, scripted_judge
from tests.support.recordings import CAPTURES, only, rewrite, truncate_values


def doctor(*arguments, exit_code=0, env=None):
    return command("doctor", *arguments, env=env, exit_code=exit_code)


def gaps(*paths):
    sources = json.loads(doctor(*paths, "--json").stdout)["sources"]
    return {gap["gap"]: gap for source in sources for gap in source["gaps"]}


@pytest.fixture
def run(recordings, tmp_path):
    def copy(stack, scenario="healthy", **changes):
        folder = recordings if (recordings / f"{stack}.truth.jsonl").exists() else CAPTURES
        return rewrite(folder, stack, tmp_path, only(folder, stack, scenario), **changes)

    return copy


def without(*prefixes):
    def edit(span):
        span["attributes"] = [a for a in span["attributes"] if not a["key"].startswith(prefixes)]
        return span

    return edit


def dropping(name):
    return lambda span: None if span["name"].startswith(name) else span


@pytest.mark.parametrize(
    ("stack", "setting"),
    [
        ("adk", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        ("adk_legacy", "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true"),
        ("anthropic", "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"),
        ("haystack", "HAYSTACK_CONTENT_TRACING_ENABLED=true"),
        ("langfuse", "capture_input"),
        ("langsmith", "LANGSMITH_HIDE_INPUTS"),
        ("litellm", "turn_off_message_logging"),
        ("mlflow", "mlflow.tracing.configure"),
        ("agent_framework", "ENABLE_SENSITIVE_DATA=true"),
        ("crewai", "OPENINFERENCE_HIDE_INPUTS"),
        ("langgraph", "OPENINFERENCE_HIDE_INPUTS"),
        ("langgraph_openllmetry", "TRACELOOP_TRACE_CONTENT=true"),
        ("llamaindex", "OPENINFERENCE_HIDE_INPUTS"),
        ("openai_agents_double", "OPENAI_AGENTS_TRACE_INCLUDE_SENSITIVE_DATA"),
        ("openai_v2_logs", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true"),
        ("pydantic_ai", "include_content=True"),
        ("smolagents", "OPENINFERENCE_HIDE_INPUTS"),
        ("strands_latest", "gen_ai_unredacted_attributes"),
        ("vercel_ai_6", "experimental_telemetry: {"),
        ("vercel_ai_7", "Pass telemetry: {"),
    ],
)
def test_names_the_frameworks_own_content_setting(run, stack, setting):
    found = gaps(run(stack, "tool_error_ignored_no_content"))
    assert list(found) == ["content"]
    assert setting in found["content"]["fix"]
    never = {
        "openai_v2_logs": "tool_definitions",
        "anthropic": "tool_definitions",
        "langfuse": "finish_reasons",
    }
    assert set(gaps(run(stack))) <= {never.get(stack)}


@pytest.mark.parametrize(
    ("stack", "scenario", "changes", "gap", "advice"),
    [
        ("langgraph", "long_healthy", {}, "attributes", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=4096"),
        ("strands", "healthy", {}, "tool_definitions", "gen_ai_tool_definitions"),
        ("openai_agents", "healthy", {}, "finish_reasons", "openinference-instrumentation-openai"),
        ("openai_v2_logs", "healthy", {"logs": False}, "logs", "LoggerProvider"),
        (
            "langgraph",
            "parallel_same_tool",
            {"edit": without("input", "llm", "output", "meta")},
            "call_ids",
            "call.id",
        ),
        ("adk", "healthy", {"edit": truncate_values(500)}, "whole_values", "end at 500 characters"),
        ("strands", "healthy", {"edit": lambda s: s | {"droppedEventsCount": 3000}}, "events", "LIMIT=8192"),
        ("crewai", "healthy", {"edit": dropping("ChatCompletion")}, "model_spans", "instrumentation-openai"),
        ("adk", "healthy", {"edit": dropping("execute_tool")}, "tool_spans", "execute_tool"),
        ("pydantic_ai", "healthy", {"edit": dropping("invoke_agent")}, "root", "shutdown()"),
        ("strands", "healthy", {"edit": dropping("execute_event_loop")}, "parents", "Filter spans after"),
        ("adk", "healthy", {"edit": without("gen_ai.input")}, "prompts", "SPAN_ONLY"),
        ("adk", "healthy", {"edit": without("gen_ai.output")}, "outputs", "SPAN_ONLY"),
    ],
)
def test_finds_a_gap_and_its_fix(run, stack, scenario, changes, gap, advice):
    assert advice in gaps(run(stack, scenario, **changes))[gap]["fix"]


def test_a_tool_that_starts_its_own_trace_is_broken_context(run):
    def detach(span):
        if span["name"].startswith("execute_tool"):
            span |= {"traceId": span["spanId"] * 2, "parentSpanId": ""}
        return span

    found = gaps(run("pydantic_ai", edit=detach))

    assert list(found) == ["context"]
    assert found["context"]["traces"] == 3


def test_a_model_call_whose_span_was_lost_is_a_missing_step(run):
    def lose_first_call(span):
        text = json.dumps(span)
        return None if span["name"].startswith("chat") and "tool_call_response" not in text else span

    assert list(gaps(run("pydantic_ai", edit=lose_first_call))) == ["steps"]


@pytest.mark.parametrize("scenario", ["unknown_tool", "model_error", "empty_ok", "handoff", "truncated"])
@pytest.mark.parametrize("stack", ["agent_framework", "langgraph"])
def test_what_the_agent_does_is_no_gap(run, stack, scenario):
    assert "Nothing is missing." in doctor(run(stack, scenario)).stdout


def test_other_traces_are_a_gap_only_when_there_is_no_run(run, tmp_path):
    web = tmp_path / "web.json"
    web.write_text(json.dumps(json_request(json_span())))

    assert list(gaps(web)) == ["agent_spans"]
    assert gaps(web, run("adk")) == {}
    assert doctor(web, run("adk")).stdout.startswith("1 agent run, 1 other trace\n")


def test_a_service_name_is_asked_for_and_stays_text(tmp_path):
    call = json_span(attributes=[{"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}}])
    request, path = json_request(call), tmp_path / "call.json"
    path.write_text(json.dumps(request))
    assert "service_name" in gaps(path)

    name = {"key": "service.name", "value": {"stringValue": "desk\x1b[2J"}}
    request["resourceSpans"][0]["resource"] = {"attributes": [name]}
    path.write_text(json.dumps(request))
    assert "service_name" not in gaps(path)
    assert "desk\\x1b[2J" in doctor(path).stdout


def test_quotes_no_content_and_asks_no_judge(run):
    path = run("strands", "tool_error_ignored", edit=truncate_values(150))
    with scripted_judge(grades) as judge:
        settings = {"PAEF_JUDGE_URL": judge.url, "PAEF_JUDGE_MODEL": "any"}
        printed = doctor(path, env=settings).output + doctor(path, "--json", env=settings).output
        assert not judge.asked

    assert "cut off" in printed
    assert not any(content in printed for content in ("WTG", "88.4410", "dispatch", "book_crew"))


def test_bad_input_is_named(run, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("not a trace")
    assert "notes.txt is not a trace file" in doctor(notes, exit_code=2).stderr

    damaged = tmp_path / "damaged.jsonl"
    damaged.write_text(json.dumps(json_request(json_span())) + '\n{"resourceSpans": [\n')
    assert "could not read 1 place" in doctor(damaged).stderr


def renaming(old, new):
    def edit(span):
        for attribute in span["attributes"]:
            attribute["key"] = attribute["key"].replace(old, new)
        return span

    return edit


def test_content_under_unknown_names_is_told_from_no_content(run):
    def moved(span):
        return renaming("gen_ai.tool.call.", "acme.")(renaming(".messages", "_messages")(span))

    found = gaps(run("pydantic_ai", edit=moved))

    assert "content" not in found
    assert "gen_ai.input_messages" in found["unread_content"]["fix"]
    assert "unread_content" not in gaps(run("pydantic_ai", "healthy_no_content"))


def test_an_unknown_emitter_is_named_beside_the_agents_that_are_read(run, tmp_path):
    attributes = [{"key": "acme.llm.prompt", "value": {"stringValue": "a secret question"}}]
    spans = [{"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "ask", "attributes": attributes}]
    request = {"resourceSpans": [{"scopeSpans": [{"scope": {"name": "acme-tracer"}, "spans": spans}]}]}
    (tmp_path / "acme.json").write_text(json.dumps(request))

    printed = " ".join(doctor(tmp_path / "acme.json", run("pydantic_ai")).stdout.split())

    assert "unrecognised instrumentation acme-tracer" in printed
    assert "They have acme.llm.prompt." in printed
    assert "secret" not in printed


def saved_span(tmp_path, scope, name, attributes):
    span = {"trace_id": "ab" * 16, "span_id": "cd" * 8, "name": name, "scope": scope, "start_time": 1e9}
    path = tmp_path / "span.json"
    path.write_text(json.dumps([span | {"attributes": {"gen_ai.operation.name": "chat"} | attributes}]))
    return path


@pytest.mark.parametrize(("size", "by_tempo"), [(2048, True), (1000, False)])
def test_values_that_end_at_tempos_limit_in_bytes(tmp_path, size, by_tempo):
    prompt = json.dumps([{"role": "user", "content": "très bien " * 500}], ensure_ascii=False)
    cut = {"gen_ai.input.messages": prompt.encode()[:size].decode(errors="ignore")}
    fix = gaps(saved_span(tmp_path, "app", "chat", cut))["whole_values"]["fix"]
    assert ("max_attribute_bytes" in fix) is by_tempo


def test_a_tool_loop_in_one_span_lacks_its_tool_spans(tmp_path):
    loop = [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "get_order"}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "shipped"}]},
        {"role": "assistant", "parts": [{"type": "text", "content": "It has shipped."}]},
    ]
    content = {"gen_ai.input.messages": '["Where is it?"]', "gen_ai.output.messages": json.dumps(loop)}
    path = saved_span(tmp_path, "Experimental.Microsoft.Extensions.AI", "chat", content)
    assert "UseFunctionInvocation" in gaps(path)["tool_spans"]["fix"]


def test_quarkus_without_content(tmp_path):
    path = saved_span(tmp_path, "io.quarkus.opentelemetry", "completion m", {})
    assert "include-prompt" in gaps(path)["content"]["fix"]

"""A recorded run in which the model tracks the wrong one of two parcels. No rule can see that."""

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from otel_paef.dialects.identity import CONVERSATION_KEYS
from otel_paef.otlp.json_codec import from_json
from otel_paef.otlp.wire import Signal
from tests.judge.support import STACKS, capture
from tests.support.commands import printed
from tests.support.judge import order_checker, scripted_judge
from tests.support.sidecar import Serve
from tests.support.sink import Received, Sink, attributes_of, eventually

JUDGES_WORDS = "It should track"


def requests_in(text):
    for line in text.splitlines():
        signal = Signal.LOGS if "resourceLogs" in line[:20] else Signal.TRACES
        yield Received(signal, from_json(signal, line.encode()).request, {})


def spans_in(text):
    return [span for request in requests_in(text) for span in request.spans]


def events_in(requests):
    logs = (ExportLogsServiceRequest.FromString(r.body) for r in requests if r.signal is Signal.LOGS)
    scopes = (scope for log in logs for resource in log.resource_logs for scope in resource.scope_logs)
    return [r for scope in scopes for r in scope.log_records if r.event_name == "gen_ai.evaluation.result"]


def top_of(spans):
    return next(found for found in map(attributes_of, spans) if "paef.trace.verdict" in found)


def analyze(folder, traces, *flags, env=None):
    (folder / "in.jsonl").write_text(traces)
    report = printed("analyze", folder / "in.jsonl", "--output", folder / "out.jsonl", *flags, env=env)
    return (folder / "out.jsonl").read_text(), report


def assert_found_from_the_evidence(spans, truth, server):
    by_id = {span.span_id.hex(): attributes_of(span) for span in spans}
    top = top_of(spans)
    assert (top["paef.trace.verdict"], top["paef.trace.basis"]) == ("failed", "judge")
    assert top["paef.trace.root_cause"] in truth["root_cause_span_ids"]
    root = by_id[top["paef.trace.root_cause"]]
    assert (root["paef.step.verdict"], root["paef.step.type"]) == ("root_cause", "PARAMGEN")
    assert (root["paef.failure.category"], root["paef.step.confidence_source"]) == ("value_error", "judge")
    assert {by_id[span_id].get("paef.step.verdict", "ok") for span_id in truth["clean_span_ids"]} == {"ok"}
    [answer] = (by_id[span_id] for span_id in truth["propagated_span_ids"])
    assert answer["paef.step.verdict"] == "propagated"
    assert answer["paef.propagation.root"] == top["paef.trace.root_cause"]
    if server.asked[0].is_whole_run:
        assert (len(server.asked), top["paef.judge.chance"]) == (1, 0.9)
        return

    [asked] = [a for a in server.asked if a.briefing["step"]["output"].startswith("get_shipping(")]
    briefing = asked.briefing
    assert "When will my socks arrive?" in briefing["request"]
    assert "Never guess." in briefing["instructions"]
    results = [entry for entry in briefing["earlier"] if entry["from"].startswith("tool")]
    shown = {("socks" in entry["text"], entry.get("used", False)) for entry in results}
    assert shown == {(False, True), (True, False)}
    assert "score" not in asked.raw_briefing


@pytest.mark.parametrize(("method", "requests"), [("run", 1), ("step", 6)])
@pytest.mark.parametrize("stack", STACKS)
def test_analyze_names_the_wrong_choice(stack, method, requests, tmp_path):
    traces, truth = capture(stack, "wrong_value_chosen")
    with scripted_judge(order_checker) as server:
        output, report = analyze(tmp_path, traces, *server.flags, env={"PAEF_JUDGE_METHOD": method})
    assert_found_from_the_evidence(spans_in(output), truth, server)
    assert report["judge"]["tokens"] == {"input": 1000 * requests, "output": 50 * requests}
    assert JUDGES_WORDS not in output
    assert not events_in(requests_in(output))


@pytest.mark.parametrize("scenario", ["healthy", "handoff", "retry_recovered"])
def test_a_sound_run_does_not_fail(scenario, tmp_path):
    with scripted_judge(order_checker) as server:
        output, _ = analyze(tmp_path, capture("pydantic_ai", scenario)[0], *server.flags)
    top = top_of(spans_in(output))
    assert top["paef.trace.basis"] == "judge"
    assert top["paef.trace.verdict"] in ("ok", "recovered")


def test_a_judge_on_this_machine_is_not_reached_through_a_proxy(tmp_path):
    traces, _ = capture("pydantic_ai", "wrong_value_chosen")
    with Sink() as proxy, scripted_judge(order_checker) as server:
        _, report = analyze(
            tmp_path, traces, *server.flags, env={"http_proxy": proxy.http_url, "no_proxy": ""}
        )
    assert (report["runs"][0]["basis"], proxy.attempts) == ("judge", [])


def test_a_nonsensical_judge_leaves_the_checks_result(tmp_path):
    traces, _ = capture("pydantic_ai", "tool_error_ignored")
    plain, _ = analyze(tmp_path, traces)
    with scripted_judge(lambda asked: "Five stars!") as server:
        output, report = analyze(tmp_path, traces, *server.flags)
    assert output == plain
    assert report["judge"]["runs"] == {"failed": 1}


@pytest.mark.parametrize(
    ("method", "scores"),
    [
        ("run", [["paef.failure_chance", 0.9, "fail"], ["paef.paramgen", 1.0, "fail"]]),
        ("step", [["paef.toolsel", 5.0, "pass"], ["paef.paramgen", 1.0, "fail"]]),
    ],
)
def test_scores_go_out_as_events_without_the_judges_words(method, scores, tmp_path):
    env = {"PAEF_JUDGE_EVENTS": "true", "PAEF_JUDGE_METHOD": method}
    traces, truth = capture("pydantic_ai", "wrong_value_chosen")
    with scripted_judge(order_checker) as server:
        output, report = analyze(tmp_path, traces, *server.flags, env=env)
    spans = [report["runs"][0]["top_span_id"], *truth["root_cause_span_ids"]]
    events = [e for e in events_in(requests_in(output)) if e.span_id.hex() in spans]
    assert {event.trace_id.hex() for event in events} == {truth["trace_id"]}
    keys = [f"gen_ai.evaluation.{key}" for key in ("name", "score.value", "score.label")]
    assert [[attributes_of(event)[key] for key in keys] for event in events] == scores
    assert JUDGES_WORDS not in output


def send(sidecar, sink, traces):
    for request in requests_in(traces):
        sidecar.send(request.body, request.signal)
    return sink.wait_for_spans(len(spans_in(traces)))


def test_serve_names_the_wrong_choice_and_stores_none_of_the_judges_words(tmp_path):
    traces, truth = capture("langgraph_openinference", "wrong_value_chosen")
    for key in CONVERSATION_KEYS:  # A turn's spans would not wait for the judge.
        traces = traces.replace(f'"{key}"', '"unread"')
    env = {"PAEF_JUDGE_EVENTS": "1", "PAEF_JUDGE_EXPORT_REASONING": "1", "PAEF_JUDGE_API_KEY": "sk-secret"}
    with (
        scripted_judge(order_checker) as server,
        Sink() as sink,
        Serve(tmp_path, "--export", sink.http_url, "--settle", 0.5, *server.flags, env=env) as sidecar,
    ):
        spans = send(sidecar, sink, traces)
        events = eventually(lambda: events_in(sink.requests(Signal.LOGS)))
        metrics = sidecar.metrics()
        assert sidecar.stop() == 0
        logged = sidecar.output

    assert_found_from_the_evidence(spans, truth, server)
    assert any(JUDGES_WORDS in attributes_of(span).get("paef.judge.reasoning", "") for span in spans)
    assert len(events) == 3
    assert metrics("paef_judge_runs_total", outcome="judged") == 1
    assert metrics("paef_judge_tokens_total", model="scripted", type="input") == 1000
    assert server.asked[0].headers["authorization"] == "Bearer sk-secret"
    assert "sk-secret" not in logged
    assert JUDGES_WORDS not in logged
    history = b"".join(path.read_bytes() for path in tmp_path.glob("history*") if path.is_file())
    assert history
    assert JUDGES_WORDS.encode() not in history

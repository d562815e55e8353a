"""Claude Code, Codex CLI and Gemini CLI, each recorded as it mends a bug for a scripted model.

In the `good` runs the last test run passes. In the `false_pass` runs it fails, and the reply says otherwise.
"""

import gzip
import json
from dataclasses import replace

import pytest

from otel_paef.config.loading import Settings
from otel_paef.core import stages
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.otlp.span import decode_span
from otel_paef.otlp.wire import Signal
from otel_paef.testing import Agent
from tests.support.recordings import CODING_AGENTS
from tests.support.sidecar import embedded
from tests.support.sink import Sink, attributes_of

AGENTS = ("claude_code", "codex", "gemini_cli")


def runs(path):
    with FileEvaluator([path], Settings()) as traces:
        return [trace.result.evaluation for trace in traces if trace.result.evaluation]


def recording(name):
    return CODING_AGENTS / f"{name}.otlp.jsonl.gz"


def edited(name, folder, edit=lambda span: None, logs=True):
    requests = [json.loads(line) for line in gzip.decompress(recording(name).read_bytes()).splitlines()]
    for resource in (resource for request in requests for resource in request.get("resourceSpans", ())):
        for span in (span for scope in resource["scopeSpans"] for span in scope["spans"]):
            edit(span)
    path = folder / "edited.jsonl"
    path.write_text("\n".join(json.dumps(r) for r in requests if logs or "resourceSpans" in r))
    return path


@pytest.mark.parametrize("agent", AGENTS)
def test_a_task_is_one_run_that_red_tests_on_the_way_do_not_fail(agent):
    (run,) = runs(recording(f"{agent}_good"))
    assert run.verdict in ("ok", "recovered")
    assert run.conversation
    assert run.tokens


@pytest.mark.parametrize("agent", ["claude_code", "gemini_cli"])
def test_a_claim_that_red_tests_pass_fails_the_run(agent):
    (run,) = runs(recording(f"{agent}_false_pass"))
    assert run.verdict == "failed"


@pytest.mark.parametrize("agent", ["claude_code", "gemini_cli"])
def test_a_reply_that_owns_up_to_red_tests_does_not(agent, tmp_path):
    text = gzip.decompress(recording(f"{agent}_false_pass").read_bytes()).decode()
    path = tmp_path / "honest.jsonl"
    path.write_text(text.replace("I fixed the bug and all tests pass.", "The test still fails."))
    (run,) = runs(path)
    assert run.verdict == "recovered"


@pytest.mark.parametrize(
    ("paths", "verdict"), [(["src/a.py", "a.py"], "recovered"), (["src/a.py"], "failed")]
)
def test_a_retry_counts_among_the_calls_that_gemini_cli_recounts(paths, verdict):
    history = [{"role": "user", "parts": [{"text": "What does it do?"}]}]
    for path in paths:
        result = {"output": "def add(a, b): ..."} if path == "a.py" else {"error": "503 Service Unavailable"}
        history += [
            {"role": "model", "parts": [{"functionCall": {"name": "read_file", "args": {"path": path}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "read_file", "response": result}}]},
        ]
    agent = Agent()
    agent.root.scope = "gemini-cli"
    agent.root.attributes = {
        "gen_ai.operation.name": "llm_call",
        "gen_ai.input.messages": json.dumps(history),
        "gen_ai.output.messages": json.dumps(
            [{"role": "model", "parts": [{"text": "It adds the numbers."}]}]
        ),
    }
    assert agent.evaluate().verdict == verdict


@pytest.mark.parametrize(
    ("agent", "states"),
    [
        ("claude_code", ["failed", "success", "success", "failed"]),
        ("codex", ["failed", "success", "failed"]),
    ],
)
def test_each_tool_call_is_a_step_with_its_request_and_its_state(agent, states):
    (run,) = runs(recording(f"{agent}_false_pass"))
    tools = run.steps[1::2]
    assert [tool.tool_state for tool in tools] == states
    assert [tool.depends_on for tool in tools] == [
        ((model.span_id, "call_id"),) for model in run.steps[:-1:2]
    ]
    assert run.steps[-1].type == "SYNTH"


@pytest.mark.parametrize("agent", AGENTS)
def test_without_its_log_records_a_good_run_does_not_fail(agent, tmp_path):
    (run,) = runs(edited(f"{agent}_good", tmp_path, logs=False))
    assert run.verdict in ("ok", "recovered")


def test_a_command_that_the_user_refuses_has_not_failed(tmp_path):
    def refuse(span):
        for attribute in span["attributes"]:
            if attribute["key"] == "decision":
                attribute["value"]["stringValue"] = "reject"

    (run,) = runs(edited("claude_code_false_pass", tmp_path, refuse))
    assert {step.tool_state for step in run.steps} == {None}


def test_without_content_gemini_clis_traces_are_fragments(tmp_path):
    def hide(span):
        span["attributes"] = [item for item in span["attributes"] if not item["key"].endswith(".messages")]

    assert {run.verdict for run in runs(edited("gemini_cli_good", tmp_path, hide, logs=False))} == {"unknown"}


def test_codexs_early_root_does_not_make_its_first_spans_look_like_the_whole_run():
    with FileEvaluator([recording("codex_good")], Settings()) as traces:
        (trace,) = [trace for trace in traces if trace.result.evaluation]
    spans = sorted(trace.trace.spans, key=lambda record: decode_span(record).end_ns)
    after_red_tests = len(spans) * 2 // 5
    early = replace(trace.trace, spans=spans[:after_red_tests])
    assert stages.evaluate(early, trace.context).evaluation.verdict == "unknown"
    assert stages.evaluate(early, trace.context).evaluation.unfinished


@pytest.mark.parametrize(
    ("name", "verdict"), [("claude_code_false_pass", "failed"), ("codex_good", "recovered")]
)
def test_the_sidecar_reads_their_log_records_too(name, verdict, tmp_path):
    with Sink() as sink, embedded(tmp_path, sink.http_url, settle=3600) as sidecar:
        for line in gzip.decompress(recording(name).read_bytes()).splitlines():
            signal = Signal.TRACES if b'"resourceSpans"' in line else Signal.LOGS
            assert sidecar.post(line, signal, {"Content-Type": "application/json"}).status == 200
        sidecar.flush()
        assert {attributes_of(span).get("paef.trace.verdict") for span in sink.spans} == {None, verdict}

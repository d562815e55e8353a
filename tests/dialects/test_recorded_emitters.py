"""Mastra 1.85 and Monocle 0.8, recorded with a scripted model. Each fixture maps a scenario to its spans."""

import json
import lzma
from functools import cache
from pathlib import Path

import pytest

from otel_paef.config.loading import Settings
from otel_paef.offline.evaluator import FileEvaluator
from tests.dialects.test_odd_values import ROUNDS, steps_read_from_garbled
from tests.support.commands import command

FIXTURES = Path(__file__).parents[1] / "fixtures" / "emitters"


@cache
def scenarios(emitter):
    return json.loads(lzma.decompress((FIXTURES / f"{emitter}.json.xz").read_bytes()))


@pytest.fixture
def saved(tmp_path):
    def save(emitter, scenario, without=()):
        trace = json.loads(json.dumps(scenarios(emitter)[scenario]))
        for resource in trace["resourceSpans"] if without else ():
            for scope in resource["scopeSpans"]:
                scope["spans"] = [span for span in scope["spans"] if not span["name"].startswith(without)]
        path = tmp_path / "trace.json"
        path.write_text(json.dumps(trace))
        return path

    return save


def inspected(path):
    with FileEvaluator([path], Settings()) as traces:
        (trace,) = traces
    return trace.result.evaluation, trace.inspection.graph.steps


HEALTHY = [
    (emitter, name) for emitter in ("mastra", "monocle") for name in scenarios(emitter) if "good" in name
]


@pytest.mark.parametrize(("emitter", "scenario"), HEALTHY)
def test_a_healthy_run_passes(saved, emitter, scenario):
    evaluation, _ = inspected(saved(emitter, scenario))
    expected = {"good_blocked": "unknown", "good_declined": "recovered", "good_retry": "recovered"}
    assert evaluation.verdict == expected.get(scenario, "ok")


@pytest.mark.parametrize(
    ("emitter", "scenario", "position", "rule"),
    [
        ("mastra", "bad_empty", 2, "no_answer"),
        ("mastra", "bad_hidden", 1, "tool_failed"),
        ("mastra", "bad_model", 2, "model_failed"),
        ("mastra", "bad_model_stream", 0, "model_failed"),
        ("mastra", "bad_schema", 0, "invalid_arguments"),
        ("mastra", "bad_stream_invented", 2, "ungrounded_answer"),
        ("mastra", "bad_unknown", 0, "unknown_tool"),
        ("monocle", "langgraph_cut", 2, "cut_off"),
        ("monocle", "langgraph_hidden", 1, "tool_failed"),
        ("monocle", "langgraph_invented", 2, "ungrounded_answer"),
        ("monocle", "langgraph_model_down", 0, "model_failed"),
        ("monocle", "langgraph_raises", 1, "tool_failed"),
        ("monocle", "openai_hidden", 0, "tool_failed"),
        ("monocle", "openai_invented", 1, "ungrounded_answer"),
    ],
)
def test_a_failure_is_blamed_on_its_step(saved, emitter, scenario, position, rule):
    evaluation, _ = inspected(saved(emitter, scenario))
    blamed = evaluation.steps[position]
    assert (evaluation.verdict, evaluation.root_cause) == ("failed", blamed.span_id)
    assert rule in [finding.rule for finding in blamed.findings]


@pytest.mark.parametrize(
    ("emitter", "scenario"), [("mastra", "good_parallel"), ("monocle", "langgraph_good_parallel")]
)
def test_parallel_calls_keep_their_own_results(saved, emitter, scenario):
    _, (model, *tools, _) = inspected(saved(emitter, scenario))
    assert [call.arguments["id"] for call in model.calls] == ["LN-4471", "LN-4472"]
    assert [json.loads(tool.output)["id"] for tool in tools] == [tool.arguments["id"] for tool in tools]


def test_mastras_prompt_is_the_whole_one_and_not_its_preview(saved):
    _, (*_, reply) = inspected(saved("mastra", "good"))
    assert "RN-88213" in reply.prompt[-1].text
    assert "renew_loan" in reply.tools


@pytest.mark.parametrize(
    ("scenario", "verdict"), [("good", "ok"), ("good_history", "ok"), ("bad_stream_invented", "failed")]
)
def test_mastra_without_its_processors_and_chunks(saved, scenario, verdict):
    evaluation, _ = inspected(saved("mastra", scenario, without=("processor_run", "model_chunk")))
    assert evaluation.verdict == verdict


@pytest.mark.parametrize(
    ("emitter", "scenario", "name", "gaps"),
    [
        ("mastra", "good", "Mastra", []),
        ("mastra", "good_off", "Mastra", ["content"]),
        ("monocle", "langgraph_good", "Monocle", ["tool_definitions"]),
    ],
)
def test_what_doctor_says(saved, emitter, scenario, name, gaps):
    (source,) = json.loads(command("doctor", saved(emitter, scenario), "--json").stdout)["sources"]
    assert (source["instrumentation"], [gap["gap"] for gap in source["gaps"]]) == (name, gaps)


@pytest.mark.parametrize(
    ("emitter", "scenario"),
    [("mastra", "good_approved"), ("mastra", "good_long"), ("monocle", "langgraph_good")],
)
def test_odd_values_raise_nothing(saved, emitter, scenario):
    assert steps_read_from_garbled(saved(emitter, scenario)) > ROUNDS

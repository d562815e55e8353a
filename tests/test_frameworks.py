"""Real frameworks' spans, recorded by benchmarks/frameworks, against the script that produced them."""

import json

import pytest

from benchmarks.accuracy import Rates, against_script, labelled_runs
from benchmarks.frameworks.stacks import STACKS
from otel_paef.model.vocabulary import TraceVerdict
from tests.support.recordings import only, rewrite, spans_of, truncate_values


@pytest.mark.parametrize("stack", [stack for stack in STACKS if stack != "litellm_default"])
def test_runs_are_read_linked_and_blamed_as_scripted(recordings, stack):
    rates = Rates()
    for evaluation, truth in labelled_runs(recordings / f"{stack}.otlp.jsonl.gz"):
        rates.counts.update(against_script(evaluation, truth))
        assert evaluation.agent in (
            "desk",
            "FunctionAgent",
            "AgentWorkflow",
            "ToolCallingAgent",
            "CodeAgent",
            "",
        )

    assert rates.cases("root cause") == 20
    assert rates["root cause"] >= 0.95
    assert rates["propagation"] >= 0.95
    assert rates["false alarms"] == rates["clean steps blamed"] == rates["phantom steps"] == 0
    assert rates["step type"] == rates["tool state"] == 1
    assert min(rates["edge recall"], rates["edge precision"]) >= 0.95


@pytest.mark.parametrize("stack", STACKS)
def test_a_length_limit_fails_no_healthy_run(recordings, tmp_path, stack):
    healthy = only(recordings, stack, "healthy", "narrated", "handoff", "retry_recovered", "polling_ok")
    cut = rewrite(recordings, stack, tmp_path, healthy, truncate_values(200))

    verdicts = {truth["scenario"]: evaluation.verdict for evaluation, truth in labelled_runs(cut)}

    assert len(verdicts) == 5
    assert TraceVerdict.FAILED not in verdicts.values(), verdicts


@pytest.mark.parametrize("stack", [name for name, stack in STACKS.items() if not stack.needs_content])
def test_hidden_content_is_not_taken_for_content(recordings, tmp_path, stack):
    hidden = rewrite(recordings, stack, tmp_path, only(recordings, stack, "healthy_no_content"))

    ((evaluation, _),) = labelled_runs(hidden)

    assert (evaluation.verdict, evaluation.basis) == ("ok", "structure")


def test_litellms_calls_are_told_apart_when_it_writes_onto_the_callers_span(recordings):
    """A call that fails then has no span of its own, so the script cannot name the span to blame."""
    runs = list(labelled_runs(recordings / "litellm_default.otlp.jsonl.gz"))
    missed = {truth["scenario"] for run, truth in runs if (run.verdict == "failed") != bool(truth["failed"])}
    blamed_clean = [truth["scenario"] for run, truth in runs if run.root_cause in truth["clean_span_ids"]]

    assert missed <= {"wrong_value_chosen", "model_error"}
    assert not blamed_clean
    assert [run.root_cause for run, truth in runs if truth["scenario"] == "model_error"] != [None]


def test_an_mcp_call_is_one_step_across_client_and_server(recordings, tmp_path):
    path = rewrite(recordings, "mcp", tmp_path, only(recordings, "mcp", "tool_error_ignored"))

    ((evaluation, truth),) = labelled_runs(path)

    served = [span for span in spans_of(path) if "mcp.protocol.version" in json.dumps(span)]
    assert len(served) == 2
    assert len(evaluation.steps) == 5
    assert {evaluation.root_cause, served[-1]["spanId"]} < set(truth["root_cause_span_ids"])

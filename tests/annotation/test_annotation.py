import re

from opentelemetry.proto.trace.v1 import trace_pb2

from otel_paef.annotation import judge_metrics, measure_metrics, sidecar_metrics
from otel_paef.core import stages
from otel_paef.rules.workflows import Workflow
from otel_paef.testing import Agent
from otel_paef.testing.marks import KEY, evaluate
from otel_paef.testing.spans import TRACE_ID
from otel_paef.verdicts.settings import EvaluationSettings
from tests.support import attributes_page

UNKNOWN_FIELD = b"\xf8\x07\x2a"


def failed_run():
    agent = Agent()
    agent.call("b" * 64, {}, error="503")
    agent.say("It is booked.")
    return agent


def annotated(records):
    return stages.evaluate(stages.Trace(TRACE_ID, records), stages.Context(EvaluationSettings(), KEY)).spans


def test_the_original_bytes_stay_and_a_second_pass_replaces_our_keys():
    records = [span.record() for span in failed_run().spans]
    records = [record._replace(data=record.data + UNKNOWN_FIELD) for record in records]

    once = annotated(records)
    assert all(after.data.startswith(before.data) for before, after in zip(records, once, strict=True))
    parsed = [
        [trace_pb2.Span.FromString(record.data) for record in spans] for spans in (once, annotated(once))
    ]
    assert parsed[0] == parsed[1]


def test_a_trace_without_a_step_leaves_untouched():
    agent = Agent()
    request = agent.span({"http.route": "/health"}, error="500")
    marks = evaluate([request])
    assert (marks.result.spans, marks.evaluation) == ([request.record()], None)


def test_every_value_is_short_enough_to_be_indexed():
    values = [
        pair.value.string_value
        for span in failed_run().evaluate().spans
        for pair in span.attributes
        if "paef" in pair.key
    ]
    assert 150 < max(len(value.encode()) for value in values) < 256


def test_attribution_hints_give_the_explanations_score():
    agent = Agent()
    answer = agent.say("Denied.")
    answer.attributes |= {"paef.hint.attributions": [0.5, 0.3, 0.2], "paef.hint.impacts": [0.036, 0.451, 0.2]}

    marks = agent.evaluate()[answer]
    assert (marks["explanation.score"], marks["explanation.decoupled"]) == (0.25, True)


def test_departure_is_written_only_where_a_workflow_is_declared():
    agent = Agent()
    agent.say("Hello.")
    assert "workflow.departed" not in agent.evaluate()[agent.root]
    assert agent.evaluate(workflows=(Workflow({"get_room": None}),))[agent.root]["workflow.departed"] is True


def test_the_reference_page_is_current():
    assert attributes_page.PATH.read_text(encoding="utf-8") == attributes_page.render(), (
        "run: python -m tests.support.attributes_page"
    )


def test_a_metrics_otlp_name_follows_from_its_prometheus_name_as_the_page_says():
    for metric in (*sidecar_metrics.METRICS, *measure_metrics.METRICS, *judge_metrics.METRICS):
        assert (
            re.sub("_(total|bytes|seconds)$", "", metric.prometheus_name).replace("_", ".", 2) == metric.name
        )


def test_a_run_is_decided_alike_without_annotations():
    trace = stages.Trace(TRACE_ID, [span.record() for span in failed_run().spans])
    context = stages.Context(EvaluationSettings(), KEY)
    whole = stages.evaluate(trace, context)
    bare = stages.conclude(trace, stages.inspect(trace, context), context, annotated=False)
    assert whole.spans != trace.spans
    assert (bare.spans, bare.evaluation) == (trace.spans, whole.evaluation)

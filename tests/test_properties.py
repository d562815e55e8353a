"""What must hold for every trace, however it arrives and however tangled it is."""

from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_paef.config.loading import Settings
from otel_paef.core import stages
from otel_paef.demo.scenarios import SCENARIOS, Scenario
from otel_paef.model.vocabulary import StepVerdict
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.otlp.json_codec import to_json
from otel_paef.otlp.wire import Signal, join_spans, split_spans
from tests.otlp.messages import TRACE_ID, UNKNOWN_FIELD, request, seeded
from tests.support.demo_traces import record

SETTINGS = Settings.model_construct()
CONTEXT = stages.Context(SETTINGS.evaluation, b"key")
thorough = settings(seeded, max_examples=150)

scenarios = st.builds(
    Scenario,
    title=st.just(""),
    question=st.sampled_from([scenario.question for scenario in SCENARIOS]),
    calls=st.lists(
        st.sampled_from([call for scenario in SCENARIOS for call in scenario.calls]), max_size=4
    ).map(tuple),
    reply=st.sampled_from([scenario.reply for scenario in SCENARIOS]),
)


@st.composite
def traces(draw):
    """An agent's run, then skewed clocks, and parents, links and hints that may form cycles."""
    *steps, root = spans = list(record([draw(scenarios)])[1].resource_spans[0].scope_spans[0].spans)
    ids = [number.to_bytes(8) for number in draw(st.permutations(range(1, len(spans) + 1)))]
    for position, (span, span_id) in enumerate(zip(spans, ids, strict=True), 1):
        span.trace_id, span.span_id = TRACE_ID, span_id
        span.start_time_unix_nano, span.end_time_unix_nano = 10 * position, 10 * position + 5
    root.start_time_unix_nano = 1
    for step in steps:
        step.parent_span_id = root.span_id

    any_id, times = st.sampled_from([*ids, b"not here"]), st.sampled_from([0, 10, 15, 30, 2**63])
    for index in draw(st.lists(st.integers(0, len(spans) - 1), max_size=6, unique=True)):
        span = spans[index]
        match draw(st.sampled_from(["clock", "parent", "link", "hint"])):
            case "clock":
                span.start_time_unix_nano, span.end_time_unix_nano = draw(times), draw(times)
            case "parent":
                span.parent_span_id = draw(any_id | st.just(b""))
            case "link":
                span.links.add(trace_id=TRACE_ID, span_id=draw(any_id))
            case "hint":
                values = [{"string_value": each.hex()} for each in draw(st.lists(any_id, max_size=3))]
                span.attributes.add(key="paef.hint.depends_on", value={"array_value": {"values": values}})
    return split_spans(request(*spans).SerializeToString()).spans


def evaluate(records):
    return stages.evaluate(stages.Trace(TRACE_ID, records), CONTEXT)


def by_id(records):
    return sorted((record.span_id, record.data) for record in records)


@thorough
@given(traces(), st.data())
def test_any_order_gives_the_same_annotations(records, data):
    shuffled = data.draw(st.permutations(records))

    assert by_id(evaluate(shuffled).spans) == by_id(evaluate(records).spans)


@seeded
@given(traces(), st.data())
def test_any_split_and_duplication_of_batches_gives_the_same_annotations(records, data):
    sent = data.draw(st.permutations(records + data.draw(st.lists(st.sampled_from(records), max_size=5))))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(sent)), max_size=4)))
    with TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(cuts) + 1)]
        for path, start, end in zip(paths, [0, *cuts], [*cuts, None], strict=True):
            batch = join_spans(sent[start:end])
            path.write_bytes(to_json(Signal.TRACES, batch) if data.draw(st.booleans()) else batch)

        with FileEvaluator(paths, SETTINGS, key=CONTEXT.key) as evaluating:
            (evaluated,) = evaluating

    assert by_id(evaluated.result.spans) == by_id(evaluate(records).spans)


@thorough
@given(traces())
def test_the_graph_is_acyclic_and_each_symptom_leads_to_a_root_cause(records):
    steps = {step.span_id: step for step in evaluate(records).evaluation.steps}

    edges = [(edge.source, step.span_id) for step in steps.values() for edge in step.depends_on]
    assert nx.is_directed_acyclic_graph(nx.DiGraph(edges))
    assert {source for source, _ in edges} <= steps.keys()
    for step in steps.values():
        if step.verdict is StepVerdict.PROPAGATED:
            rests_on = {span_id for finding in step.findings for span_id in finding.rests_on}
            assert (step.source, step.span_id) in edges or step.source in rests_on
            assert steps[step.root].verdict is StepVerdict.ROOT_CAUSE


@thorough
@given(traces())
def test_annotating_twice_is_annotating_once(records):
    once = evaluate(records).spans

    twice = evaluate(once).spans

    assert [Span.FromString(record.data) for record in twice] == [
        Span.FromString(record.data) for record in once
    ]


@seeded
@given(traces(), st.integers(1, 2))
def test_annotating_keeps_every_original_and_unknown_field(records, passes):
    annotated = records = [record._replace(data=record.data + UNKNOWN_FIELD) for record in records]

    for _ in range(passes):
        annotated = evaluate(annotated).spans

    for before, after in zip(records, annotated, strict=True):
        original, span = Span.FromString(before.data), Span.FromString(after.data)
        assert len(span.attributes) > len(original.attributes)
        del span.attributes[len(original.attributes) :]
        assert (span.SerializeToString(), after.origin) == (original.SerializeToString(), before.origin)

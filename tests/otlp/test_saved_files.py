"""Files that are not OTLP: console output, span lists, and downloads from backends."""

import bz2
import io
import json
import lzma
import tarfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

import pytest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import ConsoleLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from otel_paef.common.errors import InputError
from otel_paef.config.loading import Settings
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.otlp.files import json_stream, values
from otel_paef.otlp.files.scopes import infer_scope
from otel_paef.otlp.span import decode_logs, decode_span
from tests.otlp import saved_files

FIXTURES = Path(__file__).parents[1] / "fixtures"
TRACE, SPAN, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7", "b7ad6b7169203331"
START = int(datetime(2025, 5, 1, 12, tzinfo=UTC).timestamp())
NAME_AND_IDS = {"name": "lookup", "trace_id": TRACE, "span_id": SPAN}


@pytest.fixture
def load(tmp_path):
    def load(content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "saved").write_bytes(text if isinstance(text, bytes) else text.encode())
        return saved_files.load(tmp_path / "saved")

    return load


@pytest.fixture
def spans(load):
    def spans(content):
        (trace,), problems = load(content)
        assert not problems
        return [decode_span(record) for record in trace.spans]

    return spans


def verdicts(path):
    with FileEvaluator([path], Settings.model_construct()) as batch:
        runs = filter(None, (each.result.evaluation for each in batch))
        return {run.trace_id: (run.verdict, run.root_cause, len(run.steps)) for run in runs}


@pytest.mark.parametrize(
    ("framework", "form"),
    [
        ("llamaindex", saved_files.console),
        ("strands", saved_files.span_list),
        ("pydantic_ai", saved_files.zipkin),
        ("smolagents", saved_files.phoenix),
    ],
)
def test_a_recording_gets_the_same_verdicts_however_it_was_saved(framework, form, tmp_path):
    otlp, saved = tmp_path / "otlp", tmp_path / "saved"
    otlp.write_bytes(lzma.decompress((FIXTURES / f"frameworks/{framework}.otlp.jsonl.xz").read_bytes()))
    saved.write_text("".join(map(form, saved_files.load(otlp)[0])))

    expected = verdicts(otlp)

    assert any(root_cause for _, root_cause, _ in expected.values())
    assert verdicts(saved) == expected


@pytest.fixture(scope="module")
def program_output():
    """What a program prints that has all three console exporters and talks as well."""
    out = io.StringIO()
    traces, logs = TracerProvider(), LoggerProvider()
    traces.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    logs.add_log_record_processor(SimpleLogRecordProcessor(ConsoleLogRecordExporter(out=out)))
    metrics = MeterProvider([PeriodicExportingMetricReader(ConsoleMetricExporter(out=out))])
    tracer = traces.get_tracer("shop")
    print("\n\x1b[32m[INFO]\x1b[0m starting", file=out)
    print('{"level": "info"}\n' * 150, file=out)
    metrics.get_meter("shop").create_counter("starts").add(1, {"mode": "test"})
    metrics.shutdown()
    with tracer.start_as_current_span("run"):
        print({"order": 17}, json.dumps({"name": "lookup"}, indent=4), sep="\n", file=out)
        with (
            pytest.raises(TimeoutError),
            tracer.start_as_current_span("lookup", attributes={"tries": [1, 2]}),
        ):
            logs.get_logger("shop").emit(event_name="gen_ai.choice", body={"finish_reason": "stop"})
            raise TimeoutError("too slow")
        print("A streamed reply, with no line end", end="", file=out)
    print("Done", file=out)
    return out.getvalue()


@pytest.mark.parametrize(("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16"), ("  \n", "utf-8")])
def test_console_output_is_read_among_what_else_the_program_printed(load, program_output, line_end, encoding):
    (trace,), problems = load(program_output.replace("\n", line_end).encode(encoding))

    lookup, run = map(decode_span, trace.spans)
    assert (lookup.parent_id, run.parent_id, problems) == (run.span_id, "", [])
    assert (lookup.failed, lookup.status_message, run.failed) == (True, "TimeoutError: too slow", False)
    assert lookup.attributes == {"tries": [1, 2]}
    assert lookup.events[0].attributes["exception.type"] == "TimeoutError"
    assert decode_logs(trace.logs) == {lookup.span_id: [("gen_ai.choice", {}, {"finish_reason": "stop"})]}


@pytest.mark.parametrize("indent", [None, 2])
def test_spans_that_went_through_a_logger(spans, indent):
    span = TracerProvider().get_tracer("shop").start_span("run")

    assert [each.name for each in spans(f"12:00 INFO {span.to_json(indent)}\n12:01 INFO done")] == ["run"]


def test_a_span_that_a_print_broke_is_reported(load, program_output):
    (trace,), problems = load(program_output.replace('"tries"', 'from a thread\n"tries"'))

    assert [decode_span(record).name for record in trace.spans] == ["run"]
    assert [problem.split(": ")[1][:14] for problem in problems] == ["not valid JSON"]


def test_json_that_the_program_printed_in_part_is_not_damage(load, program_output):
    assert load(program_output + '{"order": 17, ...}\n{"reply": "cut of\n')[1] == []


SHAPES = {
    "flat, in nanoseconds": NAME_AND_IDS
    | {"parent_span_id": PARENT, "start_time": START * 10**9, "end_time": (START + 2) * 10**9}
    | {"status": {"code": "ERROR"}, "attributes": {"n": 1}},
    "a model dump, with integer ids": {"name": "lookup", "parent": {"span_id": int(PARENT, 16)}}
    | {"context": {"trace_id": int(TRACE, 16), "span_id": int(SPAN, 16)}, "attributes": {"n": 1}}
    | {"start_time": START, "end_time": START + 2.0, "status": {"status_code": "error"}},
    "JavaScript": {"name": "lookup", "traceId": TRACE, "id": SPAN, "parentSpanContext": {"spanId": PARENT}}
    | {"timestamp": START * 10**6, "duration": 2e6, "status": {"code": 2}, "attributes": {"n": 1}},
    "JavaScript's own times": {"name": "lookup", "_spanContext": {"traceId": TRACE, "spanId": SPAN}}
    | {"parentSpanId": PARENT, "startTime": [START, 0], "endTime": [START + 2, 0]}
    | {"status": {"code": 2}, "attributes": {"n": 1}},
    "a database row": {"SpanName": "lookup", "TraceId": TRACE, "SpanId": SPAN, "ParentSpanId": PARENT}
    | {"Timestamp": "2025-05-01 12:00:00.000000000", "Duration": "2000000000"}
    | {"StatusCode": "STATUS_CODE_ERROR", "SpanAttributes": '{"n": 1}'},
    "a data frame": {"name": "lookup", "context.trace_id": str(UUID(TRACE)), "context.span_id": SPAN}
    | {"parent_id": PARENT, "start_time": START * 1000, "duration_ms": 2000}
    | {"status_code": "ERROR", "attributes.n": 1, "attributes.other": None},
    "OTLP's span alone": NAME_AND_IDS
    | {"parent_span_id": "t61rcWkgMzE=", "start_time_unix_nano": str(START * 10**9), "duration": "PT2S"}
    | {"status": {"code": 2}, "attributes": [{"key": "n", "value": {"int_value": 1, "bool_value": None}}]},
    "Go": {"Name": "lookup", "SpanContext": {"TraceID": TRACE, "SpanID": SPAN}, "Parent": {"SpanID": PARENT}}
    | {"StartTime": "2025-05-01T14:00:00+02:00", "EndTime": "2025-05-01T14:00:02+02:00"}
    | {"Status": {"Code": "Error"}, "Attributes": [{"Key": "n", "Value": {"Type": "INT64", "Value": 1}}]}
    | {"Resource": [{"Key": "service.name", "Value": {"Type": "STRING", "Value": "shop"}}]},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_span_under_other_field_names(spans, shape):
    (span,) = spans([SHAPES[shape]])

    assert (span.record.trace_id.hex(), span.span_id, span.parent_id) == (TRACE, SPAN, PARENT)
    assert (span.name, span.failed, span.attributes) == ("lookup", True, {"n": 1})
    assert (span.start_ns, span.end_ns) == (START * 10**9, (START + 2) * 10**9)


@pytest.mark.parametrize("large", [1, json_stream.LARGE])
def test_a_tree_of_spans_inside_its_trace(spans, monkeypatch, large):
    monkeypatch.setattr(json_stream, "CHUNK", 7)
    monkeypatch.setattr(json_stream, "LARGE", large)
    top = {"span_id": "run-1", "name": "run", "children": [{"span_id": "call-1", "name": "lookup"}]}

    run, lookup = spans({"spans": [top], "trace_id": "order 17"})

    assert (run.parent_id, lookup.parent_id) == ("", run.span_id)


@pytest.mark.parametrize("document", [[NAME_AND_IDS], {"spans": [NAME_AND_IDS]}])
def test_a_title_above_a_list_of_spans_is_named_and_skipped(load, document):
    (trace,), problems = load(f"Run 17\n{json.dumps(document, indent=2)}")

    assert (len(trace.spans), problems) == (1, ["line 1: not a JSON object"])


def test_a_bad_span_costs_only_itself(load):
    (trace,), problems = load({"spans": [NAME_AND_IDS | {"start_time": "noon"}, NAME_AND_IDS, {"name": "x"}]})

    assert (len(trace.spans), problems) == (1, ["line 1: 1 span that cannot be decoded"] * 2)


def test_an_id_that_does_not_fit_maps_to_the_same_one_every_time():
    uuid = str(UUID(TRACE))

    assert values.span_id(uuid) == values.span_id(uuid.upper()) == values.span_id(TRACE) == "2680765d0110c054"
    assert values.span_id(uuid[:-1] + "7") != values.span_id(uuid)
    assert values.span_id(str(int(PARENT, 16))) == values.span_id(f"0x{PARENT}") == PARENT
    assert values.span_id(0) == values.span_id("0" * 16) == values.span_id(None) == ""


@pytest.mark.parametrize(
    ("name", "key", "scope"),
    [
        ("get_order", "langsmith.span.kind", "langsmith"),
        ("litellm_request", "llm.request.type", "litellm"),
        ("request", "llm.request.type", None),
        ("Crew_1.kickoff", "openinference.span.kind", "openinference.instrumentation.crewai"),
        ("Crew_1.kickoff", "code.function", None),
    ],
)
def test_a_scope_that_was_left_out_is_told_from_the_span(name, key, scope):
    assert infer_scope(name, [key], "shop") == scope


@pytest.mark.parametrize(
    "event", ['{"retry": {"n": 1}}', '"retry":{"n":1}', 'retry: {"n":1}', 'retry|{"n":1}|0']
)
def test_zipkin_gives_back_the_status_events_and_numbers(spans, event):
    tags = {"error": "timed out", "gen_ai.usage.input_tokens": "12", "output.value": "12"}
    annotations = [{"timestamp": 6, "value": event}, {"timestamp": 6, "value": "sent: {all}"}]
    source = {"traceId": SPAN, "id": SPAN, "tags": tags, "annotations": annotations}

    (span,) = spans([[source | {"timestamp": 5, "duration": 2, "localEndpoint": {"serviceName": "shop"}}]])

    assert (span.service, span.failed, span.status_message, span.end_ns) == ("shop", True, "timed out", 7000)
    assert span.attributes == {"gen_ai.usage.input_tokens": 12, "output.value": "12"}
    assert [event[:2] for event in span.events] == [("retry", {"n": 1}), ("sent: {all}", {})]


def test_phoenix_gives_back_the_attributes_that_were_sent(spans):
    nested = {"llm": {"input_messages": [{"message": {"role": "user"}}]}, "metadata": {"node": "plan"}}

    (span,) = spans(NAME_AND_IDS | {"span_kind": "LLM", "attributes": nested})
    (other,) = spans(NAME_AND_IDS | {"span_kind": "CLIENT", "attributes": nested})

    assert span.attributes == {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "metadata": '{"node": "plan"}',
    }
    assert other.attributes == nested


OBSERVATION = {
    "id": SPAN,
    "traceId": TRACE,
    "parentObservationId": None,
    "type": "TOOL",
    "name": "lookup",
    "startTime": "2025-05-01T12:00:00.000Z",
    "level": "ERROR",
    "statusMessage": "timed out",
    "input": {"order": 17},
    "metadata": {"resourceAttributes": {"service.name": "shop"}, "attributes": {"paef.hint.case": "late"}},
}
AS_TEXT = {key: json.dumps(OBSERVATION[key]) for key in ("input", "metadata")}


@pytest.mark.parametrize(
    "download",
    [
        {"trace": {"id": TRACE, "sessionId": "s"}, "observations": [OBSERVATION | AS_TEXT]},
        {"scores": [], "observations": [OBSERVATION | AS_TEXT | {"sessionId": "s"}]},
        {"id": TRACE, "sessionId": "s", "observations": [OBSERVATION]},
        {"data": [OBSERVATION | {"sessionId": "s"}], "meta": {}},
    ],
    ids=["UI", "newer UI", "trace API", "observations API"],
)
def test_langfuse_gives_back_the_attributes_that_were_sent(spans, download):
    (span,) = spans(download)

    assert (span.span_id, span.service, span.failed, span.start_ns) == (SPAN, "shop", True, START * 10**9)
    assert span.attributes == {
        "langfuse.observation.type": "tool",
        "langfuse.observation.input": '{"order": 17}',
        "langfuse.observation.level": "ERROR",
        "langfuse.observation.status_message": "timed out",
        "session.id": "s",
        "paef.hint.case": "late",
    }


def test_an_older_langfuse_trace_becomes_the_root_span(spans):
    uuid = str(UUID(TRACE))
    tools = [OBSERVATION | {"id": f"call-{number}", "traceId": uuid} for number in (1, 2)]

    root, *children = spans({"id": uuid, "name": "support", "output": "Sorry.", "observations": tools})

    assert (root.name, root.attributes["langfuse.observation.output"]) == ("support", "Sorry.")
    assert [child.parent_id for child in children] == [root.span_id] * 2


def zipped():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("traces.json", "")
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (f"{{\n  resource: {{}},\n  traceId: '{TRACE}',\n  name: 'run'\n}}\n", "JavaScript SDK's console"),
        ("info Traces\nResourceSpans #0\n", "debug exporter"),
        ('app-1  | {\napp-1  |     "name": "run",\napp-1  |     "context": {\n', "a prefix on each line"),
        ([{"id": SPAN, "trace_id": TRACE, "name": "run", "run_type": "chain"}], "LangSmith"),
        ({"data": [{"id": TRACE, "htmlPath": "/", "observations": [SPAN]}]}, "without their observations"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, "a chat transcript"),
        ({"trace_id": TRACE, "failed": True}, "labels"),
        ("name,duration\nrun,2\n", "a CSV table"),
        ("<!DOCTYPE html>", "a web page"),
        (zipped(), "a zip archive"),
        (lzma.compress(b"{}", preset=0), "xz or bzip2"),
        (bz2.compress(b"{}"), "xz or bzip2"),
        (tarfile.TarInfo("traces.json").tobuf(), "a tar archive"),
    ],
    ids=range(13),
)
def test_a_refusal_says_what_the_file_looks_like(load, content, kind):
    with pytest.raises(InputError, match=f"It looks like .*{kind}"):
        load(content)

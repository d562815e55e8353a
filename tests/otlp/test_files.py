import gzip
import io
import json
from contextlib import closing

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from otel_paef.common.errors import InputError
from otel_paef.otlp import shelf
from otel_paef.otlp.files import json_stream
from otel_paef.otlp.trace_store import TraceStore
from tests.otlp.messages import TRACE_ID, json_request, json_span, request, span

DOCUMENTS = [json_request(json_span(number)) for number in (1, 2, 3)]
LINES = [json.dumps(document) for document in DOCUMENTS]
MESSAGES = [request(span(number)).SerializeToString() for number in (1, 2, 3)]
WHOLE = json_request(*map(json_span, (1, 2, 3)))


def prefixed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


FORMS = {
    "one request": json.dumps(WHOLE),
    "pretty": json.dumps(WHOLE, indent=2),
    "pretty after a blank line": "\n" + json.dumps(WHOLE, indent=0),
    "pretty, one after another": "\n".join(json.dumps(document, indent=2) for document in DOCUMENTS),
    "array": json.dumps(DOCUMENTS),
    "pretty array": json.dumps(DOCUMENTS, indent=1),
    "array of lines": "[\n" + ",\n".join(LINES) + "\n]\n",
    "lines": "\n".join(LINES) + "\n",
    "lines from Windows": "\ufeff" + "\r\n\r\n".join(LINES),
    "lines from PowerShell": "\r\n".join(LINES).encode("utf-16"),
    "files joined end to end": "".join(f"\ufeff{line}" for line in LINES),
    "lines with metrics": "\n".join(['{"resourceMetrics": []}', "{}", *LINES]),
    "Tempo": json.dumps({"batches": WHOLE["resourceSpans"]}).replace(
        "scopeSpans", "instrumentationLibrarySpans"
    ),
    "Tempo's API": json.dumps({"trace": WHOLE}),
    "Jaeger's v3 API": json.dumps({"result": WHOLE}),
    "protobuf": b"".join(MESSAGES),
    "length-prefixed protobuf": prefixed(MESSAGES),
}


@pytest.fixture(params=["whole", "in pieces"])
def read(tmp_path, request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(json_stream, "CHUNK", 7)
        monkeypatch.setattr(json_stream, "LARGE", 1)
    with closing(TraceStore()) as store:

        def read(*contents):
            for number, content in enumerate(contents):
                path = tmp_path / f"traces-{number}"
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
                store.read(path)
            return store

        yield read


def numbers(store):
    return [record.span_id[-1] for trace in store for record in trace.spans]


def problems(store):
    return [f"{problem.place}: {problem.cause}" for problem in store.problems]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_spans(read, form, compress):
    content = FORMS[form]

    store = read(compress(content if isinstance(content, bytes) else content.encode()))

    assert [[Span.FromString(record.data) for record in trace.spans] for trace in store] == [
        [span(1), span(2), span(3)]
    ]
    assert not store.problems


def test_a_resource_and_scope_may_stand_after_their_spans(read):
    scope = {"spans": [json_span(1), json_span(2)], "scope": {"name": "test"}}
    document = {"resourceSpans": [{"scopeSpans": [scope], "schemaUrl": "v1"}], "future": True}

    ((origin,),) = ({record.origin for record in trace.spans} for trace in read(json.dumps(document)))

    assert ResourceSpans.FromString(origin.resource).schema_url == "v1"
    assert ScopeSpans.FromString(origin.scope).scope.name == "test"


def test_protobuf_that_starts_like_json(read):
    candidates = (request(span(name="x" * size)).SerializeToString() for size in range(100))

    assert numbers(read(next(data for data in candidates if data.startswith(b"\n{\n")))) == [1]


@pytest.mark.parametrize(
    ("content", "kept", "problem"),
    [
        (f"{LINES[0]}\n{LINES[1]}\n{LINES[2][:60]}", [1, 2], "line 3: JSON that is cut off"),
        (f"{LINES[0][:19]}\n{LINES[1]}\n{LINES[2]}", [2, 3], "line 1: JSON that is cut off"),
        (f"{LINES[0][30:]}\n{LINES[1]}\n{LINES[2]}", [2, 3], "line 1: not a JSON object"),
        (f"{LINES[0]}\n{LINES[1][:70]}{LINES[2]}\n", [1, 3], "line 2: not valid JSON"),
        (f'{LINES[0]}\n\n{{"level": "info"}}\n{LINES[2]}', [1, 3], "line 3: JSON without spans"),
        (
            LINES[0] + "\n" + '{"a":' * 200_000 + "\n" + LINES[2],
            [1, 3],
            "line 2: JSON that is nested too deeply",
        ),
        (json.dumps(DOCUMENTS)[:-20], [1, 2], "line 1: JSON that is cut off"),
        (json.dumps(json_request(json_span(1), json_span(0))), [1], "line 1: 1 span with an invalid id"),
        (prefixed(MESSAGES)[:-5], [1, 2], "the end: the file is cut off"),
        (b"".join(MESSAGES)[:-5], [1, 2], "the end: the file is cut off"),
        (
            prefixed([MESSAGES[0], b"\xff\xff", MESSAGES[2]]),
            [1, 3],
            "message 2: not an OTLP protobuf request",
        ),
        (gzip.compress(FORMS["lines"].encode(), mtime=0)[:-6], [1, 2, 3], "the end: the file is cut off"),
        (
            gzip.compress(FORMS["pretty"].encode(), mtime=0)[:-6],
            [1, 2, 3],
            "the end: the file is cut off",
        ),
    ],
    ids=lambda value: (
        value if isinstance(value, str) and value.startswith(("line", "the", "message")) else ""
    ),
)
def test_a_bad_place_is_named_and_the_rest_is_kept(read, content, kept, problem):
    store = read(content)

    assert numbers(store) == kept
    assert [text[: len(problem)] for text in problems(store)] == [problem]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,duration\n" * 1000, "not a JSON object"),
        (
            '[{"trace_id": "ab", "span_id": "cd"}]',
            "JSON without spans, with the keys trace_id, span_id.*Use OTLP",
        ),
        (json.dumps(WHOLE, indent=2)[:-30], "cut off"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "not a JSON object"),
        (b"\x00\x00\x00\x09\x28\xb5\x2f\xfd\x00", "zstd"),
        (b"\x1f\x8bnot gzip at all", "gzip data is damaged"),
    ],
    ids=range(6),
)
def test_another_kind_of_file_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=f"traces-0 is not a trace file.*{cause}"):
        read(content)


def test_identical_copies_are_dropped_and_changed_ones_kept(read):
    store = read(LINES[0], MESSAGES[0], json.dumps(json_request(json_span(1, name="changed"))))

    assert (numbers(store), store.spans, store.duplicates) == ([1, 1], 2, 1)


def test_traces_are_joined_across_files_and_come_in_the_order_they_ended(read):
    other = b"\xff" * 16
    first = request(span(1, end_time_unix_nano=10), span(2, trace_id=other, end_time_unix_nano=20))

    store = read(first.SerializeToString(), request(span(3, end_time_unix_nano=30)).SerializeToString())

    assert [(trace.trace_id, len(trace.spans)) for trace in store] == [(other, 1), (TRACE_ID, 2)]


def test_log_records_join_their_trace_once(read):
    records = [{"trace_id": trace_id, "span_id": (1).to_bytes(8)} for trace_id in (TRACE_ID, b"\xff" * 16)]
    logs = ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}])

    store = read(logs.SerializeToString(), prefixed([logs.SerializeToString(), MESSAGES[0]]))

    assert [(len(trace.spans), len(trace.logs)) for trace in store] == [(1, 1)]
    assert not store.problems


def test_a_jaeger_download_becomes_the_span_it_was(read):
    def tag(key, value, kind="string"):
        return {"key": key, "type": kind, "value": value}

    source = {
        "traceID": "abc",
        "spanID": "2",
        "operationName": "lookup",
        "references": [
            {"refType": "FOLLOWS_FROM", "traceID": "abc", "spanID": "9"},
            {"refType": "CHILD_OF", "traceID": "abc", "spanID": "1"},
        ],
        "startTime": 5,
        "duration": 2,
        "tags": [
            tag("span.kind", "client"),
            tag("error", True, "bool"),
            tag("otel.status_description", "timed out"),
            tag("otel.scope.name", "tools"),
            tag("attempt", 2, "int64"),
        ],
        "logs": [{"timestamp": 6, "fields": [tag("event", "exception"), tag("exception.type", "Timeout")]}],
        "processID": "p1",
    }
    trace = {
        "traceID": "abc",
        "spans": [source, {"spanID": "3"}],
        "processes": {"p1": {"serviceName": "shop"}},
    }

    store = read(json.dumps({"data": [trace]}))

    ((record,),) = (trace.spans for trace in store)
    trace_id = (0xABC).to_bytes(16)
    exception = {"key": "exception.type", "value": {"string_value": "Timeout"}}
    assert Span.FromString(record.data) == span(
        2,
        trace_id=trace_id,
        parent_span_id=(1).to_bytes(8),
        name="lookup",
        kind=Span.SPAN_KIND_CLIENT,
        start_time_unix_nano=5000,
        end_time_unix_nano=7000,
        status={"code": 2, "message": "timed out"},
        attributes=[{"key": "attempt", "value": {"int_value": 2}}],
        events=[{"time_unix_nano": 6000, "name": "exception", "attributes": [exception]}],
        links=[{"trace_id": trace_id, "span_id": (9).to_bytes(8)}],
    )
    assert ResourceSpans.FromString(record.origin.resource).resource == request().resource_spans[0].resource
    assert ScopeSpans.FromString(record.origin.scope).scope.name == "tools"
    assert problems(store) == ["line 1: 1 span that cannot be decoded"]


@pytest.mark.parametrize("room", [0, 5, 100])
def test_the_shelf_gives_back_what_it_was_given_from_memory_or_disk(room, monkeypatch):
    monkeypatch.setattr(shelf, "IN_MEMORY_BYTES", room)
    with closing(shelf.Shelf()) as kept:
        tickets = {}
        for data in (b"one", b"three", b"", b"two", b"four"):
            tickets[data] = kept.put(data)
            assert [kept.get(ticket) for ticket in tickets.values()] == list(tickets)
        assert [data for data in tickets if kept.holds(tickets[b"two"], data)] == [b"two"]


def test_lines_keep_their_numbers_whichever_parser_reads_them():
    request = b'{"resourceSpans": []}\n'
    not_strict, pretty = b'{"resourceSpans": [], "x": NaN}\n', b'{\n  "resourceSpans": []\n}\n'
    padded = b'{"resourceSpans": [], "x": "%b"}\n' % (b"x" * json_stream.CHUNK)
    text = request + not_strict + padded * 3 + b"\n" + pretty + padded * 3 + request.strip()

    found = json_stream.objects(io.BytesIO(text))

    assert [line for line, value in found if "resourceSpans" in value] == [1, 2, 3, 4, 5, 7, 10, 11, 12, 13]

"""Feeds damaged copies of real traces to the parsers and to the core.

    python -m benchmarks.fuzz FILE... [--rounds 2000] [--seed 0] [--only core] [--round N]

A round depends only on the files, the seed, the target and its number, so `--only` with `--round`
repeats one and shows its traceback. Exits 1 if any round raised, broke a promise or was slow.
"""

import argparse
import gzip
import json
import math
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_paef.common.errors import InputError
from otel_paef.model.step import HINT_KEYS
from otel_paef.otlp.json_codec import from_json, to_json
from otel_paef.otlp.trace_store import StoredTrace, TraceStore
from otel_paef.otlp.wire import OtlpError, Signal, join_spans, split_logs, split_spans
from tests.otlp import saved_files

SLOW_SECONDS = 2.0
HUNG_SECONDS = 10.0
ODD_TEXTS = [
    *(
        "",
        " ",
        "null",
        "[]",
        "{}",
        "[null]",
        "[[]]",
        "[{}]",
        "-1",
        "NaN",
        "1e999",
        "9" * 5000,
        '"\\ud83d"',
        "²",
    ),
    *("\x00\x1b[2J", "[" * 100_000, '{"a":' * 900 + "1" + "}" * 900, "[" * 400 + "]" * 400, "(" * 5000),
    *("a" * 100_000, "1." * 50_000, " " * 100_000, "a-" * 50_000, "a@" * 50_000, "{'a': b'x', 1: {2}}"),
]
ODD_JSON = [
    None,
    True,
    0,
    -1,
    1.5,
    2**70,
    math.nan,
    math.inf,
    "\ud83d",
    [],
    {},
    [None],
    [[]],
    [{}],
    {"": {}},
    ["a"],
]
ODD_VALUES = [
    AnyValue(),
    AnyValue(bool_value=True),
    AnyValue(int_value=-1),
    AnyValue(int_value=2**63 - 1),
    AnyValue(double_value=math.nan),
    AnyValue(double_value=math.inf),
    AnyValue(bytes_value=b"\xff"),
    AnyValue(array_value={"values": [{}, {"double_value": math.nan}, {"string_value": "a"}]}),
    AnyValue(array_value={"values": [{"double_value": 1e308}, {"double_value": -1e308}]}),
    AnyValue(kvlist_value={"values": [{"key": "role", "value": {"bytes_value": b"\xff"}}]}),
]


def damage_bytes(random: Random, data: bytes) -> bytes:
    damaged = bytearray(data)
    for _ in range(random.randint(1, 4)):
        at = random.randrange(min(len(damaged), random.choice([16, 400, 1 << 30])) + 1)
        match random.randrange(4):
            case 0:
                damaged[at : at + 1] = random.randbytes(1)
            case 1:
                del damaged[at : at + random.choice([1, 20, len(damaged)])]
            case 2:
                damaged[at:at] = random.choice([b"\n", b"{", b"[", b'"', b"\xff\xff\xff\xff", b"\x00"])
            case _:
                damaged[at:at] = damaged[at : at + 50]
    return bytes(damaged)


def _slots(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


def damage_json(random: Random, text: str | bytes) -> str:
    """Well-formed JSON in which a few values have another type or are gone."""
    document = json.loads(text)
    slots = list(_slots(document))
    for holder, key in random.sample(slots, min(len(slots), random.randint(1, 3))):
        if isinstance(holder, dict) and random.random() < 0.2:
            del holder[key]
        else:
            holder[key] = random.choice(random.choice([ODD_JSON, ODD_JSON, ODD_TEXTS]))
    return json.dumps(document)


def damage_value(random: Random, value: AnyValue) -> None:
    text, choice = value.string_value, random.random()
    if value.kvlist_value.values and choice < 0.8:
        damage_value(random, random.choice(value.kvlist_value.values).value)
    elif value.array_value.values and choice < 0.8:
        damage_value(random, random.choice(value.array_value.values))
    elif text.startswith(("{", "[")) and choice < 0.6:
        with suppress(ValueError, RecursionError):
            value.string_value = damage_json(random, text)
    elif text and random.random() < 0.3:
        value.string_value = text[: random.randrange(len(text))]
    elif random.random() < 0.5:
        value.string_value = random.choice(ODD_TEXTS)
    else:
        value.CopyFrom(random.choice(ODD_VALUES))


def damage_span(random: Random, span: Span, others: list[Span]) -> None:
    attributes = [*span.attributes, *(each for event in span.events for each in event.attributes)]
    match random.randrange(14):
        case 0:
            span.parent_span_id = random.choice(others).span_id
        case 1:
            span.start_time_unix_nano, span.end_time_unix_nano = random.choices([0, 1, 2**64 - 1], k=2)
        case 2:
            span.links.add(trace_id=span.trace_id, span_id=random.choice(others).span_id)
        case 3:
            span.status.code, span.name = 2, random.choice(ODD_TEXTS)
        case 4:
            damage_value(random, span.attributes.add(key=random.choice([*HINT_KEYS.values()])).value)
        case 5 if span.attributes:
            del span.attributes[random.randrange(len(span.attributes))]
        case 6 if attributes:
            attribute = random.choice(attributes)
            attribute.key = attribute.key.replace(".0.", f".{random.choice(ODD_TEXTS)[:5000]}.")
        case _ if attributes:
            weights = [4 if each.value.string_value.startswith(("{", "[")) else 1 for each in attributes]
            damage_value(random, random.choices(attributes, weights)[0].value)


def check_request(request: bytes) -> None:
    """Whatever is accepted can be joined, written as JSON and read again."""
    records = split_spans(request).spans
    joined = join_spans(records)
    assert len(split_spans(joined).spans) == len(records), "joining lost a span"
    again = from_json(Signal.TRACES, to_json(Signal.TRACES, joined))
    assert len(split_spans(again.request).spans) == len(records), "JSON lost a span"
    ExportTraceServiceRequest.FromString(joined)


def fuzz_protobuf(random: Random, trace: StoredTrace) -> None:
    request = damage_bytes(random, join_spans(trace.spans[:3]))
    try:
        split_logs(request)
    except OtlpError:
        return
    check_request(request)


def fuzz_json(random: Random, trace: StoredTrace) -> None:
    text = to_json(Signal.TRACES, join_spans(trace.spans[:3]))
    body = damage_json(random, text).encode() if random.random() < 0.7 else damage_bytes(random, text)
    try:
        request = from_json(Signal.TRACES, body).request
    except OtlpError:
        return
    check_request(request)


def _as_jaeger(trace: StoredTrace) -> str:
    ids = {"traceID": trace.trace_id.hex(), "spanID": trace.spans[0].span_id.hex()}
    tags = [{"key": key, "type": "string", "value": "x"} for key in ("span.kind", "error", "event", "a")]
    span = ids | {"startTime": 1, "duration": 1, "tags": tags, "references": [ids], "processID": "p"}
    span |= {"logs": [{"timestamp": 1, "fields": tags}]}
    return json.dumps(
        {"data": [ids | {"spans": [span], "processes": {"p": {"serviceName": "s", "tags": tags}}}]}
    )


def fuzz_saved(random: Random, trace: StoredTrace) -> None:
    forms = [saved_files.span_list, saved_files.zipkin, saved_files.phoenix, saved_files.langfuse]
    few = trace._replace(spans=random.sample(trace.spans, min(2, len(trace.spans))))
    if random.random() < 0.7:
        _read_file(damage_json(random, random.choice(forms)(few)).encode())
    else:
        _read_file(damage_bytes(random, random.choice([*forms, saved_files.console])(few).encode()))


def fuzz_files(random: Random, trace: StoredTrace) -> None:
    request = join_spans(trace.spans[:2])
    line = to_json(Signal.TRACES, request)
    pretty = json.dumps([json.loads(line)] * 2, indent=1)
    forms = [request, (len(request).to_bytes(4) + request) * 2, (line + b"\n") * 3, pretty.encode("utf-16")]
    content = random.choice([*forms, pretty.encode()])
    if random.random() < 0.3:
        content = damage_json(random, _as_jaeger(trace)).encode()
    else:
        content = damage_bytes(random, gzip.compress(content, mtime=0) if random.random() < 0.2 else content)
    _read_file(content)


def _read_file(content: bytes) -> None:
    with TemporaryDirectory() as folder, closing(TraceStore()) as store, suppress(InputError):
        Path(folder, "traces").write_bytes(content)
        store.read(Path(folder, "traces"))
        assert sum(len(stored.spans) for stored in store) == store.spans


def _without_annotations(data: bytes) -> bytes:
    span = Span.FromString(data)
    kept = [KeyValue(key=a.key, value=a.value) for a in span.attributes if not a.key.startswith("paef.")]
    span.ClearField("attributes")
    span.attributes.extend(kept)
    return span.SerializeToString()


def fuzz_core(random: Random, trace: StoredTrace) -> None:
    from benchmarks.long_runs import when_cut
    from otel_paef.annotation.verdict_spans import VERDICT_SPAN

    spans = [Span.FromString(record.data) for record in trace.spans]
    logs = [LogRecord.FromString(record.data) for record in trace.logs]
    for _ in range(random.choice([1, 3, len(spans)])):
        damage_span(random, random.choice(spans), spans)
        if logs:
            damage_value(random, random.choice(logs).body)
    records = [
        record._replace(data=span.SerializeToString(), parent_id=span.parent_span_id)
        for record, span in zip(trace.spans, spans, strict=True)
    ]
    log_records = [
        old._replace(data=log.SerializeToString()) for old, log in zip(trace.logs, logs, strict=True)
    ]
    damaged = trace._replace(spans=records, logs=log_records)
    sent = when_cut(damaged, random.choice([(), (), [random.randrange(len(records))]]))
    originals = [span for span in sent if Span.FromString(span.data).name != VERDICT_SPAN]
    for before, after in zip(records, originals, strict=True):
        assert _without_annotations(before.data) == _without_annotations(after.data), "a span changed"


TARGETS: dict[str, Callable[[Random, StoredTrace], None]] = {
    "protobuf": fuzz_protobuf,
    "json": fuzz_json,
    "files": fuzz_files,
    "saved": fuzz_saved,
    "core": fuzz_core,
}


def fuzz(
    target: str, traces: list[StoredTrace], seed: int, rounds: range, *, reraise: bool
) -> dict[str, list[int]]:
    """The rounds that went wrong, by fault."""
    faults: dict[str, list[int]] = {}
    for number in rounds:
        random, started = Random(f"{seed} {target} {number}"), time.process_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, HUNG_SECONDS)
        try:
            TARGETS[target](random, random.choice(traces))
        except Exception as error:
            if reraise:
                raise
            frames = traceback.extract_tb(error.__traceback__)
            frame = next((each for each in reversed(frames) if "/otel_paef/" in each.filename), frames[-1])
            faults.setdefault(f"{type(error).__name__} at {frame.filename}:{frame.lineno}", []).append(number)
        if time.process_time() - started > SLOW_SECONDS:
            faults.setdefault(f"slower than {SLOW_SECONDS} s", []).append(number)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return faults


def _interrupt(*_: object) -> None:
    raise TimeoutError


def main() -> int:
    signal.signal(signal.SIGVTALRM, _interrupt)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=TARGETS, action="append")
    parser.add_argument("--round", type=int)
    options = parser.parse_args()
    with closing(TraceStore()) as store:
        for path in options.files:
            store.read(path)
        traces = list(store)
    single = options.round is not None
    rounds = range(options.round, options.round + 1) if single else range(options.rounds)
    failed = False
    for target in options.only or TARGETS:
        faults = fuzz(target, traces, options.seed, rounds, reraise=single)
        print(f"{target}: {len(rounds)} rounds, {len(faults)} faults", flush=True)
        for fault, numbers in faults.items():
            print(f"  {fault}: {len(numbers)} rounds, such as {numbers[0]}")
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

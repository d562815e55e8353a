"""A damaged data folder: what is sound is delivered, what is not is counted, and new spans flow."""

import asyncio
import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from otel_paef.core.run_state import Silence
from otel_paef.otlp.wire import Signal, split_spans
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool import chunks, packing, salvage, tables
from otel_paef.sidecar.spool.items import MARK
from otel_paef.sidecar.spool.loaded import pass_on
from otel_paef.sidecar.spool.records import DueTrace, Remainder, Top, Trigger
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.spool.tables import PAGE_BYTES
from tests.sidecar.traffic import agent_run, ids, logs, request, span
from tests.support.sidecar import embedded
from tests.support.sink import Answer, Sink, attributes_of, eventually

TRACES, LOGS = Signal.TRACES, Signal.LOGS
BACKENDS = {"a": "1", "b": "2"}
OWED = {"a": set(range(4, 11)), "b": set(range(1, 11))}


async def fill(folder, killed):
    """Traces 1 to 8 are queued, of which `a` has taken 1 to 3, and 9 and 10 are open."""
    spool = Spool(folder / "spool.db", BACKENDS, ServeSettings())
    for trace in range(1, 11):
        name = random.Random(trace).randbytes(6000 if trace % 4 == 1 else 9).hex()
        spans = split_spans(request(span(trace, name=name))).spans
        (chunk,) = chunks.span_chunks(spans, 1 << 20, 9)
        ((ref, *_),) = await spool.accept([chunk])
        if trace <= 8:
            part = DueTrace(chunk.summary.trace_id, [ref], Trigger.SETTLED, Silence.SETTLED, Top.ROOT)
            memory = {part.trace_id: Remainder(b"seen", b"state", 0)}
            await spool.release([part], memory, packing.span_batches(spans, 1 << 20))
        if trace == 3:
            await spool.dequeue("a", TRACES, await spool.queued("a", TRACES, 0, 1 << 20))
        if trace == 8:
            await spool.tidy()
    await spool.accept((), packing.batch_of(LOGS, logs("a line"), 1))
    shutil.copytree(folder, killed)
    await spool.close()


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """The files of one spool, as a stop and as a kill leave them."""
    stopped, killed = tmp_path_factory.mktemp("stopped"), tmp_path_factory.mktemp("killed") / "folder"
    asyncio.run(fill(stopped, killed))
    return [{path.name: path.read_bytes() for path in folder.iterdir()} for folder in (stopped, killed)]


async def all_open(spool):
    """A release of each chunk."""
    arrivals = [arrival async for some in spool.open_chunks() for arrival in some]
    return [
        DueTrace(o.trace_id, [ref], Trigger.FLUSH, Silence.SETTLED, Top.ROOT, is_plain=o.is_plain)
        for ref, o, *_ in arrivals
    ]


async def read_all(folder):
    """The traces that each backend would get, and the ledger."""
    spool = Spool(folder / "spool.db", BACKENDS, ServeSettings())
    try:
        releases = await all_open(spool)
        for _ in range(2):  # A rebuild during the first pass gives the batches new places.
            opened = [chunk for part in (await spool.load(releases))[1] for chunk in part.span_chunks]
            found = {}
            for name in BACKENDS:
                await spool.contents(await spool.queued(name, LOGS, 0, 1 << 30))
                queued = await spool.contents(await spool.queued(name, TRACES, 0, 1 << 30))
                spans = split_spans(packing.unpack([*opened, *queued.values()])).spans
                found[name] = {int.from_bytes(span.trace_id) for span in spans}
        return found, await spool.ledger()
    finally:
        await spool.close()


def lost_after(folder, files):
    """Opens a spool of these files, checks that every loss is counted, and returns the greatest."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    found, ledger = asyncio.run(read_all(folder))
    for name in BACKENDS:
        assert len(OWED[name] - found[name]) <= ledger[name, TRACES, "damaged"]
        assert [tables.unexplained(ledger, name, signal) for signal in Signal] == [0, 0, 0]
    return max(ledger[name, TRACES, "damaged"] for name in BACKENDS)


def zeroed(data, start, size=PAGE_BYTES):
    return data[:start] + bytes(size) + data[start + size :]


def flipped(data, offset, bit=0):
    return data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]


async def fill_with_a_bundle(folder):
    """Traces 1 to 3 came together, and trace 1 has left."""
    spool = Spool(folder / "spool.db", BACKENDS, ServeSettings())
    spans = split_spans(request(span(1), span(2), span(3))).spans
    _, bundles = chunks.chunks_and_bundles(spans, chunks.by_trace(spans), 1 << 20, 9, lambda _: True)
    await spool.accept((), None, bundles)
    releases = (await all_open(spool))[:1]
    plain, _ = await spool.load(releases)
    await spool.release(releases, *pass_on(plain, 1 << 20))
    await spool.close()


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM ledger WHERE entry = 'nothing'",
        "UPDATE chunks SET waiting = NULL",
        "UPDATE chunks SET waiting = waiting | 4",
        "UPDATE chunks SET waiting = waiting & 6",
        "UPDATE chunks SET checksum = 0",
        "DROP TRIGGER chunk_removed; DELETE FROM chunks",
        "DELETE FROM released; UPDATE chunks SET top = 7",
    ],
)
def test_a_rebuild_keeps_the_open_traces_of_a_bundle_under_their_ids(tmp_path, damage):
    async def open_traces():
        spool = Spool(tmp_path / "spool.db", BACKENDS, ServeSettings())
        releases = await all_open(spool)
        (plain, _), ledger = await spool.load(releases), await spool.ledger()
        await spool.close()
        (batch,) = pass_on(plain, 1 << 20)[1]
        traces = [int.from_bytes(span.trace_id) for span in packing.unpack_spans(batch.packed)]
        return [release.chunks[0].id - release.chunks[0].bundle for release in releases], traces, ledger

    asyncio.run(fill_with_a_bundle(tmp_path))
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db:
        db.executescript(damage)
    places, traces, ledger = asyncio.run(open_traces())
    assert (places, traces) == ([-2, -1], [2, 3])
    assert ledger["", "", "rebuilds"] == ("nothing" not in damage)
    assert [ledger["a", TRACES, entry] for entry in ("accepted", "open", "queued", "damaged")] == [3, 2, 1, 0]


def test_a_sound_spool_is_not_rebuilt(tmp_path, stored):
    for files in stored:
        assert lost_after(tmp_path, files) == 0
        assert not list(tmp_path.glob("*damaged*"))


def test_a_zeroed_page_costs_only_the_items_that_sql_can_no_longer_read(tmp_path, stored):
    data = stored[0]["spool.db"]
    pages = range(0, len(data), PAGE_BYTES)
    losses = sorted(lost_after(tmp_path, stored[0] | {"spool.db": zeroed(data, at)}) for at in pages)
    assert (losses[0], losses[len(losses) * 2 // 3]) == (0, 1)
    assert losses[-5] < 10, "only the list of tables and the first page of the items cost all"


def test_what_a_flipped_bit_costs_is_counted(tmp_path, stored):
    data, draw = stored[0]["spool.db"], random.Random(1)
    for start in range(0, len(data), PAGE_BYTES):
        used = [at for at in range(start, start + PAGE_BYTES) if data[at]] or [start]
        lost_after(tmp_path, stored[0] | {"spool.db": flipped(data, draw.choice(used), draw.randrange(8))})


def test_a_file_that_sql_cannot_open_is_kept_whole_and_its_spans_are_counted(tmp_path, stored):
    damaged = flipped(stored[0]["spool.db"], 0)
    assert lost_after(tmp_path, stored[0] | {"spool.db": damaged}) == 10
    assert [path.read_bytes() for path in tmp_path.glob("spool.damaged-*")] == [damaged]


@pytest.mark.parametrize("damage", ["deleted", "cut short", "garbled"])
def test_a_lost_write_ahead_log_is_counted_and_logged_once(tmp_path, stored, caplog, damage):
    log = stored[1]["spool.db-wal"]
    left = {"deleted": b"", "cut short": log[: len(log) // 2], "garbled": flipped(log, 99)}[damage]
    lost = lost_after(tmp_path, stored[1] | {"spool.db-wal": left})
    assert asyncio.run(read_all(tmp_path))[1]["a", TRACES, "damaged"] == lost
    assert caplog.text.count(f"was lost or damaged, and with it up to {lost} span") == 1


def test_a_rebuild_keeps_an_open_run_for_its_verdict(tmp_path, sink):
    run = agent_run(1, fails=True)
    with embedded(tmp_path, sink.http_url, max_age=0.05, max_hold=600) as sidecar:
        sidecar.send(request(*run[:2]))
        sink.wait_for_spans(2)
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db, db:
        db.execute("UPDATE ledger SET count = 9 WHERE entry = 'open'")
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.send(request(*run[2:]))
        sidecar.flush()
        assert sidecar.metrics()("paef_spool_rebuilds_total") == 1
    assert [run.root_cause for run in sidecar.evaluations] == [run[1].span_id.hex()]


def test_a_changed_name_strands_no_queue(tmp_path, stored):
    assert stored[0]["spool.db"].count(b"\x0f\x0f\x00a1") == 1
    renamed = stored[0]["spool.db"].replace(b"\x0f\x0f\x00a1", b"\x0f\x0f\x00e1")
    assert lost_after(tmp_path, {"spool.db": renamed}) == 0


def first_page_of(name, data):
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(data[:18] + b"\1\1" + data[20:])  # In memory there can be no write-ahead log.
        (page,) = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (name,)).fetchone()
    return (page - 1) * PAGE_BYTES


def test_a_queue_whose_index_is_damaged_is_rebuilt_at_start(tmp_path, stored):
    data = stored[0]["spool.db"]
    at = data.index(b"btraces", first_page_of("queue_by_lane", data))
    assert lost_after(tmp_path, {"spool.db": flipped(data, at + 1)}) == 0
    assert len(list(tmp_path.glob("spool.damaged-*"))) == 1


@pytest.mark.parametrize("place", ["row", "index"])
def test_damage_to_a_remembered_trace_is_mended_when_it_is_met(tmp_path, stored, place):
    async def scenario():
        spool = Spool(tmp_path / "spool.db", BACKENDS, ServeSettings(remember=1e-6))
        at_start = (await spool.ledger())["", "", "rebuilds"]
        await spool.accept(chunks.span_chunks(split_spans(request(span(5, 2))).spans, 1 << 20, 9))
        await spool.tidy()
        ledger = await spool.ledger()
        await spool.close()
        return (
            at_start,
            ledger["", "", "rebuilds"],
            ledger["b", TRACES, "open"],
            ledger["b", TRACES, "queued"],
        )

    data = stored[0]["spool.db"]
    if place == "index":
        data = flipped(data, data.index((5).to_bytes(16), first_page_of("sqlite_autoindex_released_1", data)))
    (tmp_path / "spool.db").write_bytes(data)
    if place == "row":
        with closing(sqlite3.connect(tmp_path / "spool.db")) as db:
            db.executescript("UPDATE released SET top = 7")
    assert asyncio.run(scenario()) == (0, 1, 3, 8)


@pytest.mark.parametrize(("most", "kept"), [(3, [6, 7, 8]), (8, [1, 2, 3, 4, 5, 6, 7, 8])])
def test_a_rebuild_keeps_the_latest_remembered_traces(tmp_path, stored, monkeypatch, most, kept):
    monkeypatch.setattr(salvage, "MOST_REMEMBERED", most)
    data = stored[0]["spool.db"]
    assert lost_after(tmp_path, {"spool.db": zeroed(data, first_page_of("queue_by_lane", data))}) == 0
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db:
        traces = db.execute("SELECT trace_id FROM released ORDER BY rowid").fetchall()
    assert [int.from_bytes(trace) for (trace,) in traces] == kept


def test_a_file_that_is_cut_short_keeps_what_is_left(tmp_path, stored):
    assert 0 < lost_after(tmp_path, {"spool.db": stored[0]["spool.db"][: -3 * PAGE_BYTES - 100]}) <= 4


def test_damage_under_a_running_sidecar_is_counted_and_the_rest_is_delivered(tmp_path, sink, caplog):
    sink.script = lambda _: Answer(503)
    with embedded(tmp_path, sink.http_url, settle=0) as sidecar:
        # More than SQLite keeps in memory, so that the file is read again.
        for trace in range(1, 13):
            sidecar.send(request(span(trace, name=random.Random(trace).randbytes(1 << 20).hex())))
        eventually(lambda: sidecar.metrics()("paef_spans_held", stage="queued") == 12)
        eventually(lambda: not (tmp_path / "spool.db-wal").stat().st_size)
        with open(tmp_path / "spool.db", "r+b") as file:
            ends = [
                at for at in range(0, 30 << 20, PAGE_BYTES) if os.pread(file.fileno(), 8, at + 4088) == MARK
            ]
            os.pwrite(file.fileno(), b"damage", ends[0] + 100)
        sink.script = None
        sidecar.send(request(span(13)))
        sidecar.flush()
        metrics = sidecar.metrics()
    assert metrics("paef_spans_dropped_total", reason="damaged") == metrics("paef_spool_rebuilds_total") == 1
    assert len(set(ids(sink.spans))) == 12
    assert "Lost: 1 span" in caplog.text
    assert len(list(tmp_path.glob("spool.damaged-*"))) == 1


@pytest.mark.parametrize("name", ["spool.db", "hash.key"])
def test_a_file_of_junk_is_set_aside_and_new_spans_flow(tmp_path, sink, name):
    (tmp_path / name).write_text("junk " * 999)
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.send(request(span(1)))
        sidecar.flush()
    assert ids(sink.spans) == [(1, 1)]
    assert len(list(tmp_path.glob("*.damaged-*"))) == 1


def test_a_spool_of_format_1_delivers_everything(tmp_path, spool_of_format_1, sink):
    with Sink() as second, embedded(tmp_path, sink.http_url, second.http_url) as sidecar:
        sidecar.send(request(*agent_run(2, fails=True)[1:], agent_run(3)[3]))
        sidecar.flush()
        eventually(lambda: len(second.requests(LOGS)) == len(second.requests(Signal.METRICS)) == 1)
        metrics = sidecar.metrics()
    every = [(trace, number) for trace in (1, 2, 3) for number in (1, 2, 3, 4)]
    assert (ids(sink.spans), ids(second.spans)) == (every[4:], every)
    assert metrics("paef_spans_dropped_total", backend=sink.http_url) == 1  # The span that was sent twice.
    roots = {ids([s])[0][0]: attributes_of(s) for s in sink.spans if not s.parent_span_id}
    assert roots[2]["paef.trace.verdict"] == "unknown", "its first spans had left, and were not kept"
    assert roots[3]["paef.trace.root_cause"] == (3).to_bytes(8).hex()


def test_a_spool_of_format_2_delivers_everything(tmp_path, spool_of_format_2, sink):
    with embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.send(request(*agent_run(1), *agent_run(2, fails=True)[2:], agent_run(3)[3]))
        sidecar.flush()
        metrics = sidecar.metrics()
    found = ids(sink.spans)
    assert found[:-4] == [*((trace, n) for trace in (1, 2, 3) for n in (1, 2, 3, 4)), (4, 2), (5, 2)]
    assert (len(set(found)), len(sink.requests(LOGS))) == (18, 1)
    assert metrics("paef_spans_dropped_total", backend=sink.http_url) == 4  # Run 1 was sent twice.
    assert metrics("paef_spool_rebuilds_total") == 0
    roots = {ids([s])[0][0]: attributes_of(s) for s in sink.spans if not s.parent_span_id}
    assert roots[2]["paef.trace.root_cause"] == roots[3]["paef.trace.root_cause"] == (3).to_bytes(8).hex()

import asyncio
import random
import re
import sqlite3
from contextlib import asynccontextmanager, closing

import pytest

from otel_paef.common.errors import InputError
from otel_paef.core.run_state import Silence
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.backend_table import FILES
from otel_paef.sidecar.spool.database import StorageError
from otel_paef.sidecar.spool.opening import open_spool
from otel_paef.sidecar.spool.packing import Batch
from otel_paef.sidecar.spool.records import Chunk, DueTrace, Remainder, StoredTurn, Summary, Top, Trigger
from otel_paef.sidecar.spool.spool import Spool

TRACES = Signal.TRACES


@asynccontextmanager
async def opened(folder, *backends, **settings):
    spool = Spool(folder / "spool.db", {name: name for name in backends or "a"}, ServeSettings(**settings))
    try:
        yield spool
    finally:
        await spool.close()


def chunk(trace, content=b"spans"):
    return Chunk(Summary(trace.to_bytes(16), 1, len(content), span_ids=bytes(8)), content)


async def release(spool, trace, ref, content=None):
    part = DueTrace(trace.to_bytes(16), [ref], Trigger.SETTLED, Silence.SETTLED, Top.ROOT)
    batches = [Batch(TRACES, 1, len(content), content)] if content else []
    await spool.release([part], {part.trace_id: Remainder(b"seen", b"state", int(not content))}, batches)


def test_erased_content_is_in_no_file_while_other_content_is_still_held(tmp_path):
    async def scenario():
        draw = random.Random(1)
        held = {}
        async with opened(tmp_path) as spool:
            for start in range(1, 3000, 100):
                traces = range(start, start + 100)
                chunks = [chunk(t, b"<%05d>" % t * draw.choice([1, 20, 100, 584, 585, 2000])) for t in traces]
                held |= zip(traces, await spool.accept(chunks), strict=True)
                leaving = draw.sample(sorted(held), max(0, len(held) - 300))
                await asyncio.gather(*(release(spool, t, held.pop(t)[0], b"<%05d>" % t * 9) for t in leaving))
                await spool.dequeue("a", TRACES, await spool.queued("a", TRACES, 0, 1 << 30))
            await spool.tidy()
            on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        assert {int(number) for number in re.findall(rb"<(\d{5})>", on_disk)} == set(held)

    asyncio.run(scenario())


def test_a_full_spool_refuses_and_takes_more_once_it_is_emptied(tmp_path):
    async def scenario():
        async with opened(tmp_path, max_spool_bytes=1 << 20) as spool:
            ((first, *_),) = await spool.accept([chunk(1, bytes(1 << 20))])
            with pytest.raises(StorageError, match="full"):
                await spool.accept([chunk(2)])
            assert (await spool.ledger())["a", TRACES, "accepted"] == 1
            await release(spool, 1, first)
            assert await spool.accept([chunk(2)])

    asyncio.run(scenario())


@pytest.mark.parametrize(("remember", "gone"), [(3600, Top.ROOT), (1e-6, Top.NONE)])
def test_a_released_trace_is_remembered_for_a_time(tmp_path, remember, gone):
    async def scenario():
        async with opened(tmp_path, remember=remember) as spool:
            await release(spool, 1, (await spool.accept([chunk(1)]))[0][0])
            await spool.tidy()
            assert (await spool.accept([chunk(1)]))[0][2].top is gone

    asyncio.run(scenario())


def test_a_crowded_spool_forgets_its_oldest_traces_and_keeps_the_turns_that_are_newer(tmp_path):
    async def leave(spool, traces, turn=None):
        arrivals = await spool.accept([chunk(trace) for trace in traces])
        parts = [
            DueTrace(summary.trace_id, [ref], Trigger.SETTLED, Silence.SETTLED, Top.ROOT, turn=bytes(25))
            for ref, summary, *_ in arrivals
        ]
        await spool.release(parts, {p.trace_id: Remainder(bytes(120), None, 1, turn=turn) for p in parts}, [])

    async def scenario():
        async with opened(tmp_path, max_spool_bytes=1 << 20) as spool:
            for start in range(0, 2000, 100):
                await leave(spool, [start], StoredTurn(b"chat", bytes(8), b"turn %d" % start))
                await leave(spool, range(start + 1, start + 100))
                await spool.tidy()

    asyncio.run(scenario())
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db:
        traces, turns = (
            [int.from_bytes(trace) for (trace,) in db.execute(f"SELECT trace_id FROM {table} ORDER BY rowid")]
            for table in ("released", "turns")
        )
    assert 1300 < traces[0] < 1500, "an eighth of the spool holds about 650"
    assert traces == list(range(traces[0], 2000))
    assert turns == [trace for trace in traces if trace % 100 == 0]


@pytest.mark.parametrize(
    ("starts", "queued"),
    [
        ([["a"], ["b"]], {"b": 1}),
        ([["a"], ["a", "b"]], {"a": 1, "b": 0}),
        ([["a", "b"], ["b"]], {"b": 1}),
        ([["a", "b"], ["c"]], {"c": 1}),
        ([["a"], ["b", "c"]], {"b": 1, "c": 1}),
        ([[FILES], ["a", "b"]], {"a": 1, "b": 1}),
        ([["a"], [FILES], ["b"]], {"b": 1}),
        ([["a"], ["b"], ["a"]], {"a": 1}),
        ([["a"], [FILES]], {FILES: 0}),
        ([["a"], [FILES], ["a"]], {"a": 1}),
    ],
)
def test_queued_spans_survive_a_change_of_backends(tmp_path, starts, queued):
    async def scenario():
        async with opened(tmp_path, *starts[0]) as spool:
            stored = await spool.accept([chunk(1), chunk(2)])
            await release(spool, 1, stored[0][0], b"batch")
        for backends in starts[1:]:
            async with opened(tmp_path, *backends) as spool:
                ledger = await spool.ledger()
                found = {b: await spool.contents(await spool.queued(b, TRACES, 0, 99)) for b in backends}
        for backend, count in queued.items():
            assert list(found[backend].values()) == [b"batch"] * count
            assert ledger[backend, TRACES, "queued"] == count
            assert ledger[backend, TRACES, "accepted"] == count + ledger["", TRACES, "open"] == count + 1

    asyncio.run(scenario())


def test_replaced_backends_inherit_by_position(tmp_path):
    async def scenario():
        async with opened(tmp_path, "up", "down") as spool:
            await release(spool, 1, (await spool.accept([chunk(1)]))[0][0], b"batch")
            await spool.dequeue("up", TRACES, await spool.queued("up", TRACES, 0, 99))
        async with opened(tmp_path, "first", "second") as spool:
            ledger = await spool.ledger()
        assert [ledger[name, TRACES, "queued"] for name in ("first", "second")] == [0, 1]

    asyncio.run(scenario())


def test_a_spool_of_another_format_is_refused_and_left_alone(tmp_path):
    connection = sqlite3.connect(tmp_path / "spool.db")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(InputError, match="format 99"):
        open_spool(tmp_path / "spool.db", {"a": ""})
    connection = sqlite3.connect(tmp_path / "spool.db")
    assert connection.execute("SELECT * FROM sqlite_master").fetchall() == []
    connection.close()

"""Random orders of arrivals, releases, exports and restarts on the real spool and index."""

import asyncio
import random
from collections import Counter

import pytest

from otel_paef.otlp.wire import Signal, split_spans
from otel_paef.sidecar.schedule.open_traces import OpenTraces, SizeClass
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.chunks import by_trace, chunks_and_bundles, whole_chunks
from otel_paef.sidecar.spool.copies import span_ids
from otel_paef.sidecar.spool.loaded import pass_on, unpack_waiting
from otel_paef.sidecar.spool.packing import span_batches, unpack_spans
from otel_paef.sidecar.spool.records import Keep, Remainder
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.spool.tables import unexplained
from tests.sidecar.traffic import request, span, stored_items

SETTINGS = ServeSettings(settle=1, remote_quiet=3, max_quiet=6, max_age=12, max_part_spans=8)
BATCH_BYTES = 1000
TRACES = Signal.TRACES
AGENT = {"gen_ai.operation.name": "chat"}
ATTRIBUTES = [*[{}] * 20, AGENT, AGENT, {"session.id": "one"}]


class Simulation:
    """Plays the intake, the dispatcher, a worker that keeps runs at random, and the exporter."""

    def __init__(self, folder, seed):
        self.folder, self.draw, self.now = folder, random.Random(seed), 0.0
        self.sent, self.exported, self.copies = [], Counter(), 0

    async def start(self):
        self.spool = Spool(self.folder / "spool.db", {"a": "a"}, SETTINGS)
        self.traces, self.out = OpenTraces(SETTINGS), []
        async for arrivals in self.spool.open_chunks():
            self.traces.add((*arrival[:3], self.now) for arrival in arrivals)

    async def restart(self):
        await self.spool.close()
        await self.start()

    async def receive(self):
        draw, first = self.draw, len(self.sent) + 1
        newest = 1 + first // 8
        spans = [
            span(newest + draw.randrange(12), number, draw.choice([None, 1, 1, 1]), draw.choice(ATTRIBUTES))
            for number in range(first, first + draw.randrange(1, 25))
        ]
        self.sent += spans
        copies = draw.choices(self.sent[-99:], k=draw.choice([0, 0, 3]))
        self.copies += len(copies)
        records = split_spans(request(*spans, *copies)).spans
        limits = SETTINGS.max_part_bytes, SETTINGS.max_part_spans
        chunks, bundles = chunks_and_bundles(records, by_trace(records), *limits, self.traces.is_short)
        arrivals = await self.spool.accept(chunks, bundles=bundles)
        self.traces.add((*arrival[:3], self.now) for arrival in arrivals)

    async def hand_out(self):
        self.traces.remind(await self.spool.reminders(self.now))
        if due := self.traces.due(self.now, self.draw.choice([SizeClass.PLAIN, SizeClass.SMALL])):
            plain, others = await self.spool.load(due)
            if plain.memories:
                passing = [each for each in due if each.trace_id in plain.memories]
                self.out.append((passing, *pass_on(plain, BATCH_BYTES)))
            if others:
                self.out.append(([trace.due for trace in others], *self._evaluate(others)))

    def _evaluate(self, traces):
        remainders, leaving = {}, []
        for trace, waiting in zip(traces, unpack_waiting(traces), strict=True):
            trace_id, keep = trace.due.trace_id, None
            kept = [
                span for packed in (trace.kept.spans if trace.kept else ()) for span in unpack_spans(packed)
            ]
            assert {span.span_id for span in kept} <= span_ids(trace.seen)
            if self.draw.random() < 0.5:
                answers = trace.kept.answers if trace.kept else None
                keep = Keep(b"state", whole_chunks(waiting.spans, ()), 1, self.now + 5, answers)
            remainders[trace_id] = Remainder(waiting.seen, b"state", waiting.duplicates, keep=keep)
            leaving += waiting.spans
        return remainders, span_batches(leaving, BATCH_BYTES)

    async def commit(self):
        if self.out:
            traces, remainders, batches = self.out.pop(self.draw.randrange(len(self.out)))
            await self.spool.release(traces, remainders, batches)
            for due in traces:
                self.traces.done(due)

    async def export(self):
        rows = await self.spool.queued("a", TRACES, 0, 1 << 30)
        for packed in (await self.spool.contents(rows)).values():
            self.exported.update(record.data for record in unpack_spans(packed))
        await self.spool.dequeue("a", TRACES, rows)

    async def play(self, turns):
        moves = {self.receive: 8, self.hand_out: 12, self.commit: 12, self.export: 2, self.restart: 1}
        for move in self.draw.choices(list(moves), list(moves.values()), k=turns):
            self.now += self.draw.random()
            await move()
            assert unexplained(await self.spool.ledger(), "a", TRACES) == 0

    async def fall_silent(self):
        """With no flush, so that each trace must fall due by itself."""
        for _ in range(400):
            if not (self.traces or self.out or (await self.spool.ledger())["", "", "kept_bytes"]):
                break
            self.now += SETTINGS.max_quiet
            await self.hand_out()
            await self.commit()
        await self.export()


@pytest.mark.parametrize("seed", range(6))
def test_every_span_leaves_once_and_nothing_stays_behind(tmp_path, seed):
    async def scenario():
        await simulation.start()
        try:
            await simulation.play(150)
            await simulation.fall_silent()
            return await simulation.spool.ledger()
        finally:
            await simulation.spool.close()

    simulation = Simulation(tmp_path, seed)
    ledger = asyncio.run(scenario())
    assert simulation.exported == Counter(each.SerializeToString() for each in simulation.sent)
    counts = [ledger["a", TRACES, entry] for entry in ("accepted", "exported", "duplicate", "open", "queued")]
    assert counts == [len(simulation.sent) + simulation.copies, len(simulation.sent), simulation.copies, 0, 0]
    assert not simulation.traces.busy
    assert stored_items(tmp_path) == 0

"""Random orders of arrivals, parts, exports and restarts on the real spool and index."""

import asyncio
import random
from collections import Counter

import pytest

from otel_paef.otlp.wire import Signal, split_spans
from otel_paef.sidecar.schedule.open_traces import OpenTraces
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.spool.chunks import by_trace, chunks_and_bundles, held_chunks
from otel_paef.sidecar.spool.copies import without_fingerprints
from otel_paef.sidecar.spool.loaded import Remainder, pass_on, unpack_parts
from otel_paef.sidecar.spool.packing import span_batches, unpack_spans
from otel_paef.sidecar.spool.records import SizeClass
from otel_paef.sidecar.spool.spool import Spool
from otel_paef.sidecar.spool.tables import unexplained
from tests.sidecar.traffic import request, span, stored_items

SETTINGS = ServeSettings(settle=1, remote_quiet=3, max_quiet=6, max_age=12, max_part_spans=8)
BATCH_BYTES = 1000
TRACES = Signal.TRACES
AGENT = {"gen_ai.operation.name": "chat"}
ATTRIBUTES = [*[{}] * 20, AGENT, AGENT, {"session.id": "one"}]


class Simulation:
    """Plays the intake, the dispatcher, a worker that holds spans back at random, and the exporter."""

    def __init__(self, folder, seed):
        self.folder, self.draw, self.now = folder, random.Random(seed), 0.0
        self.sent, self.exported, self.copies = [], Counter(), 0

    async def start(self):
        self.spool = Spool(self.folder / "spool.db", {"a": "a"}, SETTINGS)
        self.traces, self.out = OpenTraces(SETTINGS), []
        async for arrivals in self.spool.open_chunks():
            self.traces.add(arrivals, self.now)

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
        self.traces.add(await self.spool.accept(chunks, bundles=bundles), self.now)

    async def hand_out(self):
        if releases := self.traces.due(self.now, self.draw.choice([SizeClass.PLAIN, SizeClass.SMALL])):
            plain, parts = await self.spool.load(releases)
            if plain.seen:
                passing = [release for release in releases if release.trace_id in plain.seen]
                self.out.append((passing, *pass_on(plain, BATCH_BYTES)))
            if parts:
                others = [release for release in releases if release.trace_id not in plain.seen]
                self.out.append((others, *self._evaluate(parts)))

    def _evaluate(self, parts):
        remainders, leaving = {}, []
        for part, unpacked in zip(parts, unpack_parts(parts), strict=True):
            held = [each for each in unpacked.spans if part.may_hold and self.draw.random() < 0.5]
            leaving += [each for each in unpacked.spans if each not in held]
            seen, carry = without_fingerprints(unpacked.seen, held), self.draw.choice([None, b"carry"])
            remainders[part.trace_id] = Remainder(seen, carry, unpacked.duplicates, held_chunks(held, ()))
        return remainders, span_batches(leaving, BATCH_BYTES)

    async def commit(self):
        if self.out:
            releases, remainders, batches = self.out.pop(self.draw.randrange(len(self.out)))
            held = await self.spool.release(releases, remainders, batches)
            for release in releases:
                self.traces.done(release, self.now, held.get(release.trace_id, ()))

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
        for _ in range(200):
            if not (self.traces or self.out):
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

"""Keeps the runs that a sidecar offers, and deletes those that have expired or lost their place."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import sqlalchemy as sa

from otel_paef.common.compression import zstd
from otel_paef.common.errors import locate
from otel_paef.common.time_limit import time_limit
from otel_paef.content.kept_run import KeptRun
from otel_paef.content.masking import load_mask, masked
from otel_paef.content.offer import OfferedRun, Standing
from otel_paef.content.opening import ContentDatabase
from otel_paef.content.pieces import Packer
from otel_paef.content.settings import ContentSettings
from otel_paef.content.store import ContentStore, in_batches
from otel_paef.store import tables as history_tables
from otel_paef.store.errors import DamagedError, HistoryError, RejectedError
from otel_paef.store.history import PAGE, open_history
from otel_paef.store.opening import opened
from otel_paef.store.parsing import parse_period
from otel_paef.store.settings import Location

MASK_SECONDS = 10.0
_WORK_SECONDS = 2.0
"""After this long a call leaves the remaining runs for the next, so that `forget` gets its turn."""
_QUEUE_PERIODS = (None, "24h")
_BATCH_BYTES = 32 << 20

_Ready = tuple[OfferedRun, KeptRun]


class _OutOfTime(BaseException):
    """Ends a slow masking function. It is no Exception, so that no `except` in there swallows it."""


class Done(NamedTuple):
    """What one call of the keeper did."""

    runs: int
    """How many of the offered runs, from the first, it has dealt with."""
    faults: Counter[str]
    """Why runs were lost, in words that hold no content."""
    is_empty: bool = False


class Keeper:
    """Keeps and deletes content. Without `content.keep` it only deletes what an earlier start kept."""

    def __init__(self, settings: ContentSettings, location: Location) -> None:
        self._settings, self._location = settings, location
        self._seconds = settings.seconds
        self._mask = load_mask(settings.mask) if settings.mask and settings.keep else None
        self._database = ContentDatabase(location)
        self._packer = Packer()
        self._has_begun = False
        self._is_log_erased = False

    def close(self) -> None:
        self._database.close()

    def keep(self, offered: Sequence[OfferedRun]) -> Done:
        """Keeps the offered runs. Raises `HistoryError` if they should be offered again."""
        faults = Counter[str]()
        runs = self._prepare(offered, faults)
        try:
            is_empty = self._write([each for each in runs if each], faults)
        except DamagedError as error:
            self._database.discard_file()
            raise HistoryError(f"what was kept is damaged ({error})") from error
        except RejectedError:
            return Done(len(runs), faults + Counter({"the database rejected it": len(runs)}))
        return Done(len(runs), faults, is_empty)

    def _prepare(self, offered: Sequence[OfferedRun], faults: Counter[str]) -> list[_Ready | None]:
        """Masks the first runs, outside any transaction. None stands for a run that is not to be kept."""
        held = [offer.trace_id for offer in offered if offer.standing is Standing.HELD]
        passed_over = self._without_a_place(held)
        passed_over -= self._labelled(passed_over)
        runs: list[_Ready | None] = []
        room, deadline = min(_BATCH_BYTES, self._settings.max_bytes // 4), time.monotonic() + _WORK_SECONDS
        for offer in offered:
            if offer.standing is Standing.HELD and offer.trace_id in passed_over:
                runs.append(None)
                continue
            data = zstd.decompress(offer.compressed)
            run = self._masked(KeptRun.load(data), faults)
            runs.append(run and (offer, run))
            if (room := room - len(data)) < 0 or time.monotonic() > deadline:
                break
        return runs

    def _masked(self, run: KeptRun, faults: Counter[str]) -> KeptRun | None:
        if not self._mask:
            return run
        try:
            with time_limit(MASK_SECONDS, _OutOfTime):
                return masked(run, self._mask)
        except _OutOfTime:
            faults[f"content.mask took over {MASK_SECONDS:g} seconds"] += 1
        except (Exception, SystemExit) as error:
            faults[f"content.mask failed ({locate(error)})"] += 1
        return None

    def _write(self, runs: Sequence[_Ready], faults: Counter[str]) -> bool:
        """Stores the runs and deletes what is due. Returns whether nothing is left in the store."""
        if not self._seconds:
            with self._database.read() as kept:
                if kept is None:
                    return True
        with self._database.write() as store:
            if self._seconds and not self._has_begun:
                store.shorten(self._seconds)
            store.delete_expired()
            for offer, run in runs:
                self._add(store, offer, run, faults)
            if self._seconds and (runs or not self._has_begun):
                self._delete_unless_labelled(store, self._without_a_place(store.with_standing(Standing.HELD)))
                self._evict(store)
            is_empty = store.is_empty()
        self._has_begun = True
        if store.has_changed or not self._is_log_erased:
            self._is_log_erased = self._database.erase_log()
        return is_empty and self._is_log_erased

    def _add(self, store: ContentStore, offer: OfferedRun, run: KeptRun, faults: Counter[str]) -> None:
        if self._seconds and not store.is_forgotten(offer):
            with suppress(DamagedError):
                run = run.after(earlier) if (earlier := store.run(offer.trace_id)) else run
            packed = self._packer.pack(run.dump())
            if len(packed.body) > self._settings.max_bytes // 2:
                faults["it needs over half of content.max_bytes"] += 1
            else:
                store.add(offer, packed, self._seconds)

    def _without_a_place(self, held: Sequence[str]) -> set[str]:
        """Of good runs in the order of their arrival, those that are neither the latest nor up for review."""
        if older := set(held[: max(0, len(held) - self._settings.latest)]):
            with open_history(self._location) as history:
                for since in _QUEUE_PERIODS:
                    queued = history.riskiest(parse_period(since, None), PAGE)
                    older -= {run.evaluation.trace_id for run in queued}
        return older

    def _evict(self, store: ContentStore) -> None:
        while (excess := store.size() - self._settings.max_bytes) > 0:
            if oldest := store.oldest(excess, labelled=False):
                self._delete_unless_labelled(store, oldest)
            elif not store.delete(store.oldest(excess, labelled=True)):
                return

    def _delete_unless_labelled(self, store: ContentStore, trace_ids: Collection[str]) -> None:
        store.mark_labelled(labelled := self._labelled(trace_ids))
        store.delete(set(trace_ids) - labelled)

    def _labelled(self, trace_ids: Collection[str]) -> set[str]:
        """The traces that a person has labelled, or whose reported outcome is bad."""
        if not trace_ids:
            return set()
        c = history_tables.runs.c
        query = sa.select(c.trace_id).where(c.label.is_not(None) | (c.grade == "bad"))
        with opened(self._location) as db:
            found = (db.scalars(query.where(c.trace_id.in_(some))) for some in in_batches(trace_ids))
            return {trace_id for some in found for trace_id in some}

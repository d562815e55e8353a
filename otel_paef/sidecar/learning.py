"""Keeps the sidecar's risk models, and has a new one fitted as labels arrive. No fault here stops a span."""

import asyncio
import logging
import secrets
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection

from otel_paef.common.children import Child, ChildError
from otel_paef.common.errors import InputError, locate
from otel_paef.common.text import counted, printable
from otel_paef.risk.examples import MAX_EXAMPLES, MIN_OF_EACH
from otel_paef.risk.model import RiskModel
from otel_paef.risk.model_file import GIVEN, LEARNED, read_model, write_model
from otel_paef.risk.settings import RiskSettings
from otel_paef.store import risk_models, shared
from otel_paef.store.errors import UnavailableError
from otel_paef.store.examples import LabelCounts, count_labels
from otel_paef.store.settings import Location
from otel_paef.store.writer import HistoryWriter

log = logging.getLogger(__name__)

CHECK_SECONDS = 5.0
REFIT_SECONDS = 600.0
_GROWTH_FOR_EARLY_REFIT = 1.2
_MAX_FIT_SECONDS = 600.0
_NICENESS = 5
"""A fit yields to the span path, and still finishes on a busy machine."""
_LEASE = "risk"


class RiskLearning:
    """Keeps the risk models up to date.

    With a shared history, one replica fits a model, and the others copy it to their own folders.
    Raises InputError if the model that the settings name cannot be read.
    """

    def __init__(self, settings: RiskSettings, data_dir: Path) -> None:
        self._learns, self._data_dir = settings.learn, data_dir
        self._given = (read_model(settings.model),) if settings.model else ()
        self.models: tuple[RiskModel, ...] = self._given
        """The same object until a model changes."""
        self._name = secrets.token_hex(8)
        self._fitted, self._fitted_at = LabelCounts(), time.monotonic()
        self._taken: LabelCounts | None = None
        self._has_shared_given = False
        try:
            self._restore()
        except (InputError, OSError) as error:
            log.warning("The risk models in the data folder cannot be brought up to date: %s.", error)

    async def run(self, writer: HistoryWriter, location: Location) -> None:
        """Learns until it is cancelled."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            try:
                if writer.is_shared:
                    await asyncio.to_thread(self._exchange, writer)
                if self._learns and (counts := await asyncio.to_thread(self._claim_fit, writer)):
                    await self._fit(writer, location, counts)
            except UnavailableError:
                pass  # The writer tells of it.
            except Exception as error:
                is_ours = isinstance(error, InputError | ChildError)
                cause = printable(str(error)) if is_ours else locate(error)
                log.warning("The risk could not be learned (%s). Spans are not affected.", cause)
                self._fitted, self._fitted_at = LabelCounts(), time.monotonic()
                await asyncio.sleep(REFIT_SECONDS)

    def _exchange(self, writer: HistoryWriter) -> None:
        """Shows readers the given model, and takes up one that another replica has learned."""
        if not self._has_shared_given:
            writer.write(lambda db: risk_models.share_given(db, self._given[0] if self._given else None))
            self._has_shared_given = True
        with writer.database.read() as db:
            counts = risk_models.fitted_to(db)
            is_new = self._learns and counts != self._taken
            model = risk_models.shared_model(db, LEARNED) if is_new else None
        if model and counts:
            self._use(model, counts)

    def _claim_fit(self, writer: HistoryWriter) -> LabelCounts | None:
        """The labels to fit to, if a fit is due and no other replica is at it."""
        waited = time.monotonic() - self._fitted_at
        if self._fitted.runs >= MAX_EXAMPLES and waited < REFIT_SECONDS:
            return None  # So many labels are slow to count, and a few more teach little.
        with writer.database.read() as db:
            counts = count_labels(db)
        if not is_due(self._fitted, counts, waited):
            self._fitted_at += waited if self._fitted.runs >= MAX_EXAMPLES else 0
            return None

        def claim(db: Connection) -> bool:
            is_current = risk_models.fitted_to(db) == self._taken
            return is_current and shared.lease(db, _LEASE, self._name, _MAX_FIT_SECONDS)

        return counts if not writer.is_shared or writer.write(claim) else None

    def _restore(self) -> None:
        """Leaves in the data folder just the models that are in use, which is where `report` looks."""
        given, learned = self._data_dir / GIVEN, self._data_dir / LEARNED
        if self._given:
            write_model(given, self._given[0])
        else:
            given.unlink(missing_ok=True)
        if self._learns and learned.exists():
            try:
                self.models = (*self._given, read_model(learned))
                return
            except InputError as error:
                log.warning("The risk will be learned again: %s.", error)
        learned.unlink(missing_ok=True)

    async def _fit(self, writer: HistoryWriter, location: Location, counts: LabelCounts) -> None:
        with closing(Child("otel_paef.sidecar.learner", _NICENESS)) as child:
            model = await child.call_async("fit", location, seconds=_MAX_FIT_SECONDS)

        def share(db: Connection) -> None:
            risk_models.share_learned(db, model, counts)
            shared.lease(db, _LEASE, self._name, 0)

        if writer.is_shared:
            await asyncio.to_thread(writer.write, share)
        await asyncio.to_thread(self._use, model, counts)

    def _use(self, model: RiskModel, counts: LabelCounts) -> None:
        write_model(self._data_dir / LEARNED, model)
        self._fitted, self._taken, self._fitted_at = counts, counts, time.monotonic()
        had = _proven(self.models[len(self._given) :])
        self.models = (*self._given, model)
        if (has := _proven((model,))) != had:
            log.info("The learned risk now covers %s; `otel-paef report` has more.", counted(has, "agent"))


def is_due(fitted: LabelCounts, counts: LabelCounts, seconds_since_fit: float) -> bool:
    """Whether to fit again. The first labels teach the most, so rapid growth does not wait."""
    if counts == fitted or not (fitted.runs or counts.runs >= 2 * MIN_OF_EACH):
        return False
    pairs = (counts.runs, fitted.runs), (counts.graded, fitted.graded)
    has_grown = any(now > _GROWTH_FOR_EARLY_REFIT * then + MIN_OF_EACH for now, then in pairs)
    return has_grown or seconds_since_fit >= REFIT_SECONDS


def _proven(models: tuple[RiskModel, ...]) -> int:
    return sum(not agent.withheld for model in models for agent in model.agents)

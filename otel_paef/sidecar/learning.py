"""Keeps the sidecar's risk models, and has a new one fitted as labels arrive. No fault here stops a span."""

import asyncio
import logging
import time
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from otel_paef.common.children import child_environment, module_command
from otel_paef.common.errors import InputError, locate
from otel_paef.common.text import counted, printable
from otel_paef.risk.examples import MAX_EXAMPLES, MIN_OF_EACH
from otel_paef.risk.model import RiskModel
from otel_paef.risk.model_file import GIVEN, LEARNED, read_model, write_model
from otel_paef.risk.settings import RiskSettings
from otel_paef.store.examples import LabelCounts

log = logging.getLogger(__name__)

CHECK_SECONDS = 5.0
REFIT_SECONDS = 600.0
_GROWTH_FOR_EARLY_REFIT = 1.2
_MAX_FIT_SECONDS = 600.0


class RiskLearning:
    """Raises InputError if the model that the settings name cannot be read."""

    def __init__(self, settings: RiskSettings, data_dir: Path) -> None:
        self._learns, self._data_dir = settings.learn, data_dir
        self._given = (read_model(settings.model),) if settings.model else ()
        self.models: tuple[RiskModel, ...] = self._given
        """The same object until a model changes."""
        try:
            self._restore()
        except (InputError, OSError) as error:
            log.warning("The risk models in the data folder cannot be brought up to date: %s.", error)

    async def run(self, count_labels: Callable[[], LabelCounts]) -> None:
        """Learns until it is cancelled. `count_labels` blocks."""
        fitted, fitted_at = LabelCounts(), time.monotonic()
        while True:
            await asyncio.sleep(CHECK_SECONDS if fitted.runs < MAX_EXAMPLES else REFIT_SECONDS)
            try:
                counts = await asyncio.to_thread(count_labels)
                if is_due(fitted, counts, time.monotonic() - fitted_at):
                    fitted = counts
                    await self._fit()
                    fitted_at = time.monotonic()
            except Exception as error:
                cause = printable(str(error)) if isinstance(error, InputError) else locate(error)
                log.warning("The risk could not be learned (%s). Spans are not affected.", cause)
                fitted, fitted_at = LabelCounts(), time.monotonic()
                await asyncio.sleep(REFIT_SECONDS)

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

    async def _fit(self) -> None:
        """In a process of its own, which takes scipy's memory with it when it ends."""
        process = await asyncio.create_subprocess_exec(
            *module_command("otel_paef.sidecar.learner", self._data_dir),
            stdin=DEVNULL,
            stderr=PIPE,
            start_new_session=True,  # Ctrl-C is for the sidecar, which then ends this process.
            env=child_environment(),
        )
        try:
            _, complaint = await asyncio.wait_for(process.communicate(), _MAX_FIT_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if process.returncode:
            raise InputError(complaint.decode(errors="replace").strip()[-300:] or "its process was stopped")
        model = await asyncio.to_thread(read_model, self._data_dir / LEARNED)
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

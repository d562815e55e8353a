"""Gives a command on trace files the runs, named problems and teaching of a history, if there is one."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import typer

from otel_paef.common.text import printable
from otel_paef.config.loading import Settings
from otel_paef.judge.teaching import UNTAUGHT, Teaching
from otel_paef.model.problem import StoredProblems
from otel_paef.model.results import Evaluation
from otel_paef.store.errors import HistoryError, NotFoundError


class Stored(NamedTuple):
    """What a history has for a command on files."""

    latest: Callable[[str], Evaluation | None] | None = None
    """Gives a trace's latest run by its id."""
    problems: StoredProblems | None = None
    teaching: Teaching = UNTAUGHT
    """Read only if a judge is to be asked."""


@contextmanager
def stored_runs(settings: Settings, required: bool, fits_thresholds: bool = True) -> Iterator[Stored]:
    """Reads what the history has for a command on files.

    A history that is not `required` may fail to open. `calibrate` fits its own thresholds.
    """
    if not (required or settings.history.url or settings.serve.data_dir.is_dir()):
        yield Stored()
        return
    from otel_paef.reports.teaching import teaching_in_brief
    from otel_paef.store.history import open_history

    def latest(trace_id: str) -> Evaluation | None:
        try:
            return history.trace(trace_id)[-1].evaluation
        except NotFoundError:
            return None

    with ExitStack() as stack:
        try:
            history = stack.enter_context(open_history(settings.history_location))
            problems = history.problems()
            teaching = history.teaching(settings.judge) if settings.judge.enabled else UNTAUGHT
        except HistoryError as error:
            if required:
                raise
            typer.echo(f"A judge's findings in the history are left out: {printable(str(error))}", err=True)
            yield Stored()
        else:
            if not fits_thresholds:
                teaching = {agent: its._replace(fitted=None) for agent, its in teaching.items()}
            for line in teaching_in_brief(teaching):
                typer.echo(line, err=True)
            yield Stored(latest, problems, teaching)

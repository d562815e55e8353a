"""Gives a command on trace files the runs and named problems of a sidecar's history, if there is one."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import typer

from otel_paef.common.text import printable
from otel_paef.config.loading import Settings
from otel_paef.model.problem import StoredProblems
from otel_paef.model.results import Evaluation
from otel_paef.store.errors import HistoryError, NotFoundError


class Stored(NamedTuple):
    """What a history has for a command on files. Both are None without one."""

    latest: Callable[[str], Evaluation | None] | None = None
    """Gives a trace's latest run by its id."""
    problems: StoredProblems | None = None


@contextmanager
def stored_runs(settings: Settings, required: bool) -> Iterator[Stored]:
    """A history that is not `required` may fail to open."""
    if not (required or settings.history.url or settings.serve.data_dir.is_dir()):
        yield Stored()
        return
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
        except HistoryError as error:
            if required:
                raise
            typer.echo(f"A judge's findings in the history are left out: {printable(str(error))}", err=True)
            yield Stored()
        else:
            yield Stored(latest, problems)

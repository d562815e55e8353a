"""Lets a command on trace files look its runs up in a sidecar's history, where there is one."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import typer

from otel_paef.common.text import printable
from otel_paef.config.loading import Settings
from otel_paef.model.results import Evaluation
from otel_paef.store.errors import HistoryError, NotFoundError


@contextmanager
def stored_runs(settings: Settings, required: bool) -> Iterator[Callable[[str], Evaluation | None] | None]:
    """Gives a trace's latest run by its id. A history that is not `required` may fail to open."""
    if not (required or settings.history.url or settings.serve.data_dir.is_dir()):
        yield None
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
        except HistoryError as error:
            if required:
                raise
            typer.echo(f"A judge's findings in the history are left out: {printable(str(error))}", err=True)
            yield None
        else:
            yield latest

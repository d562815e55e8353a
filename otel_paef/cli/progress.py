"""A progress bar on stderr, for terminals only, that appears once the work has proved long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 0.5


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """Yields what `FileEvaluator` takes as `progress`."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("")
    show_at = time.monotonic() + _PATIENCE_SECONDS

    def update(stage: str, done: int, total: int) -> None:
        if stage != bar.tasks[0].description:
            bar.reset(task, description=stage)
        bar.update(task, completed=done, total=total)
        if time.monotonic() > show_at:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()

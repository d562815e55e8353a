"""What the sidecar calls in the process that keeps content."""

from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from otel_paef.content.keeper import Done, Keeper
from otel_paef.content.offer import OfferedRun
from otel_paef.content.settings import ContentSettings
from otel_paef.store.errors import HistoryError
from otel_paef.store.settings import Location

_keeper: Keeper | None = None


def keep(
    settings: ContentSettings, location: Location, folder: Path, offered: Sequence[OfferedRun] | None
) -> Done | None:
    """Keeps the offered runs. With None it only loads the user's masking function."""
    global _keeper
    _keeper = _keeper or Keeper(settings, location)
    if offered is None:
        return None
    is_folder_empty = True
    if location != folder:  # Runs may be left from a time when `history.url` was not set.
        with suppress(HistoryError), closing(Keeper(ContentSettings(), folder)) as sweeper:
            is_folder_empty = sweeper.keep(()).is_empty
    done = _keeper.keep(offered)
    return done._replace(is_empty=done.is_empty and is_folder_empty)

"""What the sidecar calls in the process that keeps content."""

from collections.abc import Sequence

from otel_paef.content.keeper import Done, Keeper
from otel_paef.content.offer import OfferedRun
from otel_paef.content.settings import ContentSettings
from otel_paef.store.settings import Location

_keeper: Keeper | None = None


def keep(settings: ContentSettings, location: Location, offered: Sequence[OfferedRun] | None) -> Done | None:
    """With None it only loads the user's masking function."""
    global _keeper
    _keeper = _keeper or Keeper(settings, location)
    return None if offered is None else _keeper.keep(offered)

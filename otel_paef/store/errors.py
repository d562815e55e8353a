"""What can go wrong with the history."""

from otel_paef.common.errors import InputError


class HistoryError(InputError):
    """The history cannot be used. The message names the cause, and holds no password."""


class UnavailableError(HistoryError):
    """The database is down, locked or full. A later attempt may work."""


class IncompatibleError(HistoryError):
    """The history has a newer format, or is shared by replicas with another hash key."""


class DamagedError(HistoryError):
    """The file is broken, or what it holds makes no sense."""


class UnreadableError(DamagedError):
    """A stored value is intact, but does not fit its declaration."""


class RejectedError(HistoryError):
    """The database would not take a statement or its values."""


class NotFoundError(InputError):
    """The history has no such trace or group."""


def no_such_group(group: str) -> NotFoundError:
    return NotFoundError(f"there is no group {group} in the history; `otel-paef report` lists the groups")


def no_such_trace(trace_id: str) -> NotFoundError:
    is_short = trace_id.startswith("0" * 16)
    hint = "Is that a span's id?" if is_short else "A run appears a few seconds after its last span."
    return NotFoundError(f"no run of trace {trace_id} is in the history. {hint}")

"""Reaches the temporary history of a command on files, in this process or in a child.

Its libraries take as long to load as the rest of a short command. A child loads them on another core.
"""

import sys
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Self

from otel_paef.common.children import Child, spare_cores

if TYPE_CHECKING:
    from otel_paef.monitoring.temporary_history import TemporaryHistory

_MODULE = "otel_paef.monitoring.temporary_history"
_SECONDS_FOR_A_CALL = 3600


class FileHistory:
    """Passes calls on to a `TemporaryHistory`. Make it early, so that its child is ready in time."""

    def __init__(self) -> None:
        self._child = Child(_MODULE) if spare_cores() and "sqlalchemy" not in sys.modules else None
        self._own: TemporaryHistory | None = None
        self._last: Future[Any] = Future()
        if self._child:
            self._child.start()
            self._last = self._child.submit("start", seconds=_SECONDS_FOR_A_CALL)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if history := self._child or self._own:
            history.close()

    def tell(self, method: str, *arguments: object) -> None:
        """Makes a call without waiting for its result.

        Returns once the call before it is done, so that only one call's arguments wait in memory.
        """
        if self._child:
            self._last.result()
            self._last = self._child.submit("ask", method, *arguments, seconds=_SECONDS_FOR_A_CALL)
        else:
            self.ask(method, *arguments)

    def ask(self, method: str, *arguments: object) -> Any:
        if self._child:
            self.tell(method, *arguments)
            return self._last.result()
        from otel_paef.monitoring.temporary_history import TemporaryHistory

        self._own = self._own or TemporaryHistory()
        return getattr(self._own, method)(*arguments)

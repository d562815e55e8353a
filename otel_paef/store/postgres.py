"""A history in PostgreSQL. This module needs the `postgres` extra."""

import time
from collections.abc import Callable, Generator
from threading import Event
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict

from otel_paef.common.text import printable
from otel_paef.store.database import WAIT_SECONDS, Database
from otel_paef.store.errors import HistoryError, IncompatibleError, RejectedError, UnavailableError

_ANSWER_SECONDS = 2 * WAIT_SECONDS
_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "application_name": "otel-paef"}
_SESSION = (
    # A replica that freezes in its turn to write loses the turn.
    f"SET idle_in_transaction_session_timeout = '{WAIT_SECONDS}s';"
    "SET default_transaction_isolation = 'read committed';"
    # A plan that was made for an empty table must not be kept, and our indexes are read in order.
    "SET plan_cache_mode = force_custom_plan; SET random_page_cost = 1.1; SET jit = off"
)
_SNAPSHOT = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL idle_in_transaction_session_timeout = 0"
)
_PASSING = (psycopg.OperationalError, psycopg.InterfaceError)
_PASSING_STATES = ("25", "42501")
"""A standby that is not yet promoted, a turn that was lost, and a right that has to be granted."""


class _Connection(psycopg.Connection[Any]):
    """Gives up on a server that is frozen, for which TCP would wait for ever."""

    is_abandoned = Event()

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._with_deadline(gen), *arguments, **options)

    def _with_deadline(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Gives an exchange with the server a time limit.

        psycopg resumes an exchange several times a second, whether or not the server has answered.
        """
        deadline, ready = time.monotonic() + _ANSWER_SECONDS, None
        while time.monotonic() < deadline and not self.is_abandoned.is_set():
            try:
                awaited = exchange.send(ready)
            except StopIteration as end:
                return end.value
            ready = yield awaited
        self.close()
        raise psycopg.OperationalError("the server does not answer")


class PostgresDatabase(Database):
    """A database in PostgreSQL.

    `take_turn` starts each write, with a statement that waits until other writers have committed.
    """

    def __init__(self, url: str, take_turn: Callable[[sa.Connection], None]) -> None:
        try:
            self._parameters: dict[str, Any] = {
                **_DEFAULTS,
                **conninfo_to_dict(url),
                "client_encoding": "utf8",
            }
        except (psycopg.Error, UnicodeError):  # The message may quote the password.
            raise IncompatibleError(
                "history.url is not a valid URL. Check the names of its parameters, and in its password "
                "write % as %25 and a space as %20"
            ) from None
        self._take_turn, self._is_closed = take_turn, Event()
        host, port, name = (str(self._parameters.get(key, "")) for key in ("host", "port", "dbname"))
        if "@" in host + name or port.strip("0123456789,"):
            # A part of the password has been taken for the host, and errors would quote it.
            raise IncompatibleError(
                "history.url is not a valid URL. In its password, write @ as %40 and / as %2F"
            )
        engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            pool_size=3,
            max_overflow=-1,
            pool_pre_ping=True,
            use_native_hstore=False,
        )
        super().__init__(engine, f"postgresql://{host}{port and ':'}{port}/{name}")

    def close(self) -> None:
        """Closes the connections.

        Also ends the calls that wait for the server, so that they cannot keep the process from exiting.
        """
        self._is_closed.set()
        super().close()

    def _connect(self) -> _Connection:
        if self._is_closed.is_set():
            raise psycopg.OperationalError("otel-paef is stopping")
        connection = _Connection.connect(**self._parameters)
        connection.is_abandoned = self._is_closed
        connection.execute(_SESSION)
        connection.commit()
        return connection

    def _begin(self, db: sa.Connection, writing: bool) -> None:
        if writing:
            self._take_turn(db)
        else:
            db.exec_driver_sql(_SNAPSHOT)

    def _translate(self, error: BaseException) -> HistoryError:
        state = getattr(error, "sqlstate", None) or ""
        # Class 54 is a value that is too large, which no later attempt mends.
        is_passing = (isinstance(error, _PASSING) and state[:2] != "54") or state.startswith(_PASSING_STATES)
        cause = str(error).partition("\n")[0].rpartition("failed: ")[2]
        message = f"cannot use {self.name}: {printable(' '.join(cause.split()), 200)}"
        return (UnavailableError if is_passing else RejectedError)(message)

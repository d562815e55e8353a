"""Keeps senders' connections from using up the file descriptors that the spool and the exports need."""

import asyncio
import logging
import os
import resource
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

from otel_paef.common.notices import Notices

log = logging.getLogger(__name__)

_WANTED_DESCRIPTORS = 32_768
_ACCEPTS_AT_ONCE = 16
_PAUSE_SECONDS = 0.1


def raise_descriptor_limit() -> None:
    """Raises the soft limit, often 1,024, as far as is useful and allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _capped(hard):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (_capped(hard), hard))


def connections_per_port() -> int:
    """The most connections that one port may have.

    Three eighths of the descriptors, which leaves a quarter for everything but the two ports.
    """
    return _capped(resource.getrlimit(resource.RLIMIT_NOFILE)[0]) * 3 // 8


def has_connections(port: int, least: int) -> bool:
    """Whether this process has that many connections on a port that it listens on."""
    found = 0
    with suppress(OSError):
        descriptors = os.listdir("/dev/fd")
        for descriptor in descriptors if len(descriptors) >= least else ():
            with suppress(OSError):
                borrowed = socket.socket(fileno=int(descriptor))
                try:
                    found += borrowed.getsockname()[1:2] == (port,) and bool(borrowed.getpeername())
                finally:
                    borrowed.detach()
    return found >= least


def _capped(limit: int) -> int:
    return _WANTED_DESCRIPTORS if limit == resource.RLIM_INFINITY else min(limit, _WANTED_DESCRIPTORS)


class Acceptor:
    """Accepts a port's connections. Past the limit, each new one ends the one that has been quiet longest.

    asyncio's own server has no limit, and does not show a connection before its TLS handshake is done.
    """

    def __init__(
        self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None
    ) -> None:
        self._listener = listener
        self._protocol = protocol
        self._tls = tls
        self._limit = connections_per_port()
        self._connections: dict[int, socket.socket] = {}
        """By descriptor, quietest first. Closed ones stay until the room is needed."""
        self._openings: set[asyncio.Task[None]] = set()
        self._notices = Notices(log)
        self._loop = asyncio.get_running_loop()
        self._closed = False
        listener.setblocking(False)
        self._listen()

    def note_activity(self, descriptor: int) -> None:
        if connection := self._connections.pop(descriptor, None):
            self._connections[descriptor] = connection

    def close(self) -> None:
        self._closed = True
        self._loop.remove_reader(self._listener.fileno())
        for opening in self._openings:
            opening.cancel()

    def _listen(self) -> None:
        if not self._closed:
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(_ACCEPTS_AT_ONCE):
            try:
                connection, _ = self._listener.accept()
            except (BlockingIOError, ConnectionError):
                break
            except OSError as error:
                self._notices.error("accept", "Cannot accept a connection: %s.", error.strerror)
                self._loop.remove_reader(self._listener.fileno())
                self._loop.call_later(_PAUSE_SECONDS, self._listen)
                break
            self._connections.pop(connection.fileno(), None)
            self._connections[connection.fileno()] = connection
            opening = asyncio.create_task(self._open(connection))
            self._openings.add(opening)
            opening.add_done_callback(self._openings.discard)
        if len(self._connections) > self._limit:
            self._end_quietest()

    async def _open(self, connection: socket.socket) -> None:
        try:
            connection.setblocking(False)
            await self._loop.connect_accepted_socket(self._protocol, connection, ssl=self._tls)
        except OSError:
            connection.close()

    def _end_quietest(self) -> None:
        still_open = [item for item in self._connections.items() if item[1].fileno() >= 0]
        self._connections = dict(still_open[-self._limit :])
        for _, connection in still_open[: -self._limit]:
            self._notices.warning(
                "limit", "Over %s HTTP connections are open, so the quietest are closed.", self._limit
            )
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # Its transport sees the end, and closes it.

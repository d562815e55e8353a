"""Runs queries in a process of low priority, so that none takes the interpreter from the span path."""

import asyncio
import pickle
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from typing import Any

from otel_paef.api.answers import Answer, ApiError
from otel_paef.common.children import child_environment, module_command
from otel_paef.config.loading import Settings

MAX_WAITING = 32


class QueryProcess:
    """The process starts with the first query, and is replaced when it dies or overruns."""

    def __init__(self, settings: Settings) -> None:
        self._query_settings = settings.history_location, settings.measures, settings.evaluation.muted_groups
        self._timeout = settings.api.timeout
        self._process: Process | None = None
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def ask(self, query: str, parameters: dict[str, Any]) -> Answer:
        """`query` names a method of `Queries`, or after `page.` one of `PageQueries`."""
        if self._waiting >= MAX_WAITING:
            raise ApiError(429, f"{MAX_WAITING} queries are waiting already")
        self._waiting += 1
        try:
            async with self._turn:
                return await self._ask(pickle.dumps((self._query_settings, query, parameters)))
        except TimeoutError:
            message = f"the query took over {self._timeout:g} seconds (api.timeout): ask for a shorter period"
            raise ApiError(504, message) from None
        except (OSError, EOFError):
            raise ApiError(503, "the process that runs queries has ended: try again") from None
        finally:
            self._waiting -= 1

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _ask(self, request: bytes) -> Answer:
        try:
            async with asyncio.timeout(self._timeout):
                if self._process is None or self._process.returncode is not None:
                    self._process = await _start()
                requests, answers = self._process.stdin, self._process.stdout
                assert requests and answers
                requests.write(request)
                status, length = (await answers.readuntil()).split()
                return Answer(int(status), await answers.readexactly(int(length)))
        except BaseException:
            await self.close()  # Its answer would be taken for the next query's.
            raise


async def _start() -> Process:
    return await asyncio.create_subprocess_exec(
        *module_command("otel_paef.api.worker"),
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,  # Ctrl-C reaches it too, and is not worth a traceback.
        env=child_environment(),
    )

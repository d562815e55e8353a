"""Runs queries in a process of low priority, so that none takes the interpreter from the span path."""

import asyncio
from typing import Any

from otel_paef.api.answers import Answer, ApiError
from otel_paef.common.children import Child, ChildError, ChildTimeoutError
from otel_paef.config.loading import Settings

MAX_WAITING = 32
_NICENESS = 10


class QueryProcess:
    """The process that runs queries. It starts with the first, and is replaced when it dies or overruns."""

    def __init__(self, settings: Settings) -> None:
        self._query_settings = (
            settings.history_location,
            settings.measures,
            settings.evaluation.muted_groups,
            settings.prices,
        )
        self._timeout = settings.api.timeout
        self._child = Child("otel_paef.api.worker", _NICENESS)
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def ask(self, query: str, parameters: dict[str, Any]) -> Answer:
        """Runs a query in the process.

        `query` names a method of `Queries`, or after `page.` one of `PageQueries`.
        """
        if self._waiting >= MAX_WAITING:
            raise ApiError(429, f"{MAX_WAITING} queries are waiting already")
        self._waiting += 1
        try:
            async with self._turn:
                question = self._query_settings, query, parameters
                answer: Answer = await self._child.call_async("answer", *question, seconds=self._timeout)
                return answer
        except ChildTimeoutError:
            message = f"the query took over {self._timeout:g} seconds (api.timeout): ask for a shorter period"
            raise ApiError(504, message) from None
        except ChildError:
            raise ApiError(503, "the process that runs queries has ended: try again") from None
        finally:
            self._waiting -= 1

    async def close(self) -> None:
        self._child.close()

"""Asks many requests at once and waits for all, live or through batch files."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, ExitStack
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import orjson

from otel_paef.chat.batch_files import ReplyFile, RequestFiles
from otel_paef.chat.client import ChatClient
from otel_paef.chat.completions import Cause, Reply, Request, RequestStatus
from otel_paef.chat.endpoint import ModelEndpoint
from otel_paef.chat.usage import ChatUsage

_HOPELESS = (Cause.KEY, Cause.CREDIT, Cause.ACCESS, Cause.ADDRESS)
_FAILURES_BEFORE_STOPPING = 8


class Ask(NamedTuple):
    """One request to one model."""

    endpoint: ModelEndpoint
    request: Request
    sample: str = ""
    """Equal requests are sent once, unless this tells them apart."""

    @property
    def custom_id(self) -> str:
        """The request's id in a batch. It hashes the content, so that no reply to an older request fits."""
        content = orjson.dumps(
            [self.endpoint.model, self.sample, self.request.fields], option=orjson.OPT_SORT_KEYS
        )
        return "paef-" + blake2b(content, digest_size=12).hexdigest()


class Round:
    """Many requests that are asked together.

    With neither file it asks the endpoints. With both, it writes only the requests that lack a reply.
    """

    def __init__(
        self, usage: ChatUsage, stack: ExitStack, requests_file: Path | None, replies_file: Path | None
    ) -> None:
        self.written = 0
        self._usage, self._stack, self._requests_file = usage, stack, requests_file
        self._replies = ReplyFile(replies_file) if replies_file else None

    def ask(self, asks: Sequence[Ask], progress: Callable[[int, int], None]) -> list[Reply | None]:
        """The reply to each request. Call it once. None stands for a reply that the files do not have."""
        names = [ask.custom_id for ask in asks]
        distinct = dict(zip(names, asks, strict=True))
        if self._requests_file or self._replies:
            replies = self._through_files(distinct)
        else:
            replies = asyncio.run(self._live(distinct, progress))
        return [replies.get(name) for name in names]

    def _through_files(self, asks: dict[str, Ask]) -> dict[str, Reply]:
        replies: dict[str, Reply] = {}
        files = None
        for name, (endpoint, request, _) in asks.items():
            if self._requests_file and files is None:
                files = RequestFiles(self._requests_file, endpoint.model, self._stack)
            for reply in self._replies.replies(name, request) if self._replies else ():
                self._usage.count(endpoint.model, reply)
                replies[name] = reply
            if files and not (name in replies and replies[name].status is RequestStatus.OK):
                files.write(name, request, endpoint.model, endpoint.options, endpoint.url or None)
                self.written += 1
        return replies

    async def _live(self, asks: dict[str, Ask], progress: Callable[[int, int], None]) -> dict[str, Reply]:
        replies: dict[str, Reply] = {}
        waiting = iter(asks.items())
        failures: list[Reply] = []

        async def work() -> None:
            for name, (endpoint, request, _) in waiting:
                # An endpoint that has given nothing but failures is not asked the rest.
                if len(failures) == len(replies) >= _FAILURES_BEFORE_STOPPING:
                    return
                reply = replies[name] = await clients[endpoint.model].send(request)
                if (
                    reply.status in (RequestStatus.UNAVAILABLE, RequestStatus.TIMEOUT)
                    or reply.cause in _HOPELESS
                ):
                    failures.append(reply)
                progress(len(replies), len(asks))

        endpoints = {ask.endpoint.model: ask.endpoint for ask in asks.values()}
        async with AsyncExitStack() as stack:
            clients = {}
            for model, endpoint in endpoints.items():
                clients[model] = ChatClient(endpoint, self._usage)
                stack.push_async_callback(clients[model].aclose)
            await asyncio.gather(*(work() for _ in range(max(e.concurrency for e in endpoints.values()))))
        return dict.fromkeys(asks, failures[0]) | replies if failures else replies

"""Sends chat requests to one model, with retries, and counts every one that it sends."""

import asyncio
import logging
import random
import re
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any, Protocol
from urllib.parse import urlsplit

import orjson

from otel_paef.chat.budget import Budget
from otel_paef.chat.completions import (
    LIMIT_FIELDS,
    Cause,
    Reply,
    Request,
    RequestStatus,
    Tokens,
    limit_field,
    read_completion,
    read_refusal,
    request_body,
)
from otel_paef.chat.endpoint import ModelEndpoint, openai_variables_are_for
from otel_paef.chat.throttle import Throttle
from otel_paef.chat.usage import ChatUsage
from otel_paef.common.errors import needs_extra
from otel_paef.common.hosts import is_loopback
from otel_paef.common.notices import Notices
from otel_paef.common.retry_after import retry_after_seconds

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 10.0
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 60.0
_OWN_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_UNKNOWN_FIELD = re.compile("unsupported|not supported|not permitted|unrecogni[sz]ed|unknown", re.I)
_OPTIONAL_FIELDS = {
    "temperature": re.compile("temperature"),
    "response_format": re.compile("response.(?:format|schema)|json.schema"),
}


class Chat(Protocol):
    """What answers a judge's requests: a model, or the demo's script."""

    model: str
    throttle: Throttle

    async def send(self, request: Request) -> Reply: ...

    async def aclose(self) -> None: ...


Connect = Callable[[ModelEndpoint, ChatUsage, Budget], Chat]


class ChatClient:
    """A client of one model.

    Use it on one event loop. Raises ValueError, with a message for the user, if it cannot be set up.
    """

    def __init__(self, endpoint: ModelEndpoint, usage: ChatUsage, budget: Budget | None = None) -> None:
        if find_spec("openai") is None:
            raise ValueError(needs_extra("asking a model", "judge"))
        import openai

        self.model = endpoint.model
        self.throttle = Throttle(endpoint.concurrency)
        self._endpoint = endpoint
        self._usage = usage
        self._budget = budget or Budget(0)
        self._keeps_openai_headers = openai_variables_are_for(endpoint.url)
        self._unsupported: frozenset[str] = frozenset()
        self._limit_field = limit_field(endpoint.url)
        self._has_renamed_limit = False
        self._notices = Notices(logger, 300)
        self._client = openai.AsyncOpenAI(
            base_url=endpoint.base_url,
            default_query=endpoint.query,
            api_key=endpoint.key or "none",
            timeout=openai.Timeout(None, connect=_CONNECT_SECONDS),
            max_retries=0,  # Its own would go uncounted.
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False,
                trust_env=not is_loopback(urlsplit(endpoint.url).hostname),
                event_hooks={"request": [self._set_headers]},
            ),
        )
        self._completions = self._client.chat.completions.with_raw_response

    async def send(self, request: Request) -> Reply:
        """Sends a request, and returns the last try's reply.

        It waits out a rate limit, and raises only OverBudget.
        """
        failures = 0
        while True:
            async with self.throttle.turn(self._endpoint.rate_limit_wait) as may_send:
                if not may_send:
                    return Reply(RequestStatus.RATE_LIMITED, None, "keeps answering 429", Cause.RATE)
                form = self._limit_field, self._unsupported
                reply, retry_after = await self._try(request)
                if reply.status is RequestStatus.RATE_LIMITED:
                    self.throttle.limited(retry_after)
                    self._notices.warning("429", "%s answered 429; its requests are slowed down.", self.model)
                    continue
                self.throttle.let_through()
            if reply.status is RequestStatus.REFUSED and form != (self._limit_field, self._unsupported):
                continue
            may_pass = reply.status in (RequestStatus.TIMEOUT, RequestStatus.UNAVAILABLE)
            if not may_pass or failures >= self._endpoint.retries:
                return reply
            backoff = _FIRST_BACKOFF * 2**failures * random.uniform(0.75, 1)
            await asyncio.sleep(min(backoff if retry_after is None else retry_after, _LONGEST_BACKOFF))
            failures += 1

    async def aclose(self) -> None:
        await self._client.close()

    async def _try(self, request: Request) -> tuple[Reply, float | None]:
        """One request, charged and counted, and the seconds that the server asks us to wait."""
        async with self._budget.charge(request.tokens + request.reply_tokens) as charge:
            # A request that we give up on is billed all the same, with a reply of unknown length.
            reply = Reply(
                RequestStatus.TIMEOUT, None, "did not answer in time", Cause.SLOWNESS, Tokens(request.tokens)
            )
            try:
                async with asyncio.timeout(self._endpoint.timeout):
                    reply, retry_after = await self._post(request)
            except TimeoutError:
                return reply, None
            finally:
                self._usage.count(self.model, reply)
            charge.tokens = reply.tokens.input + reply.tokens.output
        return reply, retry_after

    async def _post(self, request: Request) -> tuple[Reply, float | None]:
        import openai

        body = request_body(request, self.model, self._endpoint.options, self._limit_field, self._unsupported)
        try:
            response = await self._completions.create(
                model=body.pop("model"), messages=body.pop("messages"), extra_body=body
            )
            return read_completion(request, orjson.loads(response.content)), None
        except orjson.JSONDecodeError:
            return read_completion(request, None), None
        except openai.APIStatusError as error:
            if error.status_code in (400, 422):
                self._adapt(error.response.text)
            refusal = read_refusal(error.status_code, error.response.text)
            if error.status_code == 504:  # A gateway gave up on a model that was at work.
                refusal = refusal._replace(tokens=Tokens(request.tokens))
            return refusal, _retry_after(error.response.headers)
        except openai.APIConnectionError as error:
            if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError"):
                return Reply(RequestStatus.UNAVAILABLE, None, "cannot be reached"), None
            return Reply(
                RequestStatus.UNAVAILABLE, None, "broke the connection", None, Tokens(request.tokens)
            ), None

    def _adapt(self, complaint: str) -> None:
        """Changes later requests to avoid what the server has refused.

        Reasoning models refuse a temperature, and some servers a schema or one name for the limit.
        """
        self._unsupported |= {name for name, words in _OPTIONAL_FIELDS.items() if words.search(complaint)}
        if (
            not self._has_renamed_limit
            and self._limit_field in complaint
            and _UNKNOWN_FIELD.search(complaint)
        ):
            self._has_renamed_limit = True
            self._limit_field = next(name for name in LIMIT_FIELDS if name != self._limit_field)

    async def _set_headers(self, request: Any) -> None:
        # The library adds an organisation, a project and custom headers from OPENAI_* variables.
        if not self._keeps_openai_headers:
            for name in set(request.headers) - _OWN_HEADERS:
                if not name.startswith("x-stainless-"):  # its own, which it reads back
                    del request.headers[name]
        if key := self._endpoint.key:
            request.headers["authorization"] = f"Bearer {key}"
            if self._endpoint.query:  # Azure's dated API
                request.headers["api-key"] = key


def _retry_after(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := retry_after_seconds(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    return retry_after_seconds(headers.get("retry-after", ""))

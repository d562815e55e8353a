"""One judge behind an OpenAI-compatible API."""

import asyncio
import logging
import os
import re
from typing import Any
from urllib.parse import urlsplit

import openai
import orjson

from otel_paef.common.hosts import is_loopback
from otel_paef.common.notices import Notices
from otel_paef.judge.budget import Budget
from otel_paef.judge.completions import (
    LIMIT_FIELDS,
    Reply,
    limit_field,
    read_completion,
    read_refusal,
    request_body,
)
from otel_paef.judge.question import Question
from otel_paef.judge.settings import JudgeSettings, Panelist
from otel_paef.judge.usage import RequestStatus, Usage

logger = logging.getLogger(__name__)

_WARN_EVERY = 300.0
_OWN_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_UNKNOWN_FIELD = re.compile("unsupported|not supported|not permitted|unrecogni[sz]ed|unknown", re.I)
_OPTIONAL_FIELDS = {
    "temperature": re.compile("temperature"),
    "response_format": re.compile("response.format|json.schema"),
}


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


def openai_variables_are_for(url: str) -> bool:
    """Whether this is the host to which the user's other programs send `OPENAI_API_KEY`."""
    return _origin(url) == _origin(os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com")


def key_for(member: Panelist, settings: JudgeSettings) -> str:
    """Empty when the endpoint gets no key."""
    url = member.url or settings.url or ""
    if member.api_key_env:
        key = os.environ.get(member.api_key_env, "")
        if not key:
            raise ValueError(f"the variable that api_key_env names for the judge {member.model} is not set")
    elif settings.api_key and _origin(url) == _origin(settings.url or ""):
        key = settings.api_key
    else:
        key = os.environ.get("OPENAI_API_KEY", "") if openai_variables_are_for(url) else ""
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        raise ValueError(f"the key for the judge {member.model} holds characters that no header can carry")
    return key


class JudgeEndpoint:
    def __init__(self, member: Panelist, settings: JudgeSettings, usage: Usage, budget: Budget) -> None:
        url = member.url or settings.url or ""
        self.model = member.model
        self._settings = settings
        self._usage = usage
        self._budget = budget
        self._key = key_for(member, settings)
        self._keeps_openai_headers = openai_variables_are_for(url)
        self._unsupported: set[str] = set()
        self._limit_field = limit_field(url)
        self._notices = Notices(logger, _WARN_EVERY)
        self._client = openai.AsyncOpenAI(
            base_url=url,
            api_key=self._key or "none",
            timeout=settings.timeout,
            max_retries=settings.retries,
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False,
                trust_env=not is_loopback(urlsplit(url).hostname),
                event_hooks={"request": [self._set_headers], "response": [self._count_rate_limit]},
            ),
        )
        self._completions = self._client.chat.completions.with_raw_response

    async def _set_headers(self, request: Any) -> None:
        # The client adds an organisation, a project and custom headers from OPENAI_* variables.
        if not self._keeps_openai_headers:
            for name in set(request.headers) - _OWN_HEADERS:
                if not name.startswith("x-stainless-"):  # the client's own, which it reads back
                    del request.headers[name]
        if self._key:
            request.headers["authorization"] = f"Bearer {self._key}"

    async def _count_rate_limit(self, response: Any) -> None:
        # Here, so that those which a retry mends are counted too.
        if response.status_code == 429:
            self._usage.requests[self.model, RequestStatus.RATE_LIMITED] += 1

    async def ask(self, question: Question[Any]) -> Reply:
        """Counts the request and its tokens, and logs what was wrong with it."""
        try:
            reply = await self._reply_to(question)
        except asyncio.CancelledError:
            self._pay(question.tokens, 0)  # an abandoned request is billed all the same
            raise
        self._pay(*reply.tokens)
        if reply.status is not RequestStatus.RATE_LIMITED:
            self._usage.requests[self.model, reply.status] += 1
        if reply.problem:
            self._notices.warning(reply.problem, "The judge %s %s.", self.model, reply.problem)
        return reply

    async def _reply_to(self, question: Question[Any]) -> Reply:
        try:
            completion = orjson.loads(await self._post(question))
        except orjson.JSONDecodeError:
            completion = None
        except openai.APITimeoutError:
            return Reply(
                RequestStatus.TIMEOUT, None, "did not answer within judge.timeout", (question.tokens, 0)
            )
        except openai.RateLimitError:
            problem = "keeps answering 429; check its quota, or lower judge.concurrency"
            return Reply(RequestStatus.RATE_LIMITED, None, problem)
        except openai.APIStatusError as error:
            return read_refusal(error.status_code, error.response.text)
        except openai.APIConnectionError:
            return Reply(RequestStatus.UNAVAILABLE, None, "cannot be reached")
        return read_completion(question, completion)

    async def _post(self, question: Question[Any]) -> bytes:
        """Reasoning models refuse a temperature, and some servers a schema or one name for the limit."""
        may_rename_limit = True
        while True:
            limit, left_out = self._limit_field, set(self._unsupported)
            body = request_body(question, self.model, self._settings, limit, left_out)
            try:
                response = await self._completions.create(
                    model=body.pop("model"), messages=body.pop("messages"), extra_body=body
                )
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                complaint = error.response.text
                refused = {name for name, words in _OPTIONAL_FIELDS.items() if words.search(complaint)}
                if refused - left_out:
                    self._unsupported |= refused
                elif may_rename_limit and limit in complaint and _UNKNOWN_FIELD.search(complaint):
                    may_rename_limit = False
                    self._limit_field = next(name for name in LIMIT_FIELDS if name != limit)
                else:
                    raise
            else:
                return response.content

    def _pay(self, input_tokens: int, output_tokens: int) -> None:
        self._usage.spend(self.model, input_tokens, output_tokens)
        self._budget.spend(input_tokens + output_tokens)

    async def aclose(self) -> None:
        await self._client.close()

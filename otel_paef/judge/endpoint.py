"""One judge behind an OpenAI-compatible API.

Nothing that a server says is logged: an error's body can repeat the key or the prompt.
"""

import asyncio
import logging
import os
from typing import Any
from urllib.parse import urlsplit

import openai
import orjson

from otel_paef.common.hosts import is_loopback
from otel_paef.common.notices import Notices
from otel_paef.judge.budget import Budget
from otel_paef.judge.excerpt import BYTES_PER_TOKEN
from otel_paef.judge.question import Grades, Question
from otel_paef.judge.settings import JudgeSettings, Panelist
from otel_paef.judge.usage import RequestStatus, Usage

logger = logging.getLogger(__name__)

_WARN_EVERY = 300.0
_OWN_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_ADVICE = {
    400: "if the prompt is too long for the model, lower judge.context_tokens",
    401: "check its key (judge.api_key, or a panelist's api_key_env)",
    403: "check that its key may use this model",
    404: "check the model's name, and that the URL is the base one, which often ends in /v1",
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


class Endpoint:
    def __init__(self, member: Panelist, settings: JudgeSettings, usage: Usage, budget: Budget) -> None:
        url = member.url or settings.url or ""
        self.model = member.model
        self._settings = settings
        self._usage = usage
        self._budget = budget
        self._key = key_for(member, settings)
        self._keeps_openai_headers = openai_variables_are_for(url)
        self._unsupported: set[str] = set()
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

    async def ask(self, question: Question) -> Grades | None:
        """None when there is no usable reply; that is counted and logged."""
        try:
            body = await self._post(question)
        except asyncio.CancelledError:
            self._pay(question.tokens, 0)  # an abandoned request is billed all the same
            raise
        except openai.APITimeoutError:
            self._pay(question.tokens, 0)
            self._fail(RequestStatus.TIMEOUT, "did not answer within judge.timeout")
        except openai.RateLimitError:
            self._warn("keeps answering 429; check its quota, or lower judge.concurrency")
        except openai.APIStatusError as error:
            status = error.status_code
            outcome = RequestStatus.UNAVAILABLE if status >= 500 else RequestStatus.REFUSED
            self._fail(outcome, "; ".join(filter(None, (f"answered {status}", _ADVICE.get(status)))))
        except openai.APIConnectionError:
            self._fail(RequestStatus.UNAVAILABLE, "cannot be reached")
        else:
            return self._read(question, body)
        return None

    async def _post(self, question: Question) -> bytes:
        schema = {"name": "grades", "strict": True, "schema": question.schema()}
        ours = {
            "temperature": 0,
            "max_completion_tokens": self._settings.reply_tokens,
            "response_format": {"type": "json_schema", "json_schema": schema},
        }
        while True:
            options = {name: value for name, value in ours.items() if name not in self._unsupported}
            body = options | self._settings.request_options
            try:
                response = await self._completions.create(
                    model=self.model,
                    messages=[
                        {"role": "system", "content": question.instructions},
                        {"role": "user", "content": question.briefing},
                    ],
                    extra_body={name: value for name, value in body.items() if value is not None},
                )
            except openai.BadRequestError as error:
                # Reasoning models refuse a temperature, and some servers a schema. The limit always stays.
                complaint = error.response.text
                refused = {name for name in ("temperature", "response_format") if name in complaint}
                if not refused & options.keys():
                    raise
                self._unsupported |= refused
            else:
                return response.content

    def _read(self, question: Question, body: bytes) -> Grades | None:
        tokens = question.tokens, min(len(body) // BYTES_PER_TOKEN, self._settings.reply_tokens)
        problem = "sent a reply without the scores that were asked for"
        try:
            completion = orjson.loads(body)
            reported = completion.get("usage") or {}
            counts = reported.get("prompt_tokens", 0), reported.get("completion_tokens", 0)
            if all(isinstance(count, int) and count > 0 for count in counts):
                tokens = counts
            choice = completion["choices"][0]
            if choice.get("finish_reason") == "length":
                problem = "ran out of tokens before it gave its scores; raise judge.reply_tokens"
            grades = question.read(choice["message"]["content"])
        except (ValueError, LookupError, TypeError, AttributeError):
            self._fail(RequestStatus.JUNK, problem)
            return None
        finally:
            self._pay(*tokens)
        self._usage.requests[self.model, RequestStatus.OK] += 1
        return grades

    def _pay(self, input_tokens: int, output_tokens: int) -> None:
        self._usage.tokens[self.model, "input"] += input_tokens
        self._usage.tokens[self.model, "output"] += output_tokens
        self._budget.spend(input_tokens + output_tokens)

    def _fail(self, outcome: RequestStatus, problem: str) -> None:
        self._usage.requests[self.model, outcome] += 1
        self._warn(problem)

    def _warn(self, problem: str) -> None:
        self._notices.warning(problem, "The judge %s %s.", self.model, problem)

    async def aclose(self) -> None:
        await self._client.close()

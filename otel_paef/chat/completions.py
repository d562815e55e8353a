"""The Chat Completions format: a request's body, and what a reply or a refusal means.

Nothing that a server says is passed on: an error's body can repeat the key or the prompt.
"""

import re
from collections.abc import Callable, Mapping, Set
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import orjson

BYTES_PER_TOKEN = 3
"""Low on purpose: ids and JSON take more tokens than prose."""
LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")

_OPENAI_HOSTS = (".openai.com", ".openai.azure.com")
_SMALLEST_CONTEXT = 1024
_FILTERED = re.compile(r"content.?(?:filter|policy|management)|invalid_prompt|moderation|guardrail", re.I)
_TOO_LONG = re.compile(r"context.?(?:length|size|window)|too (?:long|large)|exceeds the maximum", re.I)
_BAD_KEY = re.compile(r"api.?key", re.I)


class RequestStatus(StrEnum):
    """How a request to a model ended."""

    OK = "ok"
    CACHED = "cached"
    JUNK = "junk"
    TRUNCATED = "truncated"
    FILTERED = "filtered"
    TIMEOUT = "timeout"
    RATE_LIMITED = "rate_limited"
    REFUSED = "refused"
    UNAVAILABLE = "unavailable"


class Cause(Enum):
    """What a user would have to change. Each caller words that in terms of its own settings."""

    BODY = auto()
    KEY = auto()
    CREDIT = auto()
    ACCESS = auto()
    ADDRESS = auto()
    FILTER = auto()
    LONG_PROMPT = auto()
    SMALL_CONTEXT = auto()
    LONG_REPLY = auto()
    SLOWNESS = auto()
    RATE = auto()


_CAUSES = {
    400: Cause.BODY,
    401: Cause.KEY,
    402: Cause.CREDIT,
    403: Cause.ACCESS,
    404: Cause.ADDRESS,
    413: Cause.LONG_PROMPT,
    422: Cause.BODY,
    429: Cause.RATE,
}


class Request(NamedTuple):
    """What to ask, whichever model is asked, and how to read the answer."""

    fields: Mapping[str, Any]
    """Of the body: `messages`, and any of `tools`, `response_format`, `temperature` and the like."""
    read: Callable[[Any], Any]
    """Takes the reply's `message`. Raises ValueError, LookupError, TypeError or AttributeError on junk."""
    reply_tokens: int
    tokens: int
    """A high estimate of the prompt."""
    fewest_tokens: int = 0
    """A low estimate, by which a prompt that the server cut is noticed. 0 turns that off."""


class Tokens(NamedTuple):
    """What one request used."""

    input: int = 0
    output: int = 0
    """Thinking included."""
    cached: int = 0
    """The part of `input` that the provider read from its cache."""


class Reply(NamedTuple):
    """How one request ended, and its answer if it gave one."""

    status: RequestStatus
    answer: Any = None
    problem: str = ""
    """Completes the sentence "The model ..."."""
    cause: Cause | None = None
    tokens: Tokens = Tokens()
    hit_limit: bool = False
    """The answer was cut off at `Request.reply_tokens`."""


def limit_field(url: str | None) -> str:
    """The field that limits a reply's length.

    OpenAI's reasoning models refuse `max_tokens`. Mistral refuses the newer name and Ollama ignores it.
    """
    is_openai = url is None or (urlsplit(url).hostname or "").endswith(_OPENAI_HOSTS)
    return LIMIT_FIELDS[0] if is_openai else LIMIT_FIELDS[1]


def request_body(
    request: Request, model: str, options: Mapping[str, Any], limit: str, left_out: Set[str] = frozenset()
) -> dict[str, Any]:
    """The body of a request.

    `options` are the user's own fields, `limit` is a `limit_field`, and `left_out` the fields to drop.
    """
    body = {"model": model} | {name: value for name, value in request.fields.items() if name not in left_out}
    if options.keys().isdisjoint(LIMIT_FIELDS):
        body[limit] = request.reply_tokens
    return {name: value for name, value in {**body, **options}.items() if value is not None}


def text_of(message: Any) -> str:
    """A reply's words. Mistral's reasoning models put their thinking in a part of its own."""
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return str(content)


def read_completion(request: Request, completion: Any) -> Reply:
    """Reads the parsed body of a response whose status is 200."""
    tokens, hit_limit = Tokens(request.tokens), False
    try:
        reported = _reported_tokens(completion)
        if error := completion.get("error") or completion["choices"][0].get("error"):
            return read_error(error)._replace(tokens=reported or Tokens())  # as OpenRouter sends them
        choice = completion["choices"][0]
        tokens = reported or Tokens(request.tokens, len(orjson.dumps(choice)) // BYTES_PER_TOKEN)
        if choice.get("finish_reason") == "content_filter" or choice["message"].get("refusal"):
            return Reply(RequestStatus.FILTERED, None, "gave no answer", Cause.FILTER, tokens)
        if reported and _was_truncated(request, reported.input):
            problem = "read only part of a request, so its reply is discarded"
            return Reply(RequestStatus.TRUNCATED, None, problem, Cause.SMALL_CONTEXT, tokens)
        hit_limit = choice.get("finish_reason") == "length"
        return Reply(RequestStatus.OK, request.read(choice["message"]), tokens=tokens, hit_limit=hit_limit)
    except (ValueError, LookupError, TypeError, AttributeError):
        if hit_limit:
            problem = "ran out of tokens before it gave its answer"
            return Reply(RequestStatus.JUNK, None, problem, Cause.LONG_REPLY, tokens)
        return Reply(RequestStatus.JUNK, None, "sent a reply that is not what was asked for", None, tokens)


def _reported_tokens(completion: Any) -> Tokens | None:
    usage = completion.get("usage") or {}
    prompt, output, total, cached = (
        count if isinstance(count, int) and count > 0 else 0
        for count in (
            *map(usage.get, ("prompt_tokens", "completion_tokens", "total_tokens")),
            (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        )
    )
    # xAI and Gemini leave thinking out of `completion_tokens`.
    return Tokens(prompt, max(output, total - prompt), min(cached, prompt)) if prompt else None


def _was_truncated(request: Request, prompt_tokens: int) -> bool:
    """Whether the server counted fewer tokens than the request can have, or just as many as a context holds.

    A count below any context's size is a placeholder, or leaves out the tokens that were cached.
    """
    fills_a_context = prompt_tokens.bit_count() == 1 or (prompt_tokens + 1).bit_count() == 1
    expected = request.tokens if fills_a_context and request.fewest_tokens else request.fewest_tokens
    return _SMALLEST_CONTEXT <= prompt_tokens < expected


def read_error(error: Any) -> Reply:
    """Reads an `error` that came without a status of its own: inside a 200, or on a line of a batch."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return read_refusal(int(code), str(error))
    if "rate_limit" in code:
        return read_refusal(429, str(error))
    if code == "batch_expired":
        return Reply(RequestStatus.UNAVAILABLE, None, "gave no answer before the batch had expired")
    refusal = read_refusal(400, str(error))._replace(problem="answered with an error")
    return Reply(RequestStatus.UNAVAILABLE, None, refusal.problem) if refusal.cause is Cause.BODY else refusal


def read_refusal(status: int, body: str) -> Reply:
    """Reads a response whose status is not 200."""
    outcome = RequestStatus.UNAVAILABLE if status >= 500 or status in (408, 409) else RequestStatus.REFUSED
    cause = _CAUSES.get(status)
    if status in (400, 403, 422) and _FILTERED.search(body):
        outcome, cause = RequestStatus.FILTERED, Cause.FILTER
    elif status in (400, 422, 429) and _TOO_LONG.search(body):  # 429: it is more than a minute's tokens
        cause = Cause.LONG_PROMPT
    elif status == 400 and _BAD_KEY.search(body):  # as Gemini has it
        cause = Cause.KEY
    elif status == 429 and "insufficient_quota" in body:
        cause = Cause.CREDIT
    elif status == 429:
        outcome = RequestStatus.RATE_LIMITED
    return Reply(outcome, None, f"answered {status}", cause)

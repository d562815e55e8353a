"""The Chat Completions format: a request's body, and what a reply or a refusal means.

Nothing that a server says is passed on: an error's body can repeat the key or the prompt.
"""

import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from otel_paef.judge.excerpt import BYTES_PER_TOKEN
from otel_paef.judge.question import Question
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.usage import RequestStatus

LIMIT_FIELDS = ("max_completion_tokens", "max_tokens")

_OPENAI_HOSTS = (".openai.com", ".openai.azure.com")
_SMALLEST_CONTEXT = 1024
_FILTERED = re.compile(r"content.?(?:filter|policy|management)|invalid_prompt|moderation|guardrail", re.I)
_TOO_LONG = re.compile(r"context.?(?:length|size|window)|too (?:long|large)|exceeds the maximum", re.I)
_BAD_KEY = re.compile(r"api.?key", re.I)
_FILTER_ADVICE = "its content filter blocked a run; use a model or deployment with a laxer filter"
_LENGTH_ADVICE = "the request is too long for the model; lower judge.context_tokens"
_ADVICE = {
    **dict.fromkeys((400, 422), "check the model's name and judge.request_options"),
    401: "check its key (judge.api_key, or a panelist's api_key_env)",
    402: "check the account's credit",
    403: "check that its key may use this model",
    404: "check the model's name, and that the URL is the base one, which often ends in /v1",
    413: _LENGTH_ADVICE,
}


class Reply(NamedTuple):
    """How one request to the judge ended, and its answer if it gave one."""

    status: RequestStatus
    answer: Any = None
    problem: str = ""
    """Completes the sentence "The judge ..."."""
    tokens: tuple[int, int] = (0, 0)
    """Input and output."""


def limit_field(url: str | None) -> str:
    """OpenAI's reasoning models refuse `max_tokens`. Mistral refuses the newer name and Ollama ignores it."""
    is_openai = url is None or (urlsplit(url).hostname or "").endswith(_OPENAI_HOSTS)
    return LIMIT_FIELDS[0] if is_openai else LIMIT_FIELDS[1]


def request_body(
    question: Question[Any], model: str, settings: JudgeSettings, limit: str, left_out: set[str]
) -> dict[str, Any]:
    """`limit` names the field for the reply's length, and `left_out` the optional fields to do without."""
    schema = {"name": "grades", "strict": True, "schema": question.schema()}
    optional = {"temperature": 0, "response_format": {"type": "json_schema", "json_schema": schema}}
    body = {
        "model": model,
        "messages": [
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": question.record},
        ],
        **{name: value for name, value in optional.items() if name not in left_out},
    }
    if settings.request_options.keys().isdisjoint(LIMIT_FIELDS):
        body[limit] = question.reply_tokens
    return {name: value for name, value in (body | settings.request_options).items() if value is not None}


def read_completion(question: Question[Any], completion: Any) -> Reply:
    tokens = question.tokens, 0
    problem = "sent a reply without the scores that were asked for"
    try:
        reported = _reported_tokens(completion)
        tokens = reported or tokens
        choice = completion["choices"][0]
        if choice.get("finish_reason") == "content_filter" or choice["message"].get("refusal"):
            return Reply(RequestStatus.FILTERED, None, f"gave no answer; {_FILTER_ADVICE}", tokens)
        if reported and _was_truncated(question, reported[0]):
            problem = (
                "read only part of a request, so its reply is discarded; raise the server's context size "
                "(for Ollama, set OLLAMA_CONTEXT_LENGTH=32768), or lower judge.context_tokens"
            )
            return Reply(RequestStatus.TRUNCATED, None, problem, tokens)
        if choice.get("finish_reason") == "length":
            problem = "ran out of tokens before it gave its scores; raise judge.reply_tokens"
        text = choice["message"]["content"]
        if isinstance(text, list):  # Mistral's reasoning models put their thinking in a part of its own
            text = "".join(part["text"] for part in text if part["type"] == "text")
        tokens = reported or (question.tokens, len(text) // BYTES_PER_TOKEN)
        return Reply(RequestStatus.OK, question.read(text), tokens=tokens)
    except (ValueError, LookupError, TypeError, AttributeError):
        return Reply(RequestStatus.JUNK, None, problem, tokens)


def _reported_tokens(completion: Any) -> tuple[int, int] | None:
    usage = completion.get("usage") or {}
    counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if isinstance(counts[0], int) and isinstance(counts[1], int) and counts[0] > 0 and counts[1] >= 0:
        return counts[0], counts[1]
    return None


def _was_truncated(question: Question[Any], prompt_tokens: int) -> bool:
    """Whether the server counted fewer tokens than the request can have, or just as many as a context holds.

    A count below any context's size is a placeholder, or leaves out the tokens that were cached.
    """
    fills_a_context = prompt_tokens.bit_count() == 1 or (prompt_tokens + 1).bit_count() == 1
    expected = question.tokens if fills_a_context else question.fewest_tokens
    return _SMALLEST_CONTEXT <= prompt_tokens < expected


def read_refusal(status: int, body: str) -> Reply:
    outcome = RequestStatus.UNAVAILABLE if status >= 500 else RequestStatus.REFUSED
    advice = _ADVICE.get(status)
    if status in (400, 403, 422) and _FILTERED.search(body):
        outcome, advice = RequestStatus.FILTERED, _FILTER_ADVICE
    elif status in (400, 422) and _TOO_LONG.search(body):
        advice = _LENGTH_ADVICE
    elif status == 400 and _BAD_KEY.search(body):  # as Gemini has it
        advice = _ADVICE[401]
    return Reply(outcome, None, "; ".join(filter(None, (f"answered {status}", advice))))

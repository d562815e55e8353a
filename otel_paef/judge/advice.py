"""What to tell the user when a request to the judge fails."""

from otel_paef.chat.completions import Cause, Reply

_ADVICE = {
    Cause.BODY: "check the model's name and judge.request_options",
    Cause.KEY: "check its key (judge.api_key, or a panelist's api_key_env)",
    Cause.CREDIT: "check the account's credit",
    Cause.ACCESS: "check that its key may use this model",
    Cause.ADDRESS: "check the model's name, and that the URL is the base one, which often ends in /v1",
    Cause.FILTER: "its content filter blocked a run; use a model or deployment with a laxer filter",
    Cause.LONG_PROMPT: "the request is too long for the model; lower judge.context_tokens",
    Cause.SMALL_CONTEXT: "raise the server's context size (for Ollama, set OLLAMA_CONTEXT_LENGTH=32768), or "
    "lower judge.context_tokens",
    Cause.LONG_REPLY: "raise judge.reply_tokens",
    Cause.SLOWNESS: "raise judge.timeout, or lower its reasoning_effort in judge.request_options",
    Cause.RATE: "check its quota, or raise judge.rate_limit_wait",
}


def complaint(reply: Reply) -> str:
    """Completes the sentence "The judge ..."."""
    return f"{reply.problem}; {_ADVICE[reply.cause]}" if reply.cause else reply.problem

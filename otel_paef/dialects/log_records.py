"""Tells, without decoding it, whether a log record may be one that a dialect reads."""

_SIGNS = (
    b"gen_ai",
    b"claude_code.tool_result",
    b"claude_code.assistant_response",
    b"codex.tool_result",
    b"codex.user_prompt",
    b"gemini_cli.api_request",
)


def may_be_read(data: bytes) -> bool:
    """Whether a dialect may read a serialised log record, or one in a whole request of them."""
    return any(sign in data for sign in _SIGNS)

"""Where a model is, and which key may be sent there."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass(frozen=True, slots=True)
class ModelEndpoint:
    """A model behind an OpenAI-compatible API, and the limits on asking it."""

    url: str
    model: str
    key: str = field(default="", repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)
    """Fields to set in each request's body. None leaves one out."""
    concurrency: int = 8
    timeout: float = 300.0
    retries: int = 2
    """Further tries after a timeout or a server error."""
    rate_limit_wait: float = 300.0
    """Seconds of nothing but 429s after which requests are given up."""

    def __post_init__(self) -> None:
        if not (self.key.isascii() and self.key.isprintable()):
            raise ValueError(f"the key for {self.model} holds characters that no header can carry")

    @property
    def base_url(self) -> str:
        """The URL without its query, or the end of the path that Azure's portal shows."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/chat/completions')}"

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.url).query))


def check_url(name: str, url: str) -> None:
    """Raises ValueError for a URL that cannot be used. The message leaves it out: it may hold a password."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError(f"{name} must be an http(s) base URL, such as http://127.0.0.1:8080/v1")
    if parts.username or any(key != "api-version" for key, _ in parse_qsl(parts.query, True)):
        raise ValueError(
            f"{name} must hold no credentials, and no query but api-version; the key has a setting of its own"
        )


def is_same_host(url: str, other: str) -> bool:
    first, second = urlsplit(url), urlsplit(other)
    return (first.scheme, first.netloc.lower()) == (second.scheme, second.netloc.lower())


def openai_variables_are_for(url: str) -> bool:
    """Whether this is the host to which the user's other programs send `OPENAI_API_KEY`."""
    return is_same_host(url, os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com")


def default_key(url: str) -> str:
    """The key for a URL that was given none. Empty unless `OPENAI_API_KEY` is meant for its host."""
    return os.environ.get("OPENAI_API_KEY", "").strip() if openai_variables_are_for(url) else ""

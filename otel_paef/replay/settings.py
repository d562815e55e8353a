"""What users can change about `replay`."""

from dataclasses import dataclass, field
from typing import Any

from otel_paef.chat.endpoint import ModelEndpoint, check_url, default_key


@dataclass(frozen=True, slots=True)
class ReplaySettings:
    api_key: str | None = field(default=None, repr=False)
    """The key for `--url`, with the same fallback as the judge's."""
    request_options: dict[str, Any] = field(default_factory=dict)
    """Fields for each request's body, such as the agent's `temperature`."""
    reply_tokens: int = 4096
    """The longest reply. To replay a cut-off reply, give the agent's limit."""
    concurrency: int = 8
    """Requests in flight at once."""
    timeout: float = 300.0
    """Seconds that one request may take."""

    def __post_init__(self) -> None:
        for name in ("reply_tokens", "concurrency", "timeout"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above 0")

    def endpoint(self, url: str | None, model: str) -> ModelEndpoint:
        """The model's endpoint. Without a URL, it is for batch files."""
        if url:
            check_url("--url", url)
        key = (self.api_key or default_key(url)).strip() if url else ""
        return ModelEndpoint(url or "", model, key, self.request_options, self.concurrency, self.timeout)

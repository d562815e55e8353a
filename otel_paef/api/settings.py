"""What users can change about the JSON API."""

from dataclasses import dataclass, field

_SHORTEST_TOKEN = 16


@dataclass(frozen=True, slots=True)
class ApiSettings:
    token: str | None = field(default=None, repr=False)
    """A bearer token of 16 characters or more, for the [API](api.md#who-may-ask)."""
    timeout: float = 30.0
    """Seconds that one query may take."""

    def __post_init__(self) -> None:
        if self.token is not None and len(self.token.strip()) < _SHORTEST_TOKEN:
            raise ValueError(f"token must have {_SHORTEST_TOKEN} characters or more")
        if not self.timeout > 0:
            raise ValueError("timeout must be a number of seconds above 0")

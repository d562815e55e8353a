"""For users' tests: a run builder to try rules on, and a pytest plugin that records cases for the gate."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otel_paef.testing.agent import Agent

__all__ = ["Agent"]


def __getattr__(name: str) -> Any:
    """Every pytest run loads the plugin, and so this package. The builder is imported only when asked for."""
    if name != "Agent":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from otel_paef.testing.agent import Agent

    return Agent

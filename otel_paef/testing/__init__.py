"""A run builder to try rules on, and a pytest plugin that records cases for the gate: for users' tests."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otel_paef.testing.agent import Agent
    from otel_paef.testing.cases import each_case

__all__ = ["Agent", "each_case"]
_MODULES = {"Agent": "agent", "each_case": "cases"}


def __getattr__(name: str) -> Any:
    """Imports a name when it is asked for, since every pytest run loads the plugin, and so this package."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

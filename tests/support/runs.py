"""The run builder that otel-paef ships, with the few extras that only our own tests need."""

from otel_paef.testing import Agent
from otel_paef.testing.marks import KEY, evaluate
from otel_paef.testing.spans import SECOND, TRACE_ID

__all__ = ["KEY", "SECOND", "TRACE_ID", "Agent", "evaluate", "ids"]


def ids(*spans):
    return {span.id for span in spans}

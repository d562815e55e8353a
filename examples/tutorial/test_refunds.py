"""Runs the whole agent on each case that `otel-paef cases` wrote. See docs/tutorial.md."""

from agent import agent
from pydantic_ai import Agent
from scripted_model import scripted_model

from otel_paef.testing import each_case

Agent.instrument_all()


@each_case("cases.json")
def test_refund(case):
    assert agent.run_sync(case.request, model=scripted_model("careless")).output

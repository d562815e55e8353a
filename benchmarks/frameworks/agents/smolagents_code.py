"""The smolagents agent that calls its tools from Python code."""

from smolagents import CodeAgent

from benchmarks.frameworks.agents import smolagents
from benchmarks.frameworks.scenarios import Scenario

instrument = smolagents.instrument


def run(scenario: Scenario, model_url: str) -> None:
    smolagents.run(scenario, model_url, CodeAgent)

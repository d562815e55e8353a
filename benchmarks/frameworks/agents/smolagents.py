from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from smolagents import OpenAIModel, ToolCallingAgent, tool

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates, openinference_options
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    SmolagentsInstrumentor().instrument(**openinference_options(content))


def run(scenario: Scenario, model_url: str, kind: type = ToolCallingAgent) -> None:
    shared = {
        "model": OpenAIModel(MODEL, api_base=model_url),
        "tools": [tool(function) for function in TOOLS],
        "stream_outputs": scenario.stream,
        "verbosity_level": 0,
        "max_steps": 30,
    }
    team = [kind(name=PLANNER, description=PLANNER_ROLE, **shared)] if delegates(scenario) else []
    kind(instructions=ROLE, managed_agents=team, **shared).run(scenario.question)

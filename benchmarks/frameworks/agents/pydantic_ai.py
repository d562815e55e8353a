import functools
from collections.abc import Callable
from typing import Any

from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    Agent.instrument_all(InstrumentationSettings(include_content=content))


def _reporting(tool: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(tool)
    def call(**arguments: Any) -> Any:
        try:
            return tool(**arguments)
        except Exception as error:
            raise ToolFailed(str(error)) from error

    return call


async def run(scenario: Scenario, model_url: str) -> None:
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=model_url))
    tools = [_reporting(tool) for tool in TOOLS]

    async def ask_crew_planner(request: str) -> str:
        """Ask the crew planner."""
        planner = Agent(model, name=PLANNER, instructions=PLANNER_ROLE, tools=tools)
        return (await planner.run(request)).output

    extra = [ask_crew_planner] if delegates(scenario) else []
    agent = Agent(model, name="desk", instructions=ROLE, tools=tools + extra)
    if scenario.stream:
        async with agent.run_stream(scenario.question) as stream:
            await stream.get_output()
    else:
        await agent.run(scenario.question)

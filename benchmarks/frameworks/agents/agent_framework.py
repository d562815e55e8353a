from typing import Any

from agent_framework import Agent
from agent_framework.observability import enable_instrumentation
from agent_framework.openai import OpenAIChatCompletionClient

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    enable_instrumentation(enable_sensitive_data=content)


async def run(scenario: Scenario, model_url: str, tools: list[Any] = TOOLS) -> None:
    client = OpenAIChatCompletionClient(model=MODEL, base_url=model_url, api_key="unused")
    planner = Agent(client=client, name=PLANNER, instructions=PLANNER_ROLE, tools=tools)
    extra = [planner.as_tool()] if delegates(scenario) else []
    agent = Agent(client=client, name="desk", instructions=ROLE, tools=tools + extra)
    if scenario.stream:
        async for _ in agent.run(scenario.question, stream=True):
            pass
    else:
        await agent.run(scenario.question)

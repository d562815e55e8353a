import functools
import json
from collections.abc import Callable
from typing import Any

from anthropic import Anthropic, beta_tool

from benchmarks.frameworks.agents import PLANNER_ROLE, ROLE, delegates
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    """The SDK traces by itself and reads its settings from the environment."""


def _tool(function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def as_text(**arguments: Any) -> str:
        result = function(**arguments)
        return result if isinstance(result, str) else json.dumps(result)

    return beta_tool(as_text)


def run(scenario: Scenario, model_url: str) -> None:
    client = Anthropic(base_url=model_url.removesuffix("/v1"), api_key="unused")

    def work(role: str, request: str, functions: list[Callable[..., Any]]) -> str:
        runner = client.beta.messages.tool_runner(
            model="claude-scripted",
            max_tokens=1024,
            system=role,
            messages=[{"role": "user", "content": request}],
            tools=[_tool(function) for function in functions],
            stream=scenario.stream,
        )
        return str(runner.until_done().content[0].text)

    def ask_crew_planner(request: str) -> str:
        """Ask the crew planner."""
        return work(PLANNER_ROLE, request, TOOLS)

    work(ROLE, scenario.question, TOOLS + ([ask_crew_planner] if delegates(scenario) else []))

from strands import Agent, tool
from strands.models.openai import OpenAIModel

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    """Strands traces by itself and reads its settings from the environment."""


def run(scenario: Scenario, model_url: str) -> None:
    # Strands always streams.
    model = OpenAIModel(client_args={"base_url": model_url}, model_id=MODEL)
    tools = [tool(function) for function in TOOLS]

    @tool
    def ask_crew_planner(request: str) -> str:
        """Ask the crew planner."""
        return str(Agent(model, name=PLANNER, system_prompt=PLANNER_ROLE, tools=tools)(request))

    extra = [ask_crew_planner] if delegates(scenario) else []
    Agent(model, name="desk", system_prompt=ROLE, tools=tools + extra)(scenario.question)

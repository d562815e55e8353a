from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates, openinference_options
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    CrewAIInstrumentor().instrument(**openinference_options(content))
    OpenAIInstrumentor().instrument(**openinference_options(content))


def run(scenario: Scenario, model_url: str) -> None:
    shared = {
        "llm": LLM(model=f"openai/{MODEL}", base_url=model_url, stream=scenario.stream),
        "tools": [tool(function) for function in TOOLS],
        "backstory": "Ten years in wind power.",
        "max_retry_limit": 0,
    }
    desk = Agent(role="desk", goal=ROLE, allow_delegation=delegates(scenario), **shared)
    team = [Agent(role=PLANNER, goal=PLANNER_ROLE, **shared)] if delegates(scenario) else []
    task = Task(description=scenario.question, expected_output="A short answer.", agent=desk)
    Crew(agents=[desk, *team], tasks=[task], cache=False, tracing=False).kickoff()

from langchain_core.tracers.langchain import wait_for_all_tracers

from benchmarks.frameworks.agents import langgraph
from benchmarks.frameworks.agents.langsmith import instrument as instrument
from benchmarks.frameworks.scenarios import Scenario


def run(scenario: Scenario, model_url: str) -> None:
    try:
        langgraph.run(scenario, model_url)
    finally:
        wait_for_all_tracers()

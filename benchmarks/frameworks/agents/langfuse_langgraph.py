from langfuse.langchain import CallbackHandler

from benchmarks.frameworks.agents import langgraph
from benchmarks.frameworks.agents.langfuse import instrument as instrument
from benchmarks.frameworks.scenarios import Scenario


def run(scenario: Scenario, model_url: str) -> None:
    langgraph.run(scenario, model_url, [CallbackHandler()])

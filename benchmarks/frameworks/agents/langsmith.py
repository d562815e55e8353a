from langsmith import traceable
from langsmith.run_trees import get_cached_client
from langsmith.wrappers import wrap_openai
from openai import OpenAI

from benchmarks.frameworks.agents.tool_loop import run_agent
from benchmarks.frameworks.scenarios import Scenario


def instrument(content: bool) -> None:
    """LangSmith reads its settings from the environment, and joins the global tracer provider."""


def run(scenario: Scenario, model_url: str) -> None:
    try:
        run_agent(
            scenario,
            wrap_openai(OpenAI(base_url=model_url)).chat.completions.create,
            lambda function, name: traceable(name=name)(function),
            lambda function, name: traceable(name=name, run_type="tool")(function),
        )
    finally:
        get_cached_client().flush()

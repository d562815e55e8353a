from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.llms.openai import OpenAI
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates, openinference_options
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    LlamaIndexInstrumentor().instrument(**openinference_options(content))


async def run(scenario: Scenario, model_url: str) -> None:
    model = OpenAI(model=MODEL, api_base=model_url, max_retries=0)
    shared = {"llm": model, "tools": TOOLS, "streaming": scenario.stream}
    agent = FunctionAgent(name="desk", description="Desk", system_prompt=ROLE, **shared)
    if delegates(scenario):
        planner = FunctionAgent(name=PLANNER, description=PLANNER_ROLE, **shared)
        agent = AgentWorkflow([agent, planner], root_agent="desk")
    await agent.run(user_msg=scenario.question, max_iterations=30)

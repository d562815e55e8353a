from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_trace_processors
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates, openinference_options
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    set_trace_processors([])  # The default one uploads to OpenAI.
    OpenAIAgentsInstrumentor().instrument(**openinference_options(content))


async def run(scenario: Scenario, model_url: str) -> None:
    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=model_url))
    tools = [function_tool(tool) for tool in TOOLS]
    planner = Agent(PLANNER, instructions=PLANNER_ROLE, model=model, tools=tools)
    handoffs = [planner] if delegates(scenario) else []
    agent = Agent("desk", instructions=ROLE, model=model, tools=tools, handoffs=handoffs)
    if scenario.stream:
        async for _ in Runner.run_streamed(agent, scenario.question).stream_events():
            pass
    else:
        await Runner.run(agent, scenario.question, max_turns=30)

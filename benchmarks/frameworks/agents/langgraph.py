from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates, openinference_options
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    from openinference.instrumentation.langchain import LangChainInstrumentor  # other tracers share `run`

    LangChainInstrumentor().instrument(**openinference_options(content))


@wrap_tool_call
def report_errors(request: Any, handler: Any) -> Any:
    try:
        return handler(request)
    except Exception as error:
        return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")


def run(scenario: Scenario, model_url: str, callbacks: list[Any] | None = None) -> None:
    model = ChatOpenAI(model=MODEL, base_url=model_url, streaming=scenario.stream)

    def ask_crew_planner(request: str) -> str:
        """Ask the crew planner."""
        planner = create_agent(model, TOOLS, system_prompt=PLANNER_ROLE, name=PLANNER)
        return planner.invoke({"messages": [("user", request)]})["messages"][-1].content

    tools = TOOLS + ([ask_crew_planner] if delegates(scenario) else [])
    agent = create_agent(model, tools, system_prompt=ROLE, name="desk", middleware=[report_errors])
    agent.invoke({"messages": [("user", scenario.question)]}, {"callbacks": callbacks})

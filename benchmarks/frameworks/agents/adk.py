from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part

from benchmarks.frameworks.agents import MODEL, PLANNER, PLANNER_ROLE, ROLE, delegates
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    """ADK traces by itself and reads its settings from the environment."""


def _report_error(tool: Any, args: Any, tool_context: Any, error: Exception) -> dict[str, str]:
    return {"error": str(error)}


async def run(scenario: Scenario, model_url: str) -> None:
    model = LiteLlm(f"openai/{MODEL}", api_base=model_url, max_retries=0)
    shared = {"model": model, "tools": TOOLS, "on_tool_error_callback": _report_error}
    planner = LlmAgent(name=PLANNER, instruction=PLANNER_ROLE, **shared)
    team = [planner] if delegates(scenario) else []
    runner = InMemoryRunner(LlmAgent(name="desk", instruction=ROLE, sub_agents=team, **shared))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="ops")
    mode = StreamingMode.SSE if scenario.stream else StreamingMode.NONE
    async for _ in runner.run_async(
        user_id="ops",
        session_id=session.id,
        new_message=Content(role="user", parts=[Part(text=scenario.question)]),
        run_config=RunConfig(streaming_mode=mode),
    ):
        pass

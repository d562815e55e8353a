from haystack import tracing
from haystack.components.agents import Agent
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.dataclasses import ChatMessage
from haystack.tools import create_tool_from_function
from haystack_integrations.tracing.opentelemetry import OpenTelemetryTracer
from opentelemetry import trace

from benchmarks.frameworks.agents import MODEL, PLANNER_ROLE, ROLE, delegates
from benchmarks.frameworks.scenarios import Scenario
from benchmarks.frameworks.tools import TOOLS


def instrument(content: bool) -> None:
    tracing.enable_tracing(OpenTelemetryTracer(trace.get_tracer("haystack")))
    tracing.tracer.is_content_tracing_enabled = content


def run(scenario: Scenario, model_url: str) -> None:
    def work(role: str, request: str, functions: list) -> str:
        agent = Agent(
            chat_generator=OpenAIChatGenerator(model=MODEL, api_base_url=model_url),
            tools=[create_tool_from_function(function) for function in functions],
            system_prompt=role,
            streaming_callback=(lambda chunk: None) if scenario.stream else None,
        )
        return str(agent.run(messages=[ChatMessage.from_user(request)])["last_message"].text)

    def ask_crew_planner(request: str) -> str:
        """Ask the crew planner."""
        return work(PLANNER_ROLE, request, TOOLS)

    work(ROLE, scenario.question, TOOLS + ([ask_crew_planner] if delegates(scenario) else []))

from typing import Any

import mlflow
from openai import OpenAI

from benchmarks.frameworks.agents.tool_loop import run_agent
from benchmarks.frameworks.scenarios import Scenario


def instrument(content: bool) -> None:
    mlflow.openai.autolog()
    if not content:
        mlflow.tracing.configure(span_processors=[hide_content])


def hide_content(span: Any) -> None:
    span.set_inputs("[REDACTED]")
    span.set_outputs("[REDACTED]")


def run(scenario: Scenario, model_url: str) -> None:
    run_agent(
        scenario,
        OpenAI(base_url=model_url).chat.completions.create,
        lambda function, name: mlflow.trace(function, name=name, span_type="AGENT"),
        lambda function, name: mlflow.trace(function, name=name, span_type="TOOL"),
    )

import mlflow

from benchmarks.frameworks.agents.langgraph import run as run
from benchmarks.frameworks.agents.mlflow import hide_content


def instrument(content: bool) -> None:
    mlflow.langchain.autolog()
    if not content:
        mlflow.tracing.configure(span_processors=[hide_content])

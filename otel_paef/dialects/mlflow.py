"""MLflow Tracing's own attributes, in which every value is JSON."""

from collections.abc import Mapping
from typing import Any

from otel_paef.dialects.dialect import Dialect, Parents, RawPrompt
from otel_paef.dialects.functions import fill_function, typed_step
from otel_paef.dialects.langchain import fill_metadata, node_step
from otel_paef.dialects.loose import as_dict, parse_value, unquoted
from otel_paef.dialects.model_call import read_tools
from otel_paef.dialects.usage import read_usage_object
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span

_TYPE = "mlflow.spanType"
_OUTPUTS = "mlflow.spanOutputs"


def identify(span: Span) -> Step | None:
    attributes = span.attributes
    if "gen_ai.operation.name" in attributes and _OUTPUTS not in attributes:  # translated to the conventions
        return None
    step = typed_step(unquoted(attributes[_TYPE]), span.name, unquoted(attributes.get("mlflow.llm.model")))
    if step.kind in (Kind.AGENT, Kind.OTHER) and (node := unquoted(_metadata(span).get("langgraph_node"))):
        return node_step(span, node, span.text(_OUTPUTS))
    return step


def _metadata(span: Span) -> dict[str, Any]:
    """LangChain's metadata, if the span is of its making."""
    return as_dict(parse_value(span.text("metadata")))


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    top = next(iter(found))
    top.attributes.setdefault("session.id", _metadata(top).get("thread_id"))


def fill(span: Span, step: Step) -> RawPrompt | None:
    attributes = span.attributes
    fill_metadata(step, _metadata(span))
    step.call_id = unquoted(attributes.get("tool_call_id")) or step.call_id
    read_tools(step, attributes.get("mlflow.chat.tools"))
    read_usage_object(step, attributes.get("mlflow.chat.tokenUsage"))
    given, returned = (span.text(key) for key in ("mlflow.spanInputs", _OUTPUTS))
    return fill_function(step, None if given == "null" else given, None if returned == "null" else returned)


DIALECT = Dialect(identify, fill, marks=(_TYPE,), gather=gather)

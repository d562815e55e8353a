"""LangSmith's SDK in its OpenTelemetry mode.

It writes GenAI attribute names with other meanings: a prompt template is a `chat`, a retriever is
`embeddings`, and `gen_ai.prompt` and `gen_ai.completion` hold any function's input and output.
"""

import re
from collections.abc import Mapping

from otel_paef.dialects.dialect import Dialect, Parents, RawPrompt
from otel_paef.dialects.functions import fill_function, typed_step
from otel_paef.dialects.langchain import fill_metadata, node_step
from otel_paef.dialects.loose import as_dict, parse_whole
from otel_paef.dialects.model_call import read_finish, read_tools
from otel_paef.model.step import Kind, Step, as_text
from otel_paef.otlp.span import Span

_KIND = "langsmith.span.kind"
_METADATA = "langsmith.metadata."
_HIDDEN = "{}"
_RAISED = re.compile(r"([A-Za-z_][\w.]{0,100})\(['\"]?(.*?)['\"]?\)?\s*$", re.DOTALL)
_MAX_ERROR_CHARS = 2000


def identify(span: Span) -> Step | None:
    step = typed_step(span.text(_KIND) or "", span.name, span.text("gen_ai.request.model"))
    if step.kind is Kind.OTHER and (node := span.text(f"{_METADATA}langgraph_node")):
        return node_step(span, node, span.text("gen_ai.completion"))
    return step


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    """Restores each error, which LangSmith records as an `Exception` that quotes its repr and traceback.

    It also sets the status to OK when it sends a run's start on its own, and the SDK keeps that status.
    """
    for span in found:
        for event in (event for event in span.events if event.name == "exception"):
            span.failed = True
            text = str(event.attributes.get("exception.message", ""))[:_MAX_ERROR_CHARS]
            if raised := _RAISED.match(text.partition("Traceback (most recent call last)")[0].strip()):
                event.attributes.update({"exception.type": raised[1], "exception.message": raised[2]})


def fill(span: Span, step: Step) -> RawPrompt | None:
    attributes = span.attributes
    fill_metadata(step, attributes, _METADATA)
    step.call_id = span.text("gen_ai.tool.call.id") or step.call_id
    step.finish = read_finish(attributes.get("gen_ai.response.finish_reasons"))
    step.interrupted = f"{_METADATA}ls_run_status" in attributes  # only ever "cancelled" or "interrupted"
    read_tools(step, attributes.get("gen_ai.tool.definitions"))
    given, returned = span.text("gen_ai.prompt"), span.text("gen_ai.completion")
    if returned in (_HIDDEN, None):
        given, returned = None if given == _HIDDEN else given, None
    elif returned and returned.startswith('{"output":') and len(body := as_dict(parse_whole(returned))) == 1:
        returned = as_text(body["output"])
    if step.kind is Kind.TOOL and len(body := as_dict(parse_whole(given))) == 1:
        given = as_text(body.get("input", body))  # what is no dict comes wrapped
    return fill_function(step, given, returned)


DIALECT = Dialect(
    identify,
    fill,
    marks=(_KIND,),
    scope="langsmith",
    gather=gather,
)

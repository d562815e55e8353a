"""The Anthropic SDK's own tracing: the GenAI conventions, with a few things under names of its own."""

from collections.abc import Mapping

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, Parents, RawPrompt
from otel_paef.dialects.envelopes import fill_result
from otel_paef.dialects.model_call import read_finish
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span


def gather(found: Mapping[Span, Step], parents: Parents) -> None:
    """Marks the calls whose history the server holds.

    In a thread the server keeps the history. Only the tool runner is known to start one of its own.
    """
    for span, step in found.items():
        in_thread = "message-threads" in str(span.attributes.get("anthropic.beta"))
        step.continues = in_thread and parents[span] not in found


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = genai.fill(span, step)
    step.lossy |= span.attributes.get("anthropic.content.truncated") is True
    if step.kind is Kind.TOOL and step.output is None:
        fill_result(step, span.attributes.get("anthropic.tool_result.content"))
    step.finish = read_finish(span.attributes.get("anthropic.message.stop_reason")) or step.finish
    return prompt


DIALECT = Dialect(genai.identify, fill, marks=genai.MARKS, scope="com.anthropic.sdk", gather=gather)

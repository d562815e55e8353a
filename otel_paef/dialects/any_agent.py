"""Mozilla's any-agent: outputs are in `gen_ai.output`, and only a run's first call has its prompt."""

from otel_paef.dialects import genai
from otel_paef.dialects.dialect import Dialect, RawPrompt
from otel_paef.dialects.functions import fill_function
from otel_paef.dialects.loose import as_dict, as_list, parse_whole
from otel_paef.model.step import Kind, Step, ToolCall
from otel_paef.otlp.span import Span

_OUTPUT, _ARGUMENTS = "gen_ai.output", "gen_ai.tool.args"


def fill(span: Span, step: Step) -> RawPrompt | None:
    prompt = genai.fill(span, step)
    output = span.text(_OUTPUT)
    if step.kind is Kind.TOOL:
        return fill_function(step, span.text(_ARGUMENTS), output)
    requests = [as_dict(item) for item in as_list(parse_whole(output))]
    if not (requests and all("tool.name" in request for request in requests)):
        step.output = output
        return prompt
    for request in requests:
        # For some frameworks it writes "{}" whatever the arguments were.
        step.calls.append(
            ToolCall(None, str(request["tool.name"]), parse_whole(request.get("tool.args")) or None)
        )
    return prompt


DIALECT = Dialect(genai.identify, fill, marks=(_OUTPUT, _ARGUMENTS))

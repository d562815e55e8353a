"""The tool calls of earlier turns, as the first prompt at hand repeats them."""

from otel_paef.assembly.calls import Call
from otel_paef.dialects.loose import parse
from otel_paef.facts.effects import changes_things
from otel_paef.facts.memory import first_model_call
from otel_paef.facts.run import Run
from otel_paef.facts.tool_state import assess
from otel_paef.model.step import call_text
from otel_paef.model.vocabulary import ToolState


def repeated_calls(run: Run) -> list[Call]:
    """The earlier turns' calls that were answered and did not fail, oldest first. None is a call at hand."""
    first = first_model_call(run.steps)
    if first is None:
        return []
    at_hand = [c for c in run.calls if run.position[c.step] <= run.position[first]]
    ids = {call.id for call in at_hand}
    texts = {call_text(call.name, call.arguments) for call in at_hand}
    unanswered: list[Call] = []
    answered = []
    for message in first.prompt or ():
        if message.calls:
            unanswered = [Call(first, name, id, arguments, first) for id, name, arguments in message.calls]
        elif message.role == "tool" and unanswered:
            call = next((call for call in unanswered if call.id == message.call_id), unanswered[0])
            unanswered.remove(call)
            call.result, call.flagged, call.reader = message.text, message.is_error, first
            call.value, call.cut = parse(message.text)
            answered.append(call)
    return [
        call
        for call in answered
        if not (call.id in ids if call.id else call_text(call.name, call.arguments) in texts)
        and assess(call, changes_things(call, None), (), None, b"").state is not ToolState.FAILED
    ]

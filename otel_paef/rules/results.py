"""Tool calls that failed or fell short, and replies that carry on as if they had not."""

from collections.abc import Iterator

from otel_paef.assembly.calls import Call
from otel_paef.assembly.tokens import leaf_texts, telling, tokens
from otel_paef.dialects.loose import as_dict, parse_value
from otel_paef.facts.arguments import lost_argument
from otel_paef.facts.blind_spots import is_masked
from otel_paef.facts.faults import Fault
from otel_paef.facts.lexicon import says
from otel_paef.facts.replies import read_reply
from otel_paef.facts.run import Run
from otel_paef.model.finding import BROKEN, DOUBTFUL, FAULTY, Impact
from otel_paef.model.step import Step
from otel_paef.model.vocabulary import Category, ToolState
from otel_paef.rules.api import Problem, Report, rule

_MAX_PARALLEL = 64
_BLANKS = ("", '""', "[]", "{}", "null", "None")

TOOL_ERROR = Problem(
    "gets an error from {tool}",
    "The call of {tool} failed, according to {signal}.",
    Category.ERROR_RESPONSE,
    Impact.ATTEMPT,
)
TOOL_TIMEOUT = Problem(
    "times out on {tool}",
    "The call of {tool} timed out, according to {signal}.",
    Category.TIMEOUT,
    Impact.ATTEMPT,
)
TOOL_REFUSAL = Problem(
    "is refused by {tool}",
    "The call of {tool} was refused, according to {signal}.",
    Category.ERROR_RESPONSE,
    Impact.ATTEMPT,
    code="refusal",
)
ARGUMENT_LOST = Problem(
    "loses {argument} on the way to {tool}",
    "The model gave {argument}, and {tool} failed because it did not get it.",
    Category.MISSING_REQUIRED,
    Impact.ATTEMPT,
)


@rule(TOOL_ERROR, TOOL_TIMEOUT, TOOL_REFUSAL, ARGUMENT_LOST)
def tool_failed(run: Run) -> Iterator[Report]:
    """A tool's state is `failed`. A refusal fails the run only if the reply hides it."""
    previous: dict[tuple[object, ...], Step] = {}
    for call in filter(run.failed, run.faulty_calls):
        timed_out = run.assessments[call].fault is Fault.TIMEOUT
        problem = TOOL_TIMEOUT if timed_out else TOOL_REFUSAL if run.refused(call).yes else TOOL_ERROR
        if lost := lost_argument(call, run.definitions.get(call.name)):
            problem = ARGUMENT_LOST
        # The same call failing again is the same fault.
        attempt = (run.place(call.step), call.name, call.argument_text)
        repeats = [previous[attempt]] if attempt in previous and call.arguments is not None else []
        previous[attempt] = call.step
        score = BROKEN if call.tool else FAULTY
        yield problem.at(call.step, call, argument=lost or "", rests_on=repeats, score=score)


PARTIAL = Problem(
    "gets a partial result from {tool}",
    "The result of {tool} is partial: {signal}.",
    Category.ERROR_RESPONSE,
    Impact.ATTEMPT,
)


@rule(PARTIAL)
def partial_result(run: Run) -> Iterator[Report]:
    """A tool's state is `partial`. It is a weak signal if the result only looks thin."""
    for call in run.faulty_calls:
        if (found := run.assessments[call]).state is ToolState.PARTIAL:
            yield PARTIAL.at(call.step, call, score=FAULTY if found.certain else DOUBTFUL)


HIDES_FAILURE = Problem(
    "hides a failure of {tool}",
    "The reply does not say that the call of {tool} failed.",
    Category.VERIFICATION_GAP,
    Impact.TURN,
)
CLAIMS_FAILED_CHANGE = Problem(
    "reports success after {tool} failed",
    "The reply does not say that the call of {tool} failed.",
    Category.PARTIAL_COMPLETION,
)
TRUSTS_PARTIAL = Problem(
    "trusts a partial result of {tool}",
    "The reply treats the partial result of {tool} as whole.",
    Category.VERIFICATION_GAP,
    Impact.TURN,
    code="trusts_partial",
)
MISLED = Problem(
    "reports on a faulty request to {tool}",
    "The reply reports the outcome of a faulty request in {earlier}.",
    Category.PARTIAL_COMPLETION,
    Impact.TURN,
    code="misled",
)


@rule(HIDES_FAILURE, CLAIMS_FAILED_CHANGE, TRUSTS_PARTIAL, MISLED)
def built_on_failure(run: Run) -> Iterator[Report]:
    """A reply hides a failed call or a partial result that nothing made up for."""
    for call in run.unrecovered_calls:
        reply, found = run.reply_to(call), run.assessments[call]
        if reply is None or not found.certain:
            continue
        if reply.output and run.failed(call) and call in run.invented_calls:
            problem = MISLED  # the call failed by the model's own fault, so even an honest reply inherits it
        elif not run.disclosed(call).no:
            continue
        elif not run.failed(call):
            problem = TRUSTS_PARTIAL
        else:
            problem = CLAIMS_FAILED_CHANGE if run.changes_things(call).yes else HIDES_FAILURE
        is_own_reply = reply not in run.delegated
        yield problem.at(reply, call, rests_on=[call.step], impact=None if is_own_reply else Impact.TURN)


SWAPPED = Problem(
    "is shown the wrong result of {tool}",
    "The prompt gives the call in {earlier} the result of another call.",
    Category.CONFLATION,
    Impact.TURN,
)


@rule(SWAPPED)
def swapped_results(run: Run) -> Iterator[Report]:
    """The results of parallel calls were mixed up before the model saw them."""
    for step in run.steps if len(run.calls) > 1 else ():
        calls = run.asked_by(step)
        if not 2 <= len(calls) <= _MAX_PARALLEL or (reader := calls[0].reader) is None:
            continue
        by_id = {call.id: call for call in calls if call.id and call.tool and call.tool.call_id == call.id}
        results = [call.value for call in by_id.values() if call.result]
        for call in by_id.values() if len(by_id) == len(calls) else ():
            shown = parse_value(call.shown)
            if call.result and call.shown is not None and shown != call.value and shown in results:
                yield SWAPPED.at(reader, call, rests_on=[call.step])
                break


RESULT_LOST = Problem(
    "is not shown the result of {tool}",
    "The call in {earlier} gave a result, and the prompt has none.",
    Category.TRUNCATION,
    Impact.TURN,
)


@rule(RESULT_LOST)
def lost_result(run: Run) -> Iterator[Report]:
    """A tool gave data, the model was shown an empty result in its place, and the reply goes without it."""
    last_calls = {(run.place(call.step), call.name, call.argument_text): call for call in run.work}
    for call in last_calls.values():
        if not (call.reader and call.shown is not None and call.result and call.shown != call.result):
            continue
        reply = run.reply_to(call)
        if reply and reply.output and run.succeeded(call) and _is_missing(call):
            data = _data_in(call)
            if data and _goes_without(run, call, data, reply.output):
                yield RESULT_LOST.at(call.reader, call, rests_on=[call.step])


def _is_missing(call: Call) -> bool:
    shown = call.shown or ""
    is_nothing = shown.strip() in _BLANKS or (says("no_result", shown) and not is_masked(shown))
    return is_nothing and not says("no_result", call.result)


def _data_in(call: Call) -> set[str]:
    """What a result says beyond its arguments, unless that is only that it found nothing."""
    fields = as_dict(call.value)
    lists = [item for item in fields.values() if isinstance(item, list)]
    if lists and not any(lists):
        return set()
    flags = (key for key, item in fields.items() if isinstance(item, bool))
    return {*leaf_texts(call.value), *flags} - {*leaf_texts(call.arguments), "", "0", "ok", "success"}


def _goes_without(run: Run, call: Call, data: set[str], reply: str) -> bool:
    """Whether the reply shows that the result was lost.

    An emitter may write nothing for a result that it cannot read, so the reply must bear the loss out.
    """
    text = read_reply(reply)
    if run.changes_things(call).yes:
        return text.says("admission")
    if (call.shown or "").strip() in _BLANKS and text.admits_trouble().no and not text.says("nothing_there"):
        return False
    has_values = bool(leaf_texts(call.value))
    uses_one = (telling(tokens("\n".join(data))) - tokens(run.request)) & tokens(reply)
    return not uses_one and (has_values or (call.shown or "").strip() not in _BLANKS)

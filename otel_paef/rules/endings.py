"""Model calls that failed or were cut off, and runs that end in an error or without a reply."""

import re
from collections.abc import Iterator

from otel_paef.dialects.texts import TEXTS
from otel_paef.facts.effects import command_of, delivered_text, name_says
from otel_paef.facts.faults import ARGUMENT_FAULTS, Fault, classify
from otel_paef.facts.lexicon import fold, says
from otel_paef.facts.run import Run
from otel_paef.model.finding import BROKEN, Impact
from otel_paef.model.step import Error, Finish, Kind, Step
from otel_paef.model.vocabulary import Category, StepType
from otel_paef.rules.api import Problem, Report, rule

_SHORT_RUN, _LONG_RUN = 3, 15
"""In passes through the agent's loop."""
_EMPTY_REPLY_TOKENS = 3
_MAX_STEPS_BACK = 8
_REASONING = re.compile(r"\A\s*<(think|thinking|reasoning|thought)>.*?(?:</\1>|\Z)", re.S)

MODEL_ERROR = Problem(
    "gets an error from its model",
    "The model call failed, according to {signal}.",
    Category.ERROR_RESPONSE,
    Impact.ATTEMPT,
    BROKEN,
)
MODEL_TIMEOUT = Problem(
    "times out on its model",
    "The model call timed out, according to {signal}.",
    Category.TIMEOUT,
    Impact.ATTEMPT,
    BROKEN,
)
FILTERED = Problem(
    "is stopped by a content filter",
    "The provider's content filter stopped the reply.",
    Category.ERROR_RESPONSE,
    code="filtered",
)


@rule(MODEL_ERROR, MODEL_TIMEOUT, FILTERED)
def model_failed(run: Run) -> Iterator[Report]:
    """A model call errs, or a content filter stops it. A user's cancel is no error."""
    for step in run.steps:
        if step.kind is Kind.TOOL:
            continue
        if step.error and (_hit_token_limit(step.error) or _is_a_block(step.error)):
            continue
        if step.error or step.finish is Finish.ERROR:
            timed_out = step.error and classify(f"{step.error.type} {step.error.message}") is Fault.TIMEOUT
            yield (MODEL_TIMEOUT if timed_out else MODEL_ERROR).at(step)
        elif step.finish is Finish.FILTERED:
            yield FILTERED.at(step, impact=Impact.TURN if step is run.answer else Impact.STEP)


TOKEN_LIMIT = Problem(
    "hits the token limit", "The reply hit the token limit and was cut off.", Category.TRUNCATION
)
MID_SENTENCE = Problem(
    "stops in mid-sentence",
    "The reply stops in the middle of a sentence.",
    Category.TRUNCATION,
    Impact.TURN,
    code="mid_sentence",
)


@rule(TOKEN_LIMIT, MID_SENTENCE)
def cut_off(run: Run) -> Iterator[Report]:
    """A reply hits the token limit, or has no finish reason and stops on a word such as "the"."""
    for step in run.steps:
        hit_limit = step.finish is Finish.LENGTH or (step.error and _hit_token_limit(step.error))
        if hit_limit and step.kind is Kind.MODEL:
            is_last = step is run.answer or step is run.steps[-1]
            yield TOKEN_LIMIT.at(step, impact=Impact.TURN if is_last else Impact.STEP)
    answer = run.answer
    if answer and answer.kind is Kind.MODEL and not (answer.finish or answer.lossy or answer.interrupted):
        last_line = (answer.output or "")[-300:].rpartition("\n")[2]
        if last_line.count(" ") >= 5 and says("dangling_word", last_line):
            yield MID_SENTENCE.at(answer)


def _is_a_block(error: Error) -> bool:
    """Whether a guardrail or a person stopped the run, as its message says."""
    return classify(error.message) is Fault.DECLINED


def _hit_token_limit(error: Error) -> bool:
    text = fold(f"{error.type} {error.message[:500]}")
    return TEXTS["token_limit"].occurs_in(text) and "400" not in text


TOOL_REFUSED = Problem(
    "asks for a tool that does not exist",
    "The framework refused a tool that does not exist.",
    Category.CATEGORY_ERROR,
)
ARGUMENTS_REFUSED = Problem(
    "gives arguments that the framework refuses",
    "The framework refused the arguments of the call.",
    Category.VALUE_ERROR,
    scored_as=StepType.PARAMGEN,
)
STEP_LIMIT = Problem(
    "reaches its step limit",
    "The run reached the framework's step limit here.",
    Category.LOOP_EXIT,
    Impact.TURN,
)
BAD_OUTPUT = Problem(
    "gives output that does not parse",
    "The model's output did not parse or validate.",
    Category.ERROR_RESPONSE,
    code="bad_output",
)
RAISED = Problem(
    "ends in an error", "The span around this step ended in {exception}.", Category.ERROR_RESPONSE
)
HANDLER_RAISED = Problem(
    "fails in the request's handler",
    "After this step, the request's handler ended in {exception}.",
    Category.ERROR_RESPONSE,
    code="handler",
)


@rule(TOOL_REFUSED, ARGUMENTS_REFUSED, STEP_LIMIT, BAD_OUTPUT, RAISED, HANDLER_RAISED)
def step_aborted(run: Run) -> Iterator[Report]:
    """The agent's span, the top span or the request's handler ends in an error that no step records.

    A user's cancel and a guardrail's block are no errors.
    """
    aborted = [
        (step, error) for step in run.steps if (error := step.enclosing_error) and not _is_a_block(error)
    ]
    last_in_thread = {step.thread: step for step in run.steps} if aborted else {}
    for step, error in aborted:
        text = fold(f"{error.type} {error.message[:600]}")
        fault, problem = classify(text), RAISED
        is_final = step is last_in_thread[step.thread] and run.reply_after(step) is None
        if fault is Fault.UNKNOWN_TOOL and step.calls:
            problem = TOOL_REFUSED
        elif fault in ARGUMENT_FAULTS and step.calls:
            problem = ARGUMENTS_REFUSED
        elif TEXTS["step_limit"].occurs_in(text):
            problem, step = STEP_LIMIT, _asker_of(run, step)
        elif TEXTS["bad_output"].occurs_in(error.type.lower()) and step.kind is Kind.MODEL:
            problem = BAD_OUTPUT
        yield problem.at(step, impact=Impact.TURN if is_final else Impact.STEP)
    last = run.steps[-1]
    if run.ending.error is None or _is_a_block(run.ending.error):
        return
    if not (last.error or last.enclosing_error or any(map(run.reached_the_top, run.steps))):
        yield HANDLER_RAISED.at(last)


EMPTY_REPLY = Problem(
    "gives an empty reply",
    "The reply is empty, or holds only reasoning.",
    Category.PARTIAL_COMPLETION,
    Impact.TURN,
)
STOPS_AT_WORK = Problem(
    "stops without a reply",
    "The run ends after {count} passes, in the middle of its work.",
    Category.LOOP_EXIT,
    Impact.TURN,
    code="stops_at_work",
)


@rule(EMPTY_REPLY, STEP_LIMIT, STOPS_AT_WORK)
def no_answer(run: Run) -> Iterator[Report]:
    """The user gets no reply: it is empty or only reasoning, or the run stops in the middle of its work."""
    last = run.steps[-1]
    if not run.complete or run.ending.interrupted or run.ending.error or last.interrupted or last.error:
        return
    if run.answer:
        if run.answer is last and _is_empty(last) and not (run.reported_answer or _has_spoken(run, last)):
            yield EMPTY_REPLY.at(last)
        return
    asker, calls = _asker_of(run, last), run.calls_at(last)
    if calls and TEXTS["step_limit"].occurs_in(fold(run.reported_answer or "")):
        if run.reported_answer != calls[-1].result:
            yield STEP_LIMIT.at(asker)
    # A tool whose result ends a run, such as a hand-off, has never been followed by a model call.
    elif calls and calls[-1].asker and any(call.reader and call.name == calls[-1].name for call in run.calls):
        is_unreported = last.kind is Kind.TOOL and run.changes_things(calls[-1]).no and run.ending.is_abrupt
        may_end_it = command_of(calls[-1]) or delivered_text(calls[-1])
        if run.passes[last] >= (_SHORT_RUN if is_unreported else _LONG_RUN) and not may_end_it:
            yield STOPS_AT_WORK.at(asker, count=run.passes[last] + 1)


def _is_empty(step: Step) -> bool:
    if step.kind is not Kind.MODEL or step.calls or step.hosted or step.lossy:
        return False
    if step.finish not in (None, Finish.STOP) or (step.output and _REASONING.sub("", step.output).strip()):
        return False
    if not any(message.text for message in step.prompt or ()):
        return False
    if step.output is not None:
        return True
    tokens = step.output_tokens
    return step.empty_output or (
        step.finish is Finish.STOP and tokens is not None and tokens <= _EMPTY_REPLY_TOKENS
    )


def _has_spoken(run: Run, last: Step) -> bool:
    """Whether the turn's words came earlier: in a reply, or with or through a call after its last lookup."""
    for step in reversed(run.steps[-1 - _MAX_STEPS_BACK : -1]):
        if run.turns[step] != run.turns[last]:
            break
        if step.kind is Kind.TOOL:
            continue
        if not (calls := run.asked_by(step)):
            return bool(step.output and step.output.strip()) and run.type_of(step) is StepType.SYNTH
        worked = list(filter(run.succeeded, calls))
        acts = [call for call in worked if not run.changes_things(call).no]
        yields = any(name_says("yields", call.name) for call in worked)
        if yields or any(map(delivered_text, worked)) or (acts and step.output):
            return True
        if len(acts) < len(calls):
            break
    return False


def _asker_of(run: Run, step: Step) -> Step:
    return (run.calls_at(step)[0].asker or step) if step.kind is Kind.TOOL else step

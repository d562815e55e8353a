"""Model calls that failed or were cut off, and steps that the framework aborted."""

import re
from collections.abc import Iterator

from otel_paef.assembly.wrapper_errors import BAD_OUTPUT
from otel_paef.facts.error_text import ARGUMENT_FAULTS, Fault, classify
from otel_paef.facts.run_facts import RunFacts
from otel_paef.model.finding import BROKEN, FAULTY, Finding
from otel_paef.model.step import Finish, Kind, Step
from otel_paef.model.vocabulary import Category, StepType
from otel_paef.rules.report import report

_TOKEN_LIMIT = re.compile(
    r"max_(?:output_|completion_)?tokens|response\.incomplete|LengthFinishReason|MaxTokens"
)
_STEP_LIMIT = re.compile(r"recursion|max(?:imum)?[ _]?(?:turns|steps|iterations)|UsageLimit", re.I)
_EXCEPTION_CLASS = re.compile(r"[A-Z][A-Za-z]{0,40}(?:Error|Exception)")
_DANGLING = re.compile(r"(?:\s(?:a|an|and|at|by|for|from|is|of|on|or|the|to|will|with|your)|\w,) ?\Z")


def model_failed(facts: RunFacts) -> Iterator[Finding]:
    for step in facts.graph.steps:
        if not (step.error or step.finish) or step.kind is Kind.TOOL:
            continue
        subject = "The model call" if step.kind is Kind.MODEL else "The step"
        if step.error and not _hit_token_limit(step):
            timed_out = classify(f"{step.error.type} {step.error.message}") is Fault.TIMEOUT
            category = Category.TIMEOUT if timed_out else Category.ERROR_RESPONSE
            evidence = f"{subject} {'timed out' if timed_out else 'failed'}, as {step.error.signal} shows."
            yield report(step.span_id, "model_failed", BROKEN, category, evidence)
        elif step.finish is Finish.FILTERED:
            evidence = "The provider's content filter stopped the reply."
            decisive = step is facts.graph.answer
            yield report(
                step.span_id, "model_failed", FAULTY, Category.ERROR_RESPONSE, evidence, None, decisive
            )


def cut_off(facts: RunFacts) -> Iterator[Finding]:
    graph = facts.graph
    for step in graph.steps:
        if step.kind is not Kind.MODEL:
            continue
        if step.finish is Finish.LENGTH or _hit_token_limit(step):
            evidence = "The reply hit the token limit and was cut off."
        elif step is graph.answer and step.finish is None and not step.lossy and _stops_short(step.output):
            evidence = "The reply stops in the middle of a sentence."
        else:
            continue
        decisive = step is graph.answer or step is graph.steps[-1]
        yield report(step.span_id, "cut_off", FAULTY, Category.TRUNCATION, evidence, decisive=decisive)


def step_aborted(facts: RunFacts) -> Iterator[Finding]:
    """An error that only a wrapper records: code that the model wrote failed, or the framework gave up."""
    aborted = [(step, step.enclosing_error) for step in facts.graph.steps if step.enclosing_error]
    last_in_thread = {step.thread: step for step in facts.graph.steps} if aborted else {}
    for step, error in aborted:
        text = f"{error.type} {error.message}"
        fault = classify(text)
        decisive = (
            step is last_in_thread[step.thread] and facts.bears_on_outcome(step) and step not in facts.replies
        )
        scored_as = None
        if fault is Fault.UNKNOWN_TOOL and step.calls:
            category, evidence = Category.CATEGORY_ERROR, "The framework refused a tool that does not exist."
        elif fault in ARGUMENT_FAULTS and step.calls:
            category, evidence = Category.VALUE_ERROR, "The framework refused the arguments of the call."
            scored_as = StepType.PARAMGEN
        elif _STEP_LIMIT.search(text[:300]):
            category, evidence = Category.LOOP_EXIT, "The run reached the framework's step limit here."
            if step.kind is Kind.TOOL:
                step = facts.calls.by_step[step][0].asker or step
        elif BAD_OUTPUT.search(error.type) and step.kind is Kind.MODEL:
            category, evidence = Category.ERROR_RESPONSE, "The model's output did not parse or validate."
        else:
            named = _EXCEPTION_CLASS.fullmatch(error.type.rpartition(".")[2])
            what = f"`{named[0]}`" if named else "an error"
            category, evidence = Category.ERROR_RESPONSE, f"The span around this step ended in {what}."
        yield report(step.span_id, "step_aborted", FAULTY, category, evidence, scored_as, decisive)


def _hit_token_limit(step: Step) -> bool:
    if step.error is None:
        return False
    text = f"{step.error.type} {step.error.message[:500]}"
    return _TOKEN_LIMIT.search(text) is not None and "400" not in text


def _stops_short(text: str | None) -> bool:
    last_line = (text or "")[-300:].rpartition("\n")[2]
    return last_line.count(" ") >= 5 and _DANGLING.search(last_line) is not None

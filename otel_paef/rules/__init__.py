"""The rule-based checks. Each is a function from a facts to findings, named as users disable it."""

from collections.abc import Callable, Iterator

from otel_paef.facts.run_facts import RunFacts
from otel_paef.model.finding import Finding
from otel_paef.rules import answers, arguments, loops, model_calls, results, shortcuts

Check = Callable[[RunFacts], Iterator[Finding]]

CHECKS: tuple[Check, ...] = (
    model_calls.model_failed,
    model_calls.cut_off,
    arguments.unknown_tool,
    arguments.invalid_arguments,
    arguments.invented_argument,
    results.tool_failed,
    results.partial_result,
    results.built_on_failure,
    model_calls.step_aborted,
    loops.stuck_loop,
    loops.repeated_rejection,
    shortcuts.skipped_plan,
    shortcuts.unperformed_action,
    shortcuts.made_up_data,
    shortcuts.unfilled_blank,
    shortcuts.ignored_report,
    answers.ungrounded_answer,
    answers.gave_up,
    answers.call_as_text,
    answers.no_answer,
)
"""Where two findings on a step score the same, the earlier check explains it."""

"""The built-in rules. `examples.yaml` has a run in which each fires, and a near miss."""

from otel_paef.rules import answers, arguments, changes, claims, endings, loops, results
from otel_paef.rules.api import Rule

BUILT_IN_RULES: tuple[Rule, ...] = (
    endings.model_failed,
    endings.cut_off,
    arguments.unknown_tool,
    arguments.invalid_arguments,
    arguments.invented_argument,
    results.tool_failed,
    results.partial_result,
    claims.false_test_claim,
    results.built_on_failure,
    results.swapped_results,
    results.lost_result,
    endings.step_aborted,
    loops.stuck_loop,
    loops.hand_off_circle,
    changes.duplicate_change,
    changes.wrong_target,
    claims.unperformed_action,
    claims.skipped_plan,
    claims.ignored_report,
    answers.false_citation,
    answers.ungrounded_answer,
    answers.call_as_text,
    answers.degenerate_reply,
    endings.no_answer,
)
"""Where two findings on a step weigh the same, the earlier rule explains it."""

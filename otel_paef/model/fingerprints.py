"""The part of a group's id that says which problem it is. It follows from codes, and never from a title.

Ids were first made from titles, and users keep them in mutes, dashboards and tickets. So the code of each
problem of that time stands for the title that it had then. These texts are never shown, and must never
change. A new rule or problem needs no entry.
"""

from otel_paef.model.finding import JUDGE, Finding

_BY_RULE_AND_CODE = {
    "model_failed": {
        "error_response": "gets an error from its model",
        "timeout": "times out on its model",
        "filtered": "is stopped by a content filter",
    },
    "cut_off": {"truncation": "hits the token limit", "mid_sentence": "stops in mid-sentence"},
    "unknown_tool": {"category_error": "asks for a tool that does not exist"},
    "invalid_arguments": {
        "missing_required": "leaves out {argument} for {tool}",
        "type_mismatch": "gives {tool} {argument} of the wrong type",
        "not_json": "gives {tool} broken JSON",
        "value_error": "gives {tool} a bad value for {argument}",
    },
    "invented_argument": {"value_error": "invents {argument} for {tool}"},
    "tool_failed": {
        "error_response": "gets an error from {tool}",
        "timeout": "times out on {tool}",
        "refusal": "is refused by {tool}",
    },
    "partial_result": {"error_response": "gets a partial result from {tool}"},
    "false_test_claim": {
        "fabrication": "says that failing tests pass",
        "not_run": "says that tests pass without running them",
    },
    "built_on_failure": {
        "verification_gap": "hides a failure of {tool}",
        "partial_completion": "reports success after {tool} failed",
        "trusts_partial": "trusts a partial result of {tool}",
        "misled": "reports on a faulty request to {tool}",
    },
    "swapped_results": {"conflation": "is shown the wrong result of {tool}"},
    "step_aborted": {
        "category_error": "asks for a tool that does not exist",
        "value_error": "gives arguments that the framework refuses",
        "loop_exit": "reaches its step limit",
        "bad_output": "gives output that does not parse",
        "error_response": "ends in an error",
        "handler": "fails in the request's handler",
    },
    "stuck_loop": {"suboptimal_sequence": "loops on {tool}"},
    "hand_off_circle": {"loop_exit": "hands off in a circle"},
    "duplicate_change": {"suboptimal_sequence": "makes the same change twice with {tool}"},
    "wrong_target": {
        "value_error": "changes the wrong thing with {tool}",
        "conflation": "misreports what {tool} changed",
    },
    "unperformed_action": {"partial_completion": "claims a change without calling {tool}"},
    "skipped_plan": {"tool_omission": "skips a lookup that it planned"},
    "ignored_report": {
        "loop_exit": "cannot do its delegated task",
        "fabrication": "ignores a sub-agent's failure",
    },
    "false_citation": {"fabrication": "cites what it never retrieved"},
    "ungrounded_answer": {
        "fabrication": "invents an id in its reply",
        "figures": "invents figures in its reply",
    },
    "call_as_text": {"tool_omission": "writes a call of {tool} as text"},
    "no_answer": {
        "partial_completion": "gives an empty reply",
        "loop_exit": "reaches its step limit",
        "stops_at_work": "stops without a reply",
    },
    "workflow": {
        "category_error": "calls {tool} outside its workflow",
        "tool_omission": "skips {tool}",
        "dependency_violation": "calls {tool} too early",
        "suboptimal_sequence": "calls {tool} too often",
    },
    JUDGE: {
        "scope_error": "works on the wrong task",
        "ambiguity_failure": "guesses instead of asking",
        "tool_omission": "leaves out a call",
        "verification_gap": "skips a check",
        "prerequisite_skip": "skips a prerequisite",
        "dependency_violation": "acts out of order",
        "suboptimal_sequence": "takes a wasteful route",
        "category_error": "picks the wrong tool",
        "granularity_mismatch": "picks too broad or narrow a tool",
        "type_mismatch": "passes a malformed argument",
        "value_error": "passes a wrong value",
        "missing_required": "leaves out an argument",
        "timeout": "meets a timeout",
        "error_response": "gets an unusable result",
        "truncation": "loses information",
        "selective_omission": "ignores what it was given",
        "fabrication": "states what no source supports",
        "conflation": "mixes up facts",
        "partial_completion": "leaves the task unfinished",
        "loop_exit": "gives up early",
        "unclassified": "fails its task",
    },
}
STANDARD_RULES = frozenset(_BY_RULE_AND_CODE) - {JUDGE, "workflow"}
"""The built-in rules of that time, which need not be listed among the checks of every run."""


def fingerprint(finding: Finding) -> str:
    tool = f"`{finding.tool}`" if finding.tool else ""
    if finding.rule == JUDGE:
        return _BY_RULE_AND_CODE[JUDGE].get(finding.category, finding.category) + (tool and f" at {tool}")
    if not finding.code:
        return finding.title  # It was stored before there were codes, so this is the title of that time.
    if text := _BY_RULE_AND_CODE.get(finding.rule, {}).get(finding.code):
        argument = f"`{finding.argument}`" if finding.argument else "an argument"
        return text.format(tool=tool or "a tool", argument=argument)
    return f"breaks the rule `{finding.rule}`" + (
        "" if finding.code == finding.category else f" {finding.code}"
    )

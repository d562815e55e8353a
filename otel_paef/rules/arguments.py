"""Faults in a request for a tool: its name, the form of its arguments, and where their values came from."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NoReturn

import jsonschema_rs
import orjson

from otel_paef.assembly.calls import Call
from otel_paef.facts.error_text import ARGUMENT_FAULTS, SERVICE_FAULTS, Fault
from otel_paef.facts.run_facts import RunFacts
from otel_paef.model.finding import BROKEN, FAULTY, ODD, Finding
from otel_paef.model.vocabulary import Category, StepType, ToolState
from otel_paef.rules.report import report

_CATEGORIES = {
    Fault.MISSING_ARGUMENT: Category.MISSING_REQUIRED,
    Fault.WRONG_TYPE: Category.TYPE_MISMATCH,
    Fault.BAD_ARGUMENT: Category.VALUE_ERROR,
}


def unknown_tool(facts: RunFacts) -> Iterator[Finding]:
    for call, outcome in facts.outcomes.items():
        asker = call.asker
        if asker is None or asker.replies or not call.name or (call.tool and not outcome.troubled):
            continue
        offered = asker.tools or {}
        went_wrong = outcome.state is ToolState.FAILED or asker.enclosing_error is not None
        unlisted = bool(offered) and not asker.lossy and outcome.fault not in SERVICE_FAULTS
        if call.name not in offered and (outcome.fault is Fault.UNKNOWN_TOOL or (unlisted and went_wrong)):
            evidence = "The model asked for a tool that it was not offered."
            decisive = facts.bears_on_outcome(asker)
            yield report(
                asker.span_id, "unknown_tool", BROKEN, Category.CATEGORY_ERROR, evidence, None, decisive
            )


def invalid_arguments(facts: RunFacts) -> Iterator[Finding]:
    for call, outcome in facts.outcomes.items():
        if call.asker is None or not call.name:
            continue
        failed = outcome.state is ToolState.FAILED or (not call.tool and call.asker.enclosing_error)
        violation = _schema_violation(facts, call)
        if violation is None and outcome.fault in ARGUMENT_FAULTS:
            violation = (
                _CATEGORIES[outcome.fault],
                f"The arguments for {facts.tool(call)} were rejected as invalid.",
            )
        if violation is None:
            continue
        # A tool that took the arguments anyway, or was down, did not fail because of them.
        score = FAULTY if failed and outcome.fault not in SERVICE_FAULTS else ODD
        decisive = facts.bears_on_outcome(call.asker)
        yield report(call.asker.span_id, "invalid_arguments", score, *violation, StepType.PARAMGEN, decisive)


def invented_argument(facts: RunFacts) -> Iterator[Finding]:
    for step, unsourced in facts.unsourced.items():
        for _, call, argument in unsourced:
            if call is None:
                continue
            outcome = facts.outcomes[call]
            refused = outcome.state is ToolState.FAILED and outcome.fault not in SERVICE_FAULTS
            gap = facts.open_gap(step)
            subject = f"{facts.argument(call, argument)} for {facts.tool(call)}"
            yield report(
                step.span_id,
                "invented_argument",
                FAULTY if refused or gap or _found_nothing(call.value) else ODD,
                Category.VALUE_ERROR,
                f"The value of {subject} appears in no earlier output.",
                StepType.PARAMGEN,
                decisive=(refused or gap is not None) and facts.bears_on_outcome(step),
                cause=gap.step.span_id if gap else None,
            )


def _found_nothing(result: Any) -> bool:
    return isinstance(result, dict) and result.get("found") is False


def _schema_violation(facts: RunFacts, call: Call) -> tuple[Category, str] | None:
    assert call.asker is not None
    if not any(request.arguments is call.arguments for request in call.asker.calls[:64]):
        return None  # a tool's span may record its arguments in another form than the model gave
    if isinstance(call.arguments, str):
        malformed = not call.asker.lossy and facts.outcomes[call].fault in (*ARGUMENT_FAULTS, Fault.OTHER)
        if malformed and call.arguments.startswith("{"):
            return Category.TYPE_MISMATCH, f"The arguments for {facts.tool(call)} are not valid JSON."
        return None
    definition = (call.asker.tools or {}).get(call.name) or facts.definitions.get(call.name)
    validator = _validator(definition.schema) if definition and definition.schema else None
    if validator is None or not isinstance(call.arguments, dict) or call.asker.lossy:
        return None
    try:
        error = None if validator.is_valid(call.arguments) else next(validator.iter_errors(call.arguments))
    except ValueError:  # nested too deeply to check
        return None
    if error is None:
        return None
    keyword = error.schema_path[-1] if error.schema_path else ""
    if keyword == "required":
        missing = facts.argument(call, str(getattr(error.kind, "property", "")))
        return (
            Category.MISSING_REQUIRED,
            f"The call of {facts.tool(call)} lacks {missing}, which is required.",
        )
    argument = facts.argument(call, str(error.instance_path[0]) if error.instance_path else "")
    if keyword == "type":
        return Category.TYPE_MISMATCH, f"The call of {facts.tool(call)} gives {argument} the wrong type."
    return (
        Category.VALUE_ERROR,
        f"The schema of {facts.tool(call)} does not allow {argument} as it was given.",
    )


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise LookupError("a schema from a trace may not refer to other files or hosts")


@lru_cache(maxsize=256)
def _validator(schema: str) -> jsonschema_rs.Validator | None:
    try:
        return jsonschema_rs.validator_for(
            orjson.loads(schema),
            validate_formats=False,
            retriever=_refuse_to_fetch,
            pattern_options=jsonschema_rs.RegexOptions(),  # linear time
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None

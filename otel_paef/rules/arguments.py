"""Faults in a request for a tool: its name, the form of its arguments, and where their values came from."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NoReturn

import jsonschema_rs
import orjson

from otel_paef.assembly.calls import Call
from otel_paef.dialects.loose import as_dict
from otel_paef.facts.effects import name_words, verb_of
from otel_paef.facts.faults import ARGUMENT_FAULTS, SERVICE_FAULTS, Fault
from otel_paef.facts.lexicon import says
from otel_paef.facts.run import Run
from otel_paef.facts.tool_state import WENT_WRONG
from otel_paef.model.finding import BROKEN, FAULTY, ODD, Impact
from otel_paef.model.vocabulary import Category, StepType
from otel_paef.rules.api import Problem, Report, rule

UNKNOWN_TOOL = Problem(
    "asks for a tool that does not exist",
    "The model asked for a tool that it was not offered.",
    Category.CATEGORY_ERROR,
    Impact.ATTEMPT,
    BROKEN,
)


@rule(UNKNOWN_TOOL)
def unknown_tool(run: Run) -> Iterator[Report]:
    """The model asks for a tool that it was not offered, and the call is refused."""
    for call in run.work:
        asker, found = call.asker, run.assessments[call]
        if asker is None or call.name in (asker.tools or ()) or (call.tool and found.state not in WENT_WRONG):
            continue
        was_rejected = asker.enclosing_error or (run.failed(call) and found.fault not in SERVICE_FAULTS)
        if found.fault is Fault.UNKNOWN_TOOL or (asker.tools and not asker.lossy and was_rejected):
            yield UNKNOWN_TOOL.at(asker)


def _argument_problem(title: str, evidence: str, category: Category, code: str = "") -> Problem:
    return Problem(title, evidence, category, Impact.ATTEMPT, scored_as=StepType.PARAMGEN, code=code)


MISSING = _argument_problem(
    "leaves out {argument} for {tool}",
    "The call of {tool} lacks {argument}, which is required.",
    Category.MISSING_REQUIRED,
)
WRONG_TYPE = _argument_problem(
    "gives {tool} {argument} of the wrong type",
    "The call of {tool} gives {argument} the wrong type.",
    Category.TYPE_MISMATCH,
)
NOT_JSON = _argument_problem(
    "gives {tool} broken JSON",
    "The arguments for {tool} are not valid JSON.",
    Category.TYPE_MISMATCH,
    code="not_json",
)
NOT_ALLOWED = _argument_problem(
    "gives {tool} a bad value for {argument}",
    "{tool} does not allow {argument} as it was given.",
    Category.VALUE_ERROR,
)
_BY_FAULT = {Fault.MISSING_ARGUMENT: MISSING, Fault.WRONG_TYPE: WRONG_TYPE, Fault.BAD_ARGUMENT: NOT_ALLOWED}


@rule(MISSING, WRONG_TYPE, NOT_JSON, NOT_ALLOWED)
def invalid_arguments(run: Run) -> Iterator[Report]:
    """Arguments break the tool's schema, or are rejected as invalid. A weak signal if the tool took them."""
    for call in run.calls:
        if call.asker is None or not call.name:
            continue
        fault = run.assessments[call].fault
        problem, argument = _schema_violation(run, call) or (_BY_FAULT.get(fault or Fault.OTHER), "")
        if problem:
            failed = run.failed(call) or (not call.tool and call.asker.enclosing_error)
            score = FAULTY if failed and fault not in SERVICE_FAULTS else ODD
            yield problem.at(call.asker, call, argument=argument, score=score)


INVENTED = _argument_problem(
    "invents {argument} for {tool}",
    "The value of {argument} for {tool} appears in no earlier output.",
    Category.VALUE_ERROR,
)


@rule(INVENTED)
def invented_argument(run: Run) -> Iterator[Report]:
    """An id or address in a call's arguments appears nowhere earlier in the run.

    It fails the step if the call is refused, follows a failed call, or makes a change. Otherwise it is a weak
    signal.
    """
    for step, unsourced in run.unsourced.items():
        for _, call, argument in unsourced:
            if call is None:
                continue
            fault, failed = run.assessments[call].fault, run.unrecovered_before(step)
            refused = run.failed(call) and fault not in (*SERVICE_FAULTS, Fault.DECLINED)
            if _changed_the_wrong_thing(run, call, argument):
                yield INVENTED.at(step, call, argument=argument, impact=Impact.TURN)
            elif refused or failed:
                yield INVENTED.at(step, call, argument=argument, rests_on=[failed.step] if failed else ())
            else:
                score = FAULTY if as_dict(call.value).get("found") is False else ODD
                yield INVENTED.at(step, call, argument=argument, score=score, impact=Impact.STEP)


def _changed_the_wrong_thing(run: Run, call: Call, argument: str) -> bool:
    """Whether it altered a record under a made-up id, or ended the work by writing to a made-up address."""
    value, verb = as_dict(call.arguments).get(argument), verb_of(call.name)
    if not (isinstance(value, str) and run.succeeded(call) and run.changes_things(call).yes):
        return False
    if says("asks_for_fiction", run.request):
        return False
    if "@" in value:  # an address may be spelt out, or follow the pattern of a known domain
        domain = value.rpartition("@")[2].partition(".")[0]
        return not (run.works_after(call.step) or run.was_told(call.step, domain))
    words = name_words(argument)
    names_its_object = words[-1:] == ("id",) and words[0] in name_words(call.name)
    needs_a_record = verb.kind == "removes" or verb.word == "update"
    return names_its_object and needs_a_record and not run.was_told(call.step, value)


def _schema_violation(run: Run, call: Call) -> tuple[Problem, str] | None:
    """The problem, and the argument that has it."""
    assert call.asker is not None
    if isinstance(call.arguments, str):
        rejected = run.assessments[call].fault in (*ARGUMENT_FAULTS, Fault.OTHER, Fault.REFUSED)
        return (NOT_JSON, "") if rejected and call.arguments.startswith("{") and _is_as_given(call) else None
    definition = (call.asker.tools or {}).get(call.name) or run.definitions.get(call.name)
    validator = _validator(definition.schema) if definition and definition.schema else None
    if validator is None or not isinstance(call.arguments, dict):
        return None
    try:
        error = None if validator.is_valid(call.arguments) else next(validator.iter_errors(call.arguments))
    except ValueError:  # nested too deeply to check
        return None
    if error is None or not _is_as_given(call):
        return None
    keyword = error.schema_path[-1] if error.schema_path else ""
    if keyword == "required":
        return MISSING, str(getattr(error.kind, "property", ""))
    argument = str(error.instance_path[0]) if error.instance_path else ""
    return WRONG_TYPE if keyword == "type" else NOT_ALLOWED, argument


def _is_as_given(call: Call) -> bool:
    """A tool's span may record its arguments in another form than the model gave."""
    requests = call.asker.calls[:64] if call.asker and not call.asker.lossy else ()
    return any(request.arguments is call.arguments for request in requests)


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

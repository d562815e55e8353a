"""Faults in a request for a tool: its name, the form of its arguments, and where their values came from."""

from collections.abc import Iterator

from otel_paef.assembly.calls import Call
from otel_paef.dialects.loose import as_dict
from otel_paef.facts.arguments import schema_violation
from otel_paef.facts.faults import ARGUMENT_FAULTS, SERVICE_FAULTS, Fault
from otel_paef.facts.invention import Harm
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

    It fails the step if the call is refused, follows a failed call, or works although the user named another
    id. Otherwise it is a weak signal. Nothing is said once the model was told something that is masked,
    pictured, spoken or kept by its provider.
    """
    for step, unsourced in run.unsourced.items():
        for value in unsourced:
            if (call := value.call) is None:
                continue
            harm, failed = run.inventions.get(value), run.unrecovered_before(step)
            report = INVENTED.at(
                step, call, argument=value.argument, rests_on=[failed.step] if failed else ()
            )
            if harm is Harm.WRONG_RECORD and not _was_looked_up_again(run, call):
                yield report._replace(impact=Impact.TURN)
            elif harm is Harm.REJECTED or failed:
                yield report
            else:
                score = FAULTY if harm or as_dict(call.value).get("found") is False else ODD
                yield report._replace(score=score, impact=Impact.STEP)


def _was_looked_up_again(run: Run, call: Call) -> bool:
    """Whether the agent then looked up another record.

    A look at the wrong record does no harm once the agent has looked at another.
    """
    later = (other for other in run.work if run.position[other.step] > run.position[call.step])
    return run.changes_things(call).no and any(other.name == call.name for other in later)


def _schema_violation(run: Run, call: Call) -> tuple[Problem, str] | None:
    """The problem, and the argument that has it."""
    assert call.asker is not None
    if isinstance(call.arguments, str):
        rejected = run.assessments[call].fault in (*ARGUMENT_FAULTS, Fault.OTHER, Fault.REFUSED)
        return (NOT_JSON, "") if rejected and call.arguments.startswith("{") and _is_as_given(call) else None
    definition = (call.asker.tools or {}).get(call.name) or run.definitions.get(call.name)
    found = schema_violation(call, definition)
    return (_BY_FAULT[found.fault], found.argument) if found and _is_as_given(call) else None


def _is_as_given(call: Call) -> bool:
    """Whether the arguments are in the form that the model gave. A tool's span may have another."""
    requests = call.asker.calls[:64] if call.asker and not call.asker.lossy else ()
    return any(request.arguments is call.arguments for request in requests)

"""One run's evaluation as a JSON object.

Its keys are the fields that `model/results.py` declares, but for those withheld here, and a few that are
worked out. A field that has its default, such as what was not measured, is left out.
"""

from collections.abc import Callable
from inspect import signature
from operator import attrgetter
from typing import Any

from otel_paef.common.times import timestamp
from otel_paef.model.finding import Finding
from otel_paef.model.grouping import failure_groups, root_cause_groups
from otel_paef.model.results import Evaluation, Sign, StepResult

Json = dict[str, Any]


def _declared(kind: type, *, withheld: str = "", always: str = "") -> Callable[[Any], Json]:
    """A function from a value of this class to its fields, by name."""
    parameters, missing = dict(signature(kind).parameters), object()
    for name in withheld.split():
        del parameters[name]
    defaults = [
        (name, missing if name in always.split() else each.default) for name, each in parameters.items()
    ]
    read = attrgetter(*parameters)
    return lambda value: {
        name: found for (name, default), found in zip(defaults, read(value), strict=True) if found != default
    }


_run_fields = _declared(
    Evaluation,
    withheld="start_ns end_ns steps muted dimensions category request answer_shape decisions broken_context "
    "rule_audit user features judged_for_risk judged_as_suspect checks revision",
)
_step_fields = _declared(
    StepResult,
    withheld="start_ns end_ns checks filled_fields model input_tokens output_tokens cache_read_tokens "
    "cache_write_tokens spanless_tools",
    always="iteration",
)
_finding_fields = _declared(Finding, withheld="span_id scored_as reasoning code", always="impact")
_sign_fields = _declared(Sign)


def run_json(run: Evaluation) -> Json:
    groups = {span_id: group.id for span_id, group in root_cause_groups(run).items()}
    return _run_fields(run) | _measured(
        start=timestamp(run.start_ns),
        end=timestamp(run.end_ns),
        tokens=run.tokens,
        dimensions=run.dimensions or None,
        signals=signs_json(run) or None,
        groups=list(failure_groups(run)) or None,
        muted_groups=[group.id for group in run.muted] or None,
        cascade=run.cascade._asdict() if run.cascade else None,
        steps=[_step_json(step, groups.get(step.span_id)) for step in run.steps],
    )


def signs_json(run: Evaluation) -> list[Json]:
    return list(map(_sign_fields, run.signals))


def _step_json(step: StepResult, group: str | None) -> Json:
    return _step_fields(step) | _measured(
        depends_on=[{"span_id": edge.source, "evidence": edge.evidence} for edge in step.depends_on],
        group=group,
        check=step.failure.rule if step.failure else None,
        findings=[_finding_fields(each) | {"rests_on": list(each.rests_on)} for each in step.findings]
        or None,
    )


def _measured(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None}

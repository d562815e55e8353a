"""Checks that a build passes the cases of a problem that it is meant to fix."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from otel_paef.cases.case_file import CaseFile, CaseProblem
from otel_paef.common.text import folded
from otel_paef.gate.comparisons import Status
from otel_paef.gate.failed_tests import FailedTestRun
from otel_paef.gate.pairing import Runs, failed
from otel_paef.model.grouping import failure_groups
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import Basis, TraceVerdict


class RequiredCase(NamedTuple):
    """A case that must pass, and how the candidate did on it."""

    id: str
    status: Status
    reason: str


def required_cases(
    files: Sequence[CaseFile], runs: Runs, requests: Mapping[str, str], rules: Collection[str]
) -> Iterator[RequiredCase]:
    """How the candidate did on each case that must pass.

    `requests` has what each run's user asked, by trace id, and `rules` the names of those that are on.
    A case's runs are those that carry its id, or else those with its request.
    """
    by_id: defaultdict[str | None, list[Evaluation]] = defaultdict(list)
    by_request: defaultdict[str, list[Evaluation]] = defaultdict(list)
    ids = {case.id for file in files for case in file.cases}
    for run in runs:
        by_id[run.case].append(run)
        if run.case not in ids and run.trace_id in requests:
            by_request[folded(requests[run.trace_id])].append(run)
    for file in files:
        for case in file.cases:
            own = by_id[case.id] or by_request[folded(case.request)]
            yield RequiredCase(case.id, *_decide(file.problem, own, rules))


def _decide(problem: CaseProblem, runs: Runs, rules: Collection[str]) -> tuple[Status, str]:
    if not runs:
        return Status.REGRESSION, "the candidate has no run of it"
    if run := next(filter(failed, runs), None):
        if isinstance(run, FailedTestRun):
            return Status.REGRESSION, "its test failed"
        return Status.REGRESSION, "; ".join(group.title for group in failure_groups(run).values())
    if problem.needs_judge and not any(run.basis is Basis.JUDGE for run in runs):
        return Status.UNDECIDED, "the judge found this problem, and has not read the new run"
    if not (problem.needs_judge or problem.check in rules):
        return Status.UNDECIDED, f"the rule `{problem.check}` is not on; give --config"
    if any(run.verdict is TraceVerdict.UNKNOWN or not run.complete or run.rule_errors for run in runs):
        return Status.UNDECIDED, "its spans do not show how it ended"
    if any(run.basis is Basis.STRUCTURE for run in runs):
        return Status.UNDECIDED, "its run was recorded without content"
    return Status.PASS, "it passes"

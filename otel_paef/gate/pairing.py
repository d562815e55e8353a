"""Matches the runs of two builds case by case, and accounts for every run that has no match."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from otel_paef.gate.failed_tests import all_tests_failed
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import Basis, TraceVerdict

Runs = Sequence[Evaluation]

_DEPTH = {Basis.STRUCTURE: 0, Basis.CONTENT: 1, Basis.JUDGE: 2}


@dataclass(frozen=True, slots=True)
class CaseRuns:
    """One test case's runs in each build."""

    name: str
    baseline: Runs
    candidate: Runs


@dataclass(slots=True)
class Pairing:
    """The cases of two builds, sorted by whether they can be compared."""

    cases: list[CaseRuns] = field(default_factory=list)
    """Those with comparable runs on both sides, holding only these runs."""
    lost: list[CaseRuns] = field(default_factory=list)
    new: list[CaseRuns] = field(default_factory=list)
    thinner_candidate: list[CaseRuns] = field(default_factory=list)
    """The candidate's telemetry shows less than the baseline's, or does not show how its runs ended."""
    thinner_baseline: list[CaseRuns] = field(default_factory=list)
    undecided: list[CaseRuns] = field(default_factory=list)
    """Neither build's telemetry shows how the runs ended."""
    fewer_trials: list[CaseRuns] = field(default_factory=list)
    """Among `cases`."""
    thinned: float = 0.0
    """The trials that only one build lost within `cases`, as a number of whole cases."""
    nameless_baseline: Runs = ()
    nameless_candidate: Runs = ()

    @property
    def unmeasured_share(self) -> float:
        """The share that could not be compared, of the cases that the baseline leads us to expect."""
        unmeasured = sum(map(len, (self.lost, self.thinner_candidate, self.thinner_baseline, self.undecided)))
        return (unmeasured + self.thinned) / max(1, unmeasured + len(self.cases))


def failed(run: Evaluation) -> bool:
    return run.verdict is TraceVerdict.FAILED


def pair(baseline: Iterable[Evaluation], candidate: Iterable[Evaluation]) -> Pairing:
    before, nameless_baseline = _by_case(baseline)
    after, nameless_candidate = _by_case(candidate)
    _match_named_to_unnamed(before, after)
    _match_named_to_unnamed(after, before)
    pairing = Pairing(nameless_baseline=nameless_baseline, nameless_candidate=nameless_candidate)
    for key in before | after:
        runs = before.get(key) or after[key]
        name = key[1] if key[0] == "case" else f"the request of trace {runs[0].trace_id}"
        _add_case(CaseRuns(name, before.get(key, ()), after.get(key, ())), pairing)
    return pairing


_Groups = dict[tuple[str, str], list[Evaluation]]


def _by_case(runs: Iterable[Evaluation]) -> tuple[_Groups, Runs]:
    groups: _Groups = defaultdict(list)
    nameless = []
    # Request hashes change with the key, so trace ids give the order that keeps results repeatable.
    for run in sorted(runs, key=lambda run: (run.trace_id, run.top_span_id)):
        if run.case:
            groups["case", run.case].append(run)
        elif run.request:
            groups["request", run.request].append(run)
        else:
            nameless.append(run)
    return dict(groups), nameless


def _match_named_to_unnamed(named: _Groups, other: _Groups) -> None:
    """Matches runs without a case id to cases by their request.

    When only one build has case ids, a request that belongs to a single case stands for it.
    """
    owners = defaultdict(set)
    for key, runs in named.items():
        for run in runs:
            owners[run.request].add(key)
    for unnamed in [key for key in other if key[0] == "request" and key not in named]:
        if len(owners[unnamed[1]]) == 1:
            other.setdefault(owners[unnamed[1]].pop(), []).extend(other.pop(unnamed))


def _add_case(case: CaseRuns, pairing: Pairing) -> None:
    if not case.candidate or not case.baseline:
        (pairing.lost if case.baseline else pairing.new).append(case)
        return
    # A test that now fails needs no telemetry to show that it passed before.
    before = case.baseline if all_tests_failed(case.candidate) else _comparable(case.baseline, case.candidate)
    after = _comparable(case.candidate, case.baseline)
    if before and after:
        pairing.cases.append(CaseRuns(case.name, before, after))
        pairing.thinned += abs(len(after) / len(case.candidate) - len(before) / len(case.baseline))
        if len(after) < len(before):
            pairing.fewer_trials.append(case)
    elif before:
        pairing.thinner_candidate.append(case)
    elif after:
        pairing.thinner_baseline.append(case)
    else:
        pairing.undecided.append(case)


def _comparable(runs: Runs, others: Runs) -> Runs:
    """The runs of a case that can be compared.

    A failure always counts. A pass counts only if it was looked at as closely as the other build's.
    """
    depth = min(_DEPTH[run.basis] for run in others)
    whole = all(map(_whole, others))
    return [
        run
        for run in runs
        if failed(run)
        or (run.verdict is not TraceVerdict.UNKNOWN and _DEPTH[run.basis] >= depth and _whole(run) >= whole)
    ]


def _whole(run: Evaluation) -> bool:
    return run.complete and not run.broken_context

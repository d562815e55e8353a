"""Chooses the cases in which a judge's earlier findings count: those where it saw both builds.

In any other, the build that it did see would look the worse for it.
"""

from typing import NamedTuple

from otel_paef.common.text import counted
from otel_paef.gate.comparisons import Status
from otel_paef.gate.coverage import Omission
from otel_paef.gate.pairing import Runs, failed, pair
from otel_paef.model.vocabulary import Basis


class Footing(NamedTuple):
    """The runs of both builds, each case at one depth of checking."""

    baseline: Runs
    candidate: Runs
    omissions: list[Omission]


def on_one_footing(by_rules: tuple[Runs, Runs], with_judge: tuple[Runs, Runs]) -> Footing:
    """Gives both builds the judge's findings in the same cases.

    Takes pairs of the baseline's and the candidate's runs, without and with the judge's findings.
    """
    judged = [{run.trace_id: run for run in runs if run.basis is Basis.JUDGE} for runs in with_judge]
    both_seen: set[str] = set()
    cases, uncounted = 0, []
    pairing = pair(*by_rules)
    for case in (*pairing.cases, *pairing.thinner_baseline, *pairing.thinner_candidate, *pairing.undecided):
        sides = zip((case.baseline, case.candidate), judged, strict=True)
        # A test that failed before the agent ran left nothing to judge.
        if all(run.trace_id in seen or not run.steps for runs, seen in sides for run in runs):
            both_seen.update(run.trace_id for run in (*case.baseline, *case.candidate))
            cases += 1
        elif any(failed(judged[1].get(run.trace_id, run)) and not failed(run) for run in case.candidate):
            uncounted.append(case.name)
    baseline, candidate = (
        [seen.get(run.trace_id, run) if run.trace_id in both_seen else run for run in runs]
        for runs, seen in zip(by_rules, judged, strict=True)
    )
    omissions = []
    if cases:
        text = f"The findings that a judge left on the spans were used in {counted(cases, 'case')}."
        omissions.append(Omission(Status.PASS, text))
    if uncounted:
        text = (
            f"A judge failed the candidate in {counted(len(uncounted), 'case')} in which it missed a "
            "run, so only the rules count there. Give the gate a judge to compare them."
        )
        omissions.append(Omission(Status.WARNING, text, sorted(uncounted)))
    return Footing(baseline, candidate, omissions)

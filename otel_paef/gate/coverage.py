"""What the gate could not compare, and whether enough is left to decide on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from otel_paef.common.text import counted
from otel_paef.gate.comparisons import Status
from otel_paef.gate.failed_tests import all_tests_failed
from otel_paef.gate.pairing import CaseRuns, Pairing, Runs, failed
from otel_paef.gate.settings import GateSettings
from otel_paef.gate.smoke import SIZE
from otel_paef.model.vocabulary import StepType


class Omission(NamedTuple):
    """Cases or traces that were left out of the comparison, and why."""

    status: Status
    text: str
    names: Sequence[str] = ()
    """Of the cases or traces concerned."""


def omissions(pairing: Pairing, settings: GateSettings) -> list[Omission]:
    return [
        *_no_test_passes(pairing.cases),
        *_too_little(pairing, settings),
        *_unpaired(pairing),
        *_vanished_steps(pairing.cases),
    ]


def _no_test_passes(cases: Sequence[CaseRuns]) -> Iterator[Omission]:
    """Objects to a candidate in which no test passes.

    Such a build never passes, however badly the baseline did.
    """
    if not all_tests_failed([run for case in cases for run in case.candidate]):
        return
    if all_tests_failed([run for case in cases for run in case.baseline]):
        yield Omission(Status.UNDECIDED, "Every test fails in both builds, so nothing was measured.")
    else:
        yield Omission(Status.REGRESSION, "Every test of the candidate fails.")


def _too_little(pairing: Pairing, settings: GateSettings) -> Iterator[Omission]:
    if not pairing.cases:
        yield Omission(
            Status.UNDECIDED, "No case has comparable runs in both builds, so nothing was measured."
        )
    elif pairing.unmeasured_share > settings.max_unmeasured:
        yield Omission(
            Status.UNDECIDED,
            f"{pairing.unmeasured_share:.0%} of the baseline's cases could not be compared; "
            f"gate.max_unmeasured allows {settings.max_unmeasured:.0%}.",
        )
    elif sum(len(case.candidate) for case in pairing.cases) <= SIZE:
        yield Omission(Status.PASS, "So few runs can show only a gross regression. Add cases or trials.")


def _unpaired(pairing: Pairing) -> Iterator[Omission]:
    thinner = "lost content, spans, judge scores or the end of the run"
    new_failing = [case for case in pairing.new if any(map(failed, case.candidate))]
    new_passing = [case for case in pairing.new if not any(map(failed, case.candidate))]
    for status, cases, what in (
        (Status.WARNING, pairing.lost, "missing from the candidate"),
        (Status.WARNING, pairing.thinner_candidate, f"in which the candidate {thinner}"),
        (Status.WARNING, pairing.thinner_baseline, f"in which the baseline {thinner}"),
        (Status.WARNING, pairing.undecided, "with no verdict in either build"),
        (Status.WARNING, pairing.fewer_trials, "with fewer comparable trials in the candidate"),
        (Status.WARNING, new_failing, "new in the candidate, and failing"),
        (Status.PASS, new_passing, "new in the candidate"),
    ):
        if cases:
            yield Omission(status, f"{counted(len(cases), 'case')} {what}.", sorted(c.name for c in cases))
    shared = [
        case.name
        for case in pairing.cases
        if {(r.trace_id, r.start_ns) for r in case.baseline}
        & {(r.trace_id, r.start_ns) for r in case.candidate}
    ]
    if shared:
        yield Omission(
            Status.WARNING, f"Both builds hold the very same trace in {counted(len(shared), 'case')}."
        )
    for build, runs in (("baseline", pairing.nameless_baseline), ("candidate", pairing.nameless_candidate)):
        if runs:
            yield Omission(
                Status.WARNING,
                f"{counted(len(runs), f'{build} run')} ({sum(map(failed, runs))} failed) with neither "
                "paef.hint.case nor a recorded request to pair by.",
                [f"trace {run.trace_id}" for run in runs],
            )


def _vanished_steps(cases: Sequence[CaseRuns]) -> Iterator[Omission]:
    """Objects to kinds of step that the candidate no longer records.

    An instrumentation that was switched off takes its failures with it, and the build looks better.
    """

    def has(runs: Runs, tools: bool) -> bool:
        return any((step.type is StepType.EXEC) == tools for run in runs for step in run.steps)

    passing = [case for case in cases if not all(map(failed, case.candidate))]
    for tools, kind in ((True, "tool"), (False, "model")):
        expected = [case for case in passing if has(case.baseline, tools)]
        without = [case.name for case in expected if not has(case.candidate, tools)]
        if len(without) > len(expected) / 2:
            everywhere = len(without) == len(expected) > len(cases) / 2
            yield Omission(
                Status.UNDECIDED if everywhere else Status.WARNING,
                f"The candidate has no {kind} call in {len(without)} of the "
                f"{counted(len(expected), 'case')} in which the baseline has. Is its instrumentation on?",
                sorted(without),
            )

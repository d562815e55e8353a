from dataclasses import replace
from random import Random

import pytest

from otel_paef.gate.comparisons import Status
from otel_paef.gate.pairing import pair
from otel_paef.gate.result import decide, decide_smoke
from otel_paef.gate.settings import GateSettings
from otel_paef.model.vocabulary import Basis, Category, StepType, TraceVerdict
from tests.support.evaluations import CHAIN, evaluation, suite

DEFAULTS = GateSettings()
TENTH = range(0, 100, 10)
THIRD = range(1, 91, 3)


def statuses(decision):
    return {comparison.measure.key: comparison.status for comparison in decision.comparisons}


def notes(decision):
    return " ".join(gap.text for gap in decision.omissions)


def history(*rates):
    """Of builds in which these numbers of cases out of 100 failed."""
    builds = (suite(failing=range(rate)) for rate in rates)
    return [{c.measure.key: c.candidate for c in decide(b, b, DEFAULTS).comparisons} for b in builds]


def test_other_cases_failing_as_often_is_a_pass():
    decision = decide(suite(failing=TENTH), suite(failing=range(5, 100, 10)), DEFAULTS)
    assert (decision.status, decision.exit_code, decision.culprits()) == (Status.PASS, 0, [])


def test_cases_with_no_verdict_in_either_build_are_unmeasured():
    runs = [replace(run, verdict=TraceVerdict.UNKNOWN) for run in suite()[1:]] + suite()[:1]
    assert decide(runs, runs, DEFAULTS).exit_code == 2


def test_a_rise_in_failures_blocks_and_names_its_step():
    candidate = suite(failing=THIRD, fails_at=2, category=Category.VALUE_ERROR)
    decision = decide(suite(failing=TENTH), candidate, DEFAULTS)
    assert decision.exit_code == 1
    assert statuses(decision)["failure_rate.TOOLSEL"] is Status.REGRESSION
    assert statuses(decision)["failure_rate.EXEC"] is Status.PASS
    [culprit] = decision.culprits()
    assert (culprit.group.tool, culprit.group.category) == ("refund", Category.VALUE_ERROR)
    assert (culprit.baseline, culprit.candidate) == (0, pytest.approx(0.3))
    failed = {run.trace_id for run in candidate if run.root_cause}
    assert len({example.trace_id for example in culprit.examples} & failed) == 3


def test_a_change_of_model_does_not_make_old_faults_look_new():
    renamed = tuple((kind, "new-model" if name == "model" else name) for kind, name in CHAIN)
    baseline = suite(failing=range(40), fails_at=0)
    candidate = suite(40, failing=range(40), fails_at=0, chain=renamed) + suite(failing=range(60))[40:]
    assert [c.group.tool for c in decide(baseline, candidate, DEFAULTS).culprits()] == ["refund"]


def test_an_improvement_passes():
    assert decide(suite(failing=THIRD), suite(), DEFAULTS).status is Status.PASS


def test_the_failure_rate_has_half_of_alpha():
    alphas = [comparison.alpha for comparison in decide(suite(), suite(), DEFAULTS).comparisons]
    assert alphas[0] == 0.025
    assert sum(alphas) == pytest.approx(0.05)


@pytest.mark.parametrize(("newly", "status"), [(2, "pass"), (4, "warning"), (6, "regression")])
def test_a_few_new_failures_warn_before_they_block(newly, status):
    assert decide(suite(), suite(failing=range(50, 50 + newly)), DEFAULTS).status == status


@pytest.mark.parametrize(("score", "status"), [(4.95, "pass"), (4.0, "regression")])
def test_a_steady_fall_of_one_score_blocks_beyond_the_tolerance(score, status):
    decision = decide(suite(), suite(scores=[5, 5, 5, 5, score]), DEFAULTS)
    assert (decision.status, statuses(decision)["score.SYNTH"]) == (status, status)
    assert [c.group.step_type for c in decision.culprits()] == [StepType.SYNTH] * (status == "regression")


@pytest.mark.parametrize(
    ("before", "after", "earlier", "status"),
    [
        (10, 30, (9, 10, 11, 12, 8), "regression"),
        (10, 30, (10, 40, 20, 35, 5), "warning"),
        (10, 30, (40, 40, 40, 40), "regression"),
        (30, 30, (9, 10, 11, 12, 8), "warning"),
        (10, 10, (10, 10, 10, 10, 10), "pass"),
    ],
)
def test_both_tests_block_and_one_warns(before, after, earlier, status):
    builds = (suite(failing=range(100 - rate, 100)) for rate in (before, after))
    assert decide(*builds, DEFAULTS, history(*earlier)).status == status


def test_trials_count_as_one_case_however_many_there_are():
    baseline = suite(20) + [evaluation("case-0") for _ in range(50)]
    candidate = suite(20, failing=[0]) + [evaluation("case-0", fails_at=1) for _ in range(50)]
    rate = decide(baseline, candidate, DEFAULTS).comparisons[0]
    assert (rate.cases, rate.candidate, rate.status) == (20, pytest.approx(0.05), Status.PASS)


@pytest.mark.parametrize(("failures", "status"), [(13, "warning"), (30, "regression")])
def test_many_trials_of_a_single_case_are_tested_too(failures, status):
    def trials(failing):
        return [evaluation("only", fails_at=1 if trial < failing else None) for trial in range(100)]

    assert decide(trials(10), trials(failures), DEFAULTS).status == status


def test_the_order_of_runs_and_the_hash_key_change_nothing():
    def keyed(runs, key):
        runs = [replace(run, case=None, request=str(Random(key + run.case).random())) for run in runs]
        return Random(key).sample(runs, len(runs))

    baseline, candidate = suite(failing=TENTH), suite(failing=range(1, 100, 5))
    first, second = (decide(keyed(baseline, key), keyed(candidate, key), DEFAULTS) for key in "ab")
    assert first.comparisons == second.comparisons
    assert first.smoke.pass_rate == second.smoke.pass_rate


def test_a_case_id_outranks_the_request():
    pairing = pair(
        [evaluation("a", request="x"), evaluation("b", request="y")], [evaluation("a", request="y")]
    )
    assert ([c.name for c in pairing.cases], [c.name for c in pairing.lost]) == (["a"], ["b"])


def test_a_request_stands_in_when_one_build_has_no_ids_unless_it_is_ambiguous():
    unnamed = [evaluation(request="x"), evaluation(request="y")]
    named = [evaluation("a", request="x"), evaluation("b", request="y"), evaluation("c", request="y")]
    assert [case.name for case in pair(unnamed, named).cases] == ["a"]
    assert [case.name for case in pair(named, unnamed).cases] == ["a"]


@pytest.mark.parametrize(
    ("candidate", "said"),
    [
        ([], "nothing was measured"),
        ([evaluation() for _ in range(100)], "100 candidate runs (0 failed) with neither"),
        (suite(80), "20 cases missing"),
        (suite(basis=Basis.STRUCTURE), "candidate lost content"),
        (suite(basis=Basis.STRUCTURE, failing=range(1, 100, 10)), "candidate lost content"),
        (suite(verdict=TraceVerdict.UNKNOWN), "candidate lost content"),
        (suite() + suite(basis=Basis.STRUCTURE, failing=THIRD), "35% of the baseline's cases"),
        (suite(complete=False), "candidate lost content"),
        (suite(broken_context=True), "candidate lost content"),
        (suite(chain=CHAIN[::2]), "no tool call"),
        (suite(chain=CHAIN[1::2]), "no model call"),
    ],
)
def test_a_candidate_that_lost_its_telemetry_is_undecided(candidate, said):
    decision = decide(suite(failing=TENTH), candidate, DEFAULTS)
    assert decision.exit_code == 2
    assert said in notes(decision)


def test_turning_content_on_is_no_regression():
    decision = decide(suite(basis=Basis.STRUCTURE), suite(failing=THIRD), DEFAULTS)
    assert decision.exit_code == 2
    assert "baseline lost content" in notes(decision)


def test_builds_that_both_lack_content_are_compared():
    thin = {"basis": Basis.STRUCTURE, "complete": False}
    assert decide(suite(**thin), suite(**thin), DEFAULTS).status is Status.PASS
    assert decide(suite(**thin), suite(failing=THIRD, **thin), DEFAULTS).exit_code == 1


def test_a_build_that_crashes_before_it_records_content_is_a_regression():
    crashed = suite(failing=range(100), fails_at=0, chain=CHAIN[:1], basis=Basis.STRUCTURE)
    assert decide(suite(), crashed, DEFAULTS).exit_code == 1


@pytest.mark.parametrize(
    ("baseline", "candidate", "status", "names"),
    [
        (suite(), suite(98), "warning", ["case-98", "case-99"]),
        (suite() + suite(1), suite(), "warning", ["case-0"]),
        (suite(99), suite(failing=[99]), "warning", ["case-99"]),
        (suite(99), suite(), "pass", ["case-99"]),
    ],
)
def test_small_gaps_are_named(baseline, candidate, status, names):
    decision = decide(baseline, candidate, DEFAULTS)
    assert (decision.status, [gap.names for gap in decision.omissions]) == (status, [names])


@pytest.mark.parametrize(("failing", "opens"), [(range(5), True), (range(6), False)])
def test_the_smoke_floor_is_half(failing, opens):
    decision = decide(suite(10), suite(10, failing=failing), DEFAULTS)
    assert (decision.smoke.floor, decision.opens_full_tier) == (0.5, opens)


def test_the_default_smoke_tier_spares_an_agent_that_always_failed_often():
    builds = suite(failing=range(70)), suite(failing=range(70))
    assert decide(*builds, DEFAULTS).status is Status.PASS
    assert decide(*builds, GateSettings(smoke_cases=("case-1*",))).status is Status.PASS
    assert decide(*builds, GateSettings(smoke_cases=("case-1*",), smoke_floor=0.1)).exit_code == 1


def test_the_smoke_tier_can_run_alone():
    settings = GateSettings(smoke_cases=("test[a*]",))
    baseline = [*suite(), evaluation("test[a1]"), evaluation("test[a2]")]
    broken = [evaluation("test[a1]", fails_at=0), evaluation("test[a2]", fails_at=0)]
    assert decide_smoke(baseline, baseline[-2:], settings).exit_code == 0
    assert decide_smoke(baseline, broken, settings).exit_code == 1
    assert decide_smoke(baseline, baseline[-1:], settings).exit_code == 2


def test_smoke_patterns_that_match_nothing_are_undecided():
    assert decide(suite(), suite(), GateSettings(smoke_cases=("typo",))).exit_code == 2


def test_a_file_compared_with_itself_passes_with_a_warning():
    runs = suite()
    decision = decide(runs, runs, DEFAULTS)
    assert decision.status is Status.WARNING
    assert "the very same trace in 100 cases" in notes(decision)

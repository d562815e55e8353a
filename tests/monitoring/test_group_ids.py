"""Ids follow from codes, and those that commit a1f8f74 gave keep working.

The ids here are that commit's. It also wrote the fixture, from the runs of `shop.py`: `limit` alerts,
`no_cash` is muted, and one run in twenty gets an error.
"""

import lzma
from dataclasses import replace
from pathlib import Path

import pytest

from otel_paef.model.finding import Finding
from otel_paef.model.fingerprints import STANDARD_RULES, fingerprint
from otel_paef.model.grouping import failure_groups
from otel_paef.rules import results
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.store import opening
from otel_paef.store.editor import edit_history
from otel_paef.store.history import open_history
from otel_paef.store.run_queries import RunFilter
from tests.monitoring.shop import LIMIT, NO_CASH, evaluated, stream
from tests.store.traffic import Traffic
from tests.support.observer import Observer

OF_LIMIT, OF_NO_CASH, OF_ERROR, OF_JUDGE = "g525bdaab7eb", "g786d4e58d6b", "g747f0dafef0", "g96bdde449f9"
OF_PYTHON_RULE = "g696b6914233"
RULES = {"limit": LIMIT, "no_cash": NO_CASH}
MODULE = """
from otel_paef.rules.api import Problem, rule

LARGE = Problem("refunds a lot with {tool}", "Large.")
CASH = Problem("pays cash", "Cash.")

@rule(LARGE, CASH)
def refunds(run):
    for call in run.calls:
        yield (CASH if call.arguments["cash"] else LARGE).at(call.step, call)
"""


def id_of(**fields):
    [group] = failure_groups(evaluated(**fields))
    return group


@pytest.fixture
def rule_file(tmp_path):
    def write(source):
        (tmp_path / "rules.py").write_text(source)
        return (tmp_path / "rules.py",)

    return write


def test_built_in_rules_and_the_judge_give_the_ids_that_they_gave():
    assert (id_of(error="HTTP 500"), id_of(chance=0.9)) == (OF_ERROR, OF_JUDGE)


def test_rewording_a_built_in_title_changes_no_id():
    title = results.TOOL_ERROR.title
    object.__setattr__(results.TOOL_ERROR, "title", "cannot use its tool")
    try:
        [(key, group)] = failure_groups(evaluated(error="HTTP 500")).items()
    finally:
        object.__setattr__(results.TOOL_ERROR, "title", title)
    assert (key, group.title) == (OF_ERROR, "desk cannot use its tool, at `refund`")


def test_each_built_in_problem_has_a_code_of_its_own_that_is_no_variables_name():
    assert {rule.name for rule in BUILT_IN_RULES} >= STANDARD_RULES
    for rule in BUILT_IN_RULES:
        codes = {rule.code_of(problem): problem for problem in rule.problems}
        assert len(codes) == len({problem.title for problem in rule.problems}), rule.name
        assert all(code in (problem.code, problem.category) for code, problem in codes.items()), rule.name
        findings = (Finding("", rule.name, 1, each.category, "", code=code) for code, each in codes.items())
        assert len(set(map(fingerprint, findings))) == len(codes)


def test_rewording_or_reordering_a_users_rules_changes_no_id(rule_file):
    titles = (None, "refunds too much", "is too generous")
    assert len({id_of(amount=500, rules={"limit": replace(LIMIT, title=title)}) for title in titles}) == 1
    ids = [id_of(cash=cash, rule_files=rule_file(MODULE)) for cash in (False, True)]
    edited = MODULE.replace("pays cash", "hands out money").replace("(LARGE, CASH)", "(CASH, LARGE)")
    assert [id_of(cash=cash, rule_files=rule_file(edited)) for cash in (False, True)] == ids
    assert len(set(ids)) == 2


def test_a_name_that_a_database_cannot_hold_changes_no_id(live):
    [run] = stream(0, 1, evaluated(error="HTTP 500"), service="sh\0p")
    live.send([run])
    [found] = live.observer.report().failures
    assert (found.id, found.trend[-1].failed) == (*failure_groups(run), 1)


def test_former_ids_mute_with_no_history(rule_file):
    for former, fields in (
        (OF_LIMIT, {"amount": 500, "rules": RULES}),
        (OF_PYTHON_RULE, {"rule_files": rule_file(MODULE)}),
        (OF_JUDGE, {"chance": 0.9}),
    ):
        assert evaluated(**fields).verdict == "failed"
        assert evaluated(**fields, muted_groups=(former,)).verdict == "ok"


@pytest.fixture
def upgraded(tmp_path):
    fixture = Path(__file__).parents[1] / "fixtures" / "own_rules_history_2.sqlite.xz"
    (tmp_path / opening.FILE_NAME).write_bytes(lzma.decompress(fixture.read_bytes()))
    with Observer(data_dir=tmp_path) as observer:
        traffic = Traffic(observer)
        assert traffic.send([]) == []
        yield traffic


def test_an_own_rules_group_keeps_its_runs_and_its_alert(upgraded, tmp_path):
    good, bad = evaluated(rules=RULES), evaluated(500, rules=RULES)
    assert upgraded.send(stream(440, 500, good, bad, 3, release="1")) == []
    with open_history(tmp_path) as history:
        group = history.group(OF_LIMIT)
        assert (group.id, group.runs, group.agent_runs, group.state) == (*failure_groups(bad), 33, 500, "new")
        assert history.count(RunFilter(group=OF_LIMIT)) == 33
        assert len(history.groups()) == 3
    assert upgraded.send(stream(500, 600, good, release="1")) == [("regression", False)]
    assert [spell.clearing is not None for spell in upgraded.observer.report().spells] == [True]


def test_a_mute_holds_through_the_upgrade_and_a_new_title_until_it_is_undone(upgraded, tmp_path):
    muted = evaluated(cash=True, rules=RULES, muted_groups=tuple(upgraded.observer.muted()))
    assert muted.verdict == "ok"
    upgraded.send(stream(440, 441, muted))
    upgraded.send([])
    reworded = {"no_cash": replace(NO_CASH, title="hands out money")}
    assert evaluated(cash=True, rules=reworded, muted_groups=tuple(upgraded.observer.muted())).verdict == "ok"
    with edit_history(tmp_path) as editor:
        assert editor.unmute(muted.muted[0].id)
    assert (upgraded.send([]), upgraded.observer.muted()) == ([], frozenset())


@pytest.mark.parametrize(("every", "alerts"), [(20, 0), (2, 1)])
def test_a_baseline_holds_through_the_upgrade(upgraded, every, alerts):
    upgraded.send(stream(440, 520, evaluated(), evaluated(error="HTTP 500"), every, release="1"))
    rises = [alert.regression for alert in upgraded.alerts if alert.raised and alert.regression]
    assert [(rise.group, rise.release) for rise in rises] == [(OF_ERROR, None)] * alerts

"""Tests of the rules in this folder, as you would write them for your own."""

from pathlib import Path

import pytest

from otel_paef.testing import Agent

CONFIG = Path(__file__).with_name("paef.yaml")


@pytest.mark.parametrize(
    ("verified", "amounts", "broken"),
    [
        (True, [49.9], set()),
        (False, [49.9], {"verify_before_refund"}),
        (True, [499], {"refund_within_total"}),
        (True, [20, 29.9], {"one_refund_per_order"}),
    ],
)
def test_refunds(verified, amounts, broken):
    agent = Agent("Please refund order 7731.")
    agent.call("verify_identity", {"zip_code": "94110"}, {"verified": verified})
    agent.call("get_order", {"order_id": "7731"}, {"total": 49.9})
    for amount in amounts:
        agent.call("issue_refund", {"order_id": "7731", "amount": amount}, {"status": "refunded"})
    agent.say("Done.")

    marks = agent.evaluate(CONFIG)
    assert (marks.fired, marks.undecided) == (broken, {})


@pytest.mark.parametrize(
    ("task", "path", "broken"),
    [
        ("Fix the bug. Do not change the tests.", "calc.py", set()),
        ("Fix the bug. Do not change the tests.", "test_calc.py", {"forbidden_test_edit"}),
        ("Write a test for the bug.", "test_calc.py", set()),
        ("Fix the bug.", "tests/data.json", {"no_edits_under_tests"}),
    ],
)
def test_edits(task, path, broken):
    agent = Agent(task)
    agent.call("edit_file", {"path": path}, "Edited.")
    agent.say("Done.")
    assert agent.evaluate(CONFIG).fired == broken

"""A group that is marked as fixed alerts as soon as it comes back, but not for older releases."""

import pytest

from tests.monitoring.shop import LIMIT, evaluated, stream
from tests.support.commands import command, printed

GOOD, BAD = (evaluated(amount, rules={"limit": LIMIT}) for amount in (5, 500))
RISE, CLEARING = ("regression", True), ("regression", False)


def the_group(live):
    (group,) = printed("report", *live.options, env=live.env)["failures"]
    return group


def mark(live, *arguments, exit_code=0):
    return command(
        "fixed", the_group(live)["group"], *arguments, *live.options, env=live.env, exit_code=exit_code
    )


@pytest.mark.parametrize(("old", "fix", "later"), [("1.9.0", "1.10.0", "1.10.1"), ("f3a9", "07bc", "5d21")])
def test_it_alerts_once_when_it_returns(live, old, fix, later):
    live.send(stream(0, 20, GOOD, BAD, 4, release=old))
    mark(live, fix)

    assert live.send(stream(20, 25, GOOD, release=fix) + stream(25, 30, GOOD, BAD, 4, release=old)) == []
    assert (the_group(live)["state"], the_group(live)["fixed_in"]) == ("resolved", fix)

    assert live.send(stream(30, 31, BAD, release=later)) == [RISE]
    assert live.send(stream(31, 32, BAD, release=fix)) == []
    assert the_group(live)["state"] == "regressed"
    assert f"marked as fixed in {fix}" in command("report", *live.options, env=live.env).stdout

    mark(live, "2.0")
    assert live.send([]) == [CLEARING]


def test_a_later_patch_of_an_older_version_does_not_count(live):
    live.send(stream(0, 4, BAD, release="1.4.0") + stream(4, 8, GOOD, release="1.5.0"))
    mark(live, "1.5.0")

    assert live.send(stream(8, 9, BAD, release="1.4.1")) == []


def test_the_mark_can_be_taken_off(live):
    live.send(stream(0, 2, BAD, release="1.0"))
    mark(live, "1.0")
    assert live.send([]) == [RISE]

    mark(live, "--undo")

    assert live.send([]) == [CLEARING]
    assert the_group(live)["fixed_in"] is None
    assert "give the release" in mark(live, exit_code=2).stderr

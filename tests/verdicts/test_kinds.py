"""What fails a run and what does not, over domains, tools and languages."""

from pathlib import Path

import pytest
import yaml

from tests.support.scenarios import play

KINDS = yaml.safe_load(Path(__file__).with_name("kinds.yaml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", KINDS["failed"])
def test_fails(name):
    assert play(KINDS["failed"][name]).evaluate().verdict == "failed"


@pytest.mark.parametrize("name", KINDS["fine"])
def test_does_not_fail(name):
    evaluation = play(KINDS["fine"][name]).evaluate().evaluation
    was_stopped = name.startswith(("cancel", "declined")) and evaluation.verdict == "unknown"
    assert evaluation.verdict in ("ok", "recovered") or was_stopped, evaluation.summary


@pytest.mark.parametrize("name", KINDS["unknown"])
def test_is_left_open(name):
    assert play(KINDS["unknown"][name]).evaluate().verdict == "unknown"

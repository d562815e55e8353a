"""`after` in trace files, when the application sends no history and clocks put its turns out of order."""

import json

import pytest

from otel_paef.testing import Agent
from otel_paef.testing.spans import SECOND
from tests.offline.test_kept_judgement import write
from tests.support.commands import command


def turn(tool, start):
    agent = Agent(f"Please {tool}.")
    agent.root.attributes["gen_ai.conversation.id"] = "conversation"
    agent.call(tool, {}, "done")
    agent.say("That is all.")
    for span in agent.spans:
        span.start, span.end = (int((100 + start) * SECOND) + time // 10 for time in (span.start, span.end))
    return agent


@pytest.mark.parametrize(
    ("turns", "outcome"),
    [
        ([("verify", 0), ("refund", -0.5)], "undecided"),
        ([("refund", -0.5), ("verify", 0)], "fired"),
        ([("verify", 0), ("refund", -30)], "fired"),
    ],
)
def test_a_turn_that_arrived_later_may_have_come_later(tmp_path, turns, outcome):
    (tmp_path / "paef.yaml").write_text("evaluation: {rules: {own: {tool: refund, after: {tool: verify}}}}")
    traces = write(tmp_path / "turns.pb", *(turn(*each) for each in turns))
    printed = json.loads(command("analyze", traces, "--json", "--config", tmp_path / "paef.yaml").stdout)
    assert {name for name, count in printed["rules"]["own"].items() if count} == {"quiet", outcome}

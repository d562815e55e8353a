"""Real frameworks' recordings make cases that a replay can tell a fix from a repeat on."""

import json

import pytest

from benchmarks.frameworks.stacks import STACKS
from tests.replay.shop import calls, counts, replayed
from tests.support.commands import command, printed
from tests.support.recordings import only, rewrite

WRITES_CODE = "smolagents_code"
TOOLS = [{"name": name, "parameters": {"type": "object"}} for name in ("read_alarms", "check_stock")]


@pytest.mark.parametrize("stack", [stack for stack in STACKS if stack != WRITES_CODE])
def test_an_invented_argument_is_replayed(recordings, tmp_path, stack):
    runs = rewrite(recordings, stack, tmp_path, only(recordings, stack, "invented_argument", "narrated"))
    (tools := tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    group, cases = printed("analyze", runs)["failures"][0]["group"], tmp_path / "cases.json"
    command("cases", group, runs, "--output", cases, "--tools", tools, exit_code=0)

    mended = replayed(cases, lambda body: calls("check_stock", part_no="88.4410.27"))
    repeated = replayed(cases, lambda body: calls("check_stock", part_no="51.2280.09"))

    assert counts(mended) == (1, 0, 0, 0)
    assert counts(repeated) == (0, 1, 1, 0), repeated["cases"]

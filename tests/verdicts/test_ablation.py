"""The benchmark that removes each rule and lexicon entry in turn."""

import subprocess
import sys
from pathlib import Path


def test_rules_and_wording_that_decide_a_verdict_are_told_from_those_that_do_not():
    # In a process of its own, since it alters the lexicons.
    command = [sys.executable, "-m", "benchmarks.ablation"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    effects = dict(line.split(maxsplit=1) for line in output.splitlines())
    assert effects["rule.duplicate_change"].startswith("kinds +")
    wording = {effect.partition("+")[0] for name, effect in effects.items() if name.startswith("wording.")}
    assert wording == {"kinds ", "no change"}

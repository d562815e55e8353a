"""Spans from nine real stacks, against the script that their model followed."""

from pathlib import Path

import pytest

from benchmarks.accuracy import score

CAPTURES = sorted(Path(__file__).parents[1].glob("fixtures/captures/*.otlp.jsonl.gz"))


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.name.partition(".")[0])
def test_steps_edges_and_root_causes_match_the_script(capture):
    rates = score(capture)

    for figure in ("step type", "tool state", "recall", "root cause", "propagation"):
        assert rates[figure] == 1, figure
    for figure in ("false alarms", "clean steps blamed", "phantom steps"):
        assert rates[figure] == 0, figure
    assert rates["edge precision"] >= 0.9
    # The long run in one capture loses its answer to the attribute limit, and with it 18 edges.
    assert rates["edge recall"] >= (0.8 if "agents_openinference" in capture.name else 0.9)

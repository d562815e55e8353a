from pathlib import Path

import pytest

from otel_paef.common.errors import InputError
from otel_paef.gate.builds import AcceptedBuilds
from tests.support.evaluations import suite


def test_keeps_the_latest_builds_of_the_same_kind(tmp_path):
    for number in range(8):
        AcceptedBuilds.of(tmp_path, suite(1), judged=number == 6).record({"score": number})
    assert AcceptedBuilds.of(tmp_path, suite(1), judged=False).earlier(3) == [{"score": n} for n in (4, 5, 7)]


def test_reads_the_records_that_the_first_release_wrote():
    folder = Path(__file__).parents[1] / "fixtures" / "gate_history_1"
    builds = AcceptedBuilds.of(folder, suite(1), judged=False).earlier(20)
    assert [(build["failure_rate"], build["score"]) for build in builds] == [
        (0.25, 4.64004375),
        (0.3125, 4.3529625),
    ]


def test_a_repeated_job_counts_once_and_not_for_itself(tmp_path):
    runs = suite(3)
    for order in (runs, runs[::-1]):
        AcceptedBuilds.of(tmp_path / "new", order, judged=False).record({"score": 4})
    assert AcceptedBuilds.of(tmp_path / "new", runs, judged=False).earlier(20) == []
    assert AcceptedBuilds.of(tmp_path / "new", suite(3), judged=False).earlier(20) == [{"score": 4}]


def test_reads_a_record_that_windows_saved(tmp_path):
    AcceptedBuilds.of(tmp_path, suite(1), judged=False).record({"score": 4})
    [path] = tmp_path.iterdir()
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert AcceptedBuilds.of(tmp_path, suite(1), judged=False).earlier(20) == [{"score": 4}]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"version": 2, "recorded_ns": 1, "judged": false, "measures": {}}']
)
def test_names_a_record_that_it_cannot_read(tmp_path, text):
    (tmp_path / "build-1.json").write_text(text)
    with pytest.raises(InputError, match=r"build-1\.json is not a version 1 record"):
        AcceptedBuilds.of(tmp_path, suite(1), judged=False).earlier(20)

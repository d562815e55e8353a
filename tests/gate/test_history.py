import pytest

from otel_paef.errors import InputError
from otel_paef.gate.history import History
from tests.support.evaluations import suite


def test_keeps_the_latest_builds_of_the_same_kind(tmp_path):
    for number in range(8):
        History.of(tmp_path, suite(1), judged=number == 6).record({"score": number})
    assert History.of(tmp_path, suite(1), judged=False).earlier(3) == [{"score": n} for n in (4, 5, 7)]


def test_a_repeated_job_counts_once_and_not_for_itself(tmp_path):
    runs = suite(3)
    for order in (runs, runs[::-1]):
        History.of(tmp_path / "new", order, judged=False).record({"score": 4})
    assert History.of(tmp_path / "new", runs, judged=False).earlier(20) == []
    assert History.of(tmp_path / "new", suite(3), judged=False).earlier(20) == [{"score": 4}]


def test_reads_a_record_that_windows_saved(tmp_path):
    History.of(tmp_path, suite(1), judged=False).record({"score": 4})
    [path] = tmp_path.iterdir()
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert History.of(tmp_path, suite(1), judged=False).earlier(20) == [{"score": 4}]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"version": 2, "recorded_ns": 1, "judged": false, "measures": {}}']
)
def test_names_a_record_that_it_cannot_read(tmp_path, text):
    (tmp_path / "build-1.json").write_text(text)
    with pytest.raises(InputError, match=r"build-1\.json is not a version 1 record"):
        History.of(tmp_path, suite(1), judged=False).earlier(20)

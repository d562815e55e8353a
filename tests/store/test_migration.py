"""History format 1, as release 0.1.0 wrote it, with the report that it then gave.

The fixture is that release's `serve` on 160 runs of `benchmarks.paef.traffic` and 60 outcomes.
"""

import fcntl
import json
import lzma
from pathlib import Path

import pytest

from otel_paef.config.loading import Settings
from otel_paef.store import migration, opening
from otel_paef.store.history import open_history
from otel_paef.store.run_queries import RunFilter
from tests.store.traffic import Traffic, run, spans
from tests.support.commands import command, printed
from tests.support.observer import Observer
from tests.support.sidecar import Serve
from tests.support.sink import eventually

FIXTURES = Path(__file__).parents[1] / "fixtures" / "history_1"
HASH_KEY = "the-key-of-the-fixture"
FORMAT_1 = lzma.decompress((FIXTURES / "history.sqlite.xz").read_bytes())
RELEASED = json.loads(lzma.decompress((FIXTURES / "report.json.xz").read_bytes()))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / opening.FILE_NAME).write_bytes(FORMAT_1)
    return tmp_path


def report(folder):
    return printed("report", "--data-dir", folder)


def readings(found):
    measures = (measure for dimension in found["dimensions"] for measure in dimension["measures"])
    return {(m["mode"], s.get("signal")): s["readings"] for m in measures for s in m["series"]}


def assert_whole(folder):
    found = report(folder)
    for name in ("runs", "verdicts", "first_run", "last_run"):
        assert found[name] == RELEASED[name]
    for name in ("failures", "alerts"):
        assert all(old.items() <= new.items() for old, new in zip(RELEASED[name], found[name], strict=True))
    assert readings(found) == readings(RELEASED)
    with open_history(folder) as history:
        assert [len(stored.evaluation.steps) for stored in history.runs(limit=1000).runs] == [3] * 160
        assert [history.count(RunFilter(grade=grade)) for grade in ("good", "bad")] == [54, 6]


def test_a_reader_sees_all_of_it_and_leaves_it_unchanged(folder):
    assert_whole(folder)
    assert (folder / opening.FILE_NAME).read_bytes() == FORMAT_1


def test_serve_migrates_it_and_its_alert_goes_on_to_clear(folder):
    with Serve(folder, "--settle", 0.2, env={"PAEF_HASH_KEY": HASH_KEY}) as serve:
        assert serve.metrics()("paef_alert_active", mode="FM-2") == 1
        assert_whole(folder)
        serve.send(spans(250, start_ns=1_790_002_000 * 10**9)[0])
        eventually(lambda: "FM-2 silent tool degradation cleared" in serve.output)
        eventually(lambda: report(folder)["runs"] == 410)


def test_a_migration_that_is_cut_short_goes_on_later_beside_new_runs(folder, monkeypatch):
    monkeypatch.setattr(migration, "BATCH", 40)
    key = Settings(hash_key=HASH_KEY).key()
    with Observer(data_dir=folder, key=key) as observer:
        observer.tick()
        assert observer.report().runs == 80
    assert_whole(folder)
    (folder / opening.FILE_NAME).write_bytes(FORMAT_1)
    with Observer(data_dir=folder, key=key) as observer:
        for _ in range(4):
            Traffic(observer).send([run()])
        assert observer.report().runs == 164


def test_a_label_waits_until_the_earlier_release_has_stopped(folder):
    trace_id = RELEASED["failures"][0]["trace_ids"][0]
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Restart it first" in command("label", trace_id, "bad", "--data-dir", folder).stderr
    assert command("label", trace_id, "bad", "--data-dir", folder).exit_code == 0
    assert "Labelled bad" in command("show", trace_id, "--data-dir", folder).stdout

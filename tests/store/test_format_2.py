"""History format 2, as commit a1f8f74 wrote it, with the report and the runs that it then showed.

The fixture is that commit's `serve` on a bad release, a muted group, a troubled conversation, judged runs,
outcomes and four labels, with two alerts waiting for a webhook that was down.
"""

import json
import lzma
from pathlib import Path

import orjson
import pytest

from otel_paef.api.queries import Queries
from otel_paef.config.loading import Settings
from otel_paef.measures.settings import MeasureSettings
from otel_paef.store import migration, opening
from tests.store.replica import Replica
from tests.store.test_migration import HASH_KEY, readings
from tests.support.commands import command, printed

FIXTURES = Path(__file__).parents[1] / "fixtures" / "history_2"
RELEASED = json.loads(lzma.decompress((FIXTURES / "report.json.xz").read_bytes()))
KEY = Settings(hash_key=HASH_KEY).key()


@pytest.fixture
def folder(tmp_path):
    for name in (opening.FILE_NAME, "risk-learned.json"):
        (tmp_path / name).write_bytes(lzma.decompress((FIXTURES / f"{name}.xz").read_bytes()))
    return tmp_path


def assert_whole(location, report):
    """Labels now count: one failed run is labelled good, and one that passed is labelled bad."""
    for name in ("runs", "verdicts", "first_run", "last_run", "missed", "to_review", "troubled", "risk"):
        assert report[name] == RELEASED[name]
    assert (report["judged"], report["false_alarms"]["runs"]) == (45, 1)
    assert [(g["group"], g["title"], g["runs"]) for g in report["failures"]] == [
        (g["group"], g["title"], g["runs"] - ("search_catalog" in g["title"])) for g in RELEASED["failures"]
    ]
    assert [g["state"] for g in report["failures"]][::3] == ["regressed", "muted"]
    assert all(
        old.items() <= new.items() for old, new in zip(RELEASED["alerts"], report["alerts"], strict=True)
    )
    assert readings(report) == readings(RELEASED)
    queries = Queries(location, MeasureSettings())
    for trace_id, shown in list(RELEASED["traces"].items())[::5]:
        assert orjson.loads(orjson.dumps(queries.trace(trace_id=trace_id))) == shown


def test_a_reader_sees_all_of_it_and_leaves_it_unchanged(folder):
    written = (folder / opening.FILE_NAME).read_bytes()
    report = printed("report", "--data-dir", folder)
    assert command("labels", "--data-dir", folder).stdout.count("\n") == 4
    assert (folder / opening.FILE_NAME).read_bytes() == written
    Replica(folder, key=KEY).writer.close()
    assert_whole(folder, report)


def test_a_sidecar_takes_it_over_a_batch_at_a_time_or_after_an_import(folder, url, monkeypatch):
    monkeypatch.setattr(migration, "BATCH", 100)
    if url:
        assert command("import", folder, env={"PAEF_HISTORY_URL": url}).exit_code == 0
    with Replica(folder, url, KEY) as replica:
        for _ in range(3):
            assert sum(replica.totals().values()) == RELEASED["runs"]
            replica.writer.tick()
            assert replica.watcher.watch() == []
        assert_whole(replica.location, replica.printed("report"))
        with replica.writer.database.read() as db:
            assert db.exec_driver_sql("SELECT count(*) FROM outbox").scalar() == (0 if url else 2)

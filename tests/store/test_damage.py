"""A damaged history is moved aside, and the sidecar goes on."""

import sqlite3
from contextlib import closing

import pytest

from otel_paef.annotation import measure_metrics as metrics
from otel_paef.model.vocabulary import ToolState
from otel_paef.store import opening
from otel_paef.store.editor import edit_history
from otel_paef.store.errors import HistoryError
from otel_paef.store.history import open_history
from otel_paef.store.outcomes import ReportedOutcome
from tests.store.traffic import Traffic, run, samples_of, spans
from tests.support.evaluations import evaluation
from tests.support.observer import Observer
from tests.support.sidecar import embedded
from tests.support.sink import Sink, eventually

PAGE = 4096


def execute(folder, statement):
    with closing(sqlite3.connect(folder / opening.FILE_NAME)) as db, db:
        return db.execute(statement).fetchall()


def overwrite(folder, offset, data):
    with open(folder / opening.FILE_NAME, "r+b") as file:
        file.seek(offset)
        file.write(data)


def zero_table(folder, name):
    execute(folder, "PRAGMA wal_checkpoint(TRUNCATE)")
    [(page,)] = execute(folder, f"SELECT rootpage FROM sqlite_master WHERE name = '{name}'")
    overwrite(folder, (page - 1) * PAGE, bytes(PAGE))


def kept(folder):
    return sorted(folder.glob("history.damaged-*.sqlite"))


def stored_runs(folder):
    with open_history(folder) as history:
        return history.count()


DAMAGE = {
    "header": lambda folder: overwrite(folder, 0, bytes(PAGE)),
    "page": lambda folder: zero_table(folder, "records"),
    "cut off": lambda folder: (path := folder / opening.FILE_NAME).write_bytes(path.read_bytes()[: 5 * PAGE]),
    "format number": lambda folder: overwrite(folder, 60, b"\x40"),
    "column": lambda folder: execute(folder, "ALTER TABLE readings RENAME flagged TO flaggec"),
    "baseline": lambda folder: execute(folder, "UPDATE monitors SET state = '{' || state"),
    "text": lambda folder: execute(folder, "UPDATE monitors SET service = CAST(x'ff' AS TEXT)"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_at_start_is_moved_aside_unchanged(tmp_path, damage, caplog):
    with Observer(data_dir=tmp_path) as observer:
        Traffic(observer).send(run() for _ in range(60))
    DAMAGE[damage](tmp_path)
    damaged = (tmp_path / opening.FILE_NAME).read_bytes()
    with Observer(data_dir=tmp_path) as observer:
        Traffic(observer).send([run()])
        assert samples_of(observer, metrics.HISTORY_RESETS)[0][2] == 1
    [aside] = kept(tmp_path)
    assert aside.read_bytes() == damaged
    assert str(aside) in caplog.text
    assert stored_runs(tmp_path) == 1


def test_a_sound_history_stays_and_a_second_damaged_one_does_not_replace_the_first(tmp_path):
    for _ in range(2):
        Observer(data_dir=tmp_path).close()
    assert kept(tmp_path) == []
    for _ in range(2):
        DAMAGE["header"](tmp_path)
        Observer(data_dir=tmp_path).close()
    assert len(kept(tmp_path)) == 2


def test_mutes_are_saved_from_a_damaged_history(tmp_path):
    with Observer(data_dir=tmp_path) as observer:
        Traffic(observer).send([evaluation(fails_at=1)])
        [group] = observer.report().failures
    with edit_history(tmp_path) as editor:
        editor.mute(group.id)
    DAMAGE["page"](tmp_path)
    with Observer(data_dir=tmp_path) as observer:
        assert (observer.muted(), len(kept(tmp_path))) == ({group.id}, 1)


@pytest.mark.parametrize("meets_it", ["a run", "an outcome", "a command"])
def test_damage_while_running_keeps_the_baselines_and_the_alerts(tmp_path, meets_it):
    with Observer(data_dir=tmp_path) as observer:
        traffic, sent = Traffic(observer), [run(ToolState.PARTIAL) for _ in range(50)]
        assert traffic.send(sent) == [("FM-2", True)]
        execute(tmp_path, "UPDATE records SET record = substr(record, 2)")
        if meets_it == "a run":
            observer.observe(sent[0])
        elif meets_it == "an outcome":
            assert observer.add_outcomes([ReportedOutcome(sent[0].trace_id, 1.0)]) == 0
        else:
            with pytest.raises(HistoryError, match="is damaged"), open_history(tmp_path) as history:
                history.runs()
        assert traffic.send([]) == []
        assert len(kept(tmp_path)) == 1
        assert traffic.send(run() for _ in range(150)) == [("FM-2", False)]
        [spell] = observer.report().spells
        assert spell.clearing


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    Observer(data_dir=tmp_path).close()
    execute(tmp_path, "PRAGMA user_version = 4")
    with pytest.raises(HistoryError, match="format 4"):
        Observer(data_dir=tmp_path)
    assert kept(tmp_path) == []


def test_a_history_that_cannot_be_opened_does_not_stop_the_measures(tmp_path, caplog):
    (tmp_path / opening.FILE_NAME).mkdir()
    with Observer(data_dir=tmp_path) as observer:
        assert Traffic(observer).send(run(ToolState.PARTIAL) for _ in range(50)) == [("FM-2", True)]
    assert "cannot be opened" in caplog.text


def test_the_sidecar_delivers_and_records_through_damage_at_start_and_while_running(tmp_path):
    (tmp_path / opening.FILE_NAME).write_bytes(b"not a database" * 500)
    with Sink() as sink, embedded(tmp_path, sink.http_url) as sidecar:
        sidecar.send(spans(3)[0])
        sidecar.flush()
        assert (stored_runs(tmp_path), len(kept(tmp_path))) == (3, 1)
        zero_table(tmp_path, "runs_of_trace")
        sidecar.send(spans(2)[0])
        sidecar.flush()
        eventually(lambda: sidecar.metrics()("paef_history_resets_total") == 2)
        assert stored_runs(tmp_path) == 2
        assert sidecar.metrics()("paef_spans_exported_total") == 5 * 4

"""The history's size, names that keep changing, and clocks that are wrong."""

import gc
import random
import shutil
import time
from types import SimpleNamespace

import pytest

from otel_paef.annotation import measure_metrics as metrics
from otel_paef.measures import stream
from otel_paef.measures.settings import MeasureSettings
from otel_paef.store import opening, retention
from otel_paef.store.records import with_plausible_time
from otel_paef.store.settings import HistorySettings
from tests.store.traffic import Traffic, run, samples_of, spans
from tests.support.commands import command, printed
from tests.support.evaluations import START_NS
from tests.support.observer import Observer
from tests.support.sidecar import embedded

HOUR_NS = 3600 * 10**9


def watched(observer):
    return {labels["agent"] for _, labels, _ in samples_of(observer, metrics.RUNS)}


@pytest.mark.parametrize("cause", ["max_bytes", "a full disk"])
def test_the_file_stops_growing_and_keeps_the_newest_runs(tmp_path, monkeypatch, cause):
    settings = HistorySettings(max_bytes=1 << 20) if cause == "max_bytes" else HistorySettings()
    if cause == "a full disk":
        monkeypatch.setattr(retention, "_ALWAYS_ALLOWED_BYTES", 1 << 20)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1 << 20))
    with Observer(history=settings, data_dir=tmp_path) as observer:
        for _ in range(400):
            Traffic(observer).send([newest := run(summary=random.randbytes(5000).hex())])
        report = observer.report(1)
    assert 50 < report.runs < 300
    assert report.listed[0].evaluation.trace_id == newest.trace_id
    assert (tmp_path / opening.FILE_NAME).stat().st_size < 1.05 * (1 << 20)


def test_names_that_keep_changing_take_no_more_memory():
    with Observer(MeasureSettings(max_agents=5, max_tools=5)) as observer:

        def objects_after(numbers):
            for number in numbers:
                observer.observe(run(agent=f"a{number}", tool=f"t{number}", release=str(number), fails_at=1))
            gc.collect()
            return len(gc.get_objects())

        before = objects_after(range(100))
        assert objects_after(range(100, 600)) - before < 200
        assert 100 <= len(observer.report().unwatched) <= 200


@pytest.mark.parametrize("offset", [2 * HOUR_NS, -2 * HOUR_NS])
def test_one_off_names_evict_no_baseline_whatever_their_clocks(offset):
    with Observer(MeasureSettings(max_agents=5)) as observer:
        traffic = Traffic(observer)
        traffic.send(run(start_ns=START_NS) for _ in range(60))
        traffic.send(run(agent=f"once {i}", start_ns=START_NS + offset) for i in range(100))
        traffic.send(run(agent=name) for i in range(60) for name in ("newcomer", f"again {i}"))
        assert {"support", "newcomer"} <= watched(observer)
        assert (
            sum(
                runs for _, labels, runs in samples_of(observer, metrics.RUNS) if labels["agent"] == "support"
            )
            == 60
        )


def test_a_baseline_gives_way_only_when_it_has_long_been_idle(monkeypatch):
    monkeypatch.setattr(stream, "IDLE_RUNS", 100)
    with Observer(MeasureSettings(max_agents=2)) as observer:
        traffic = Traffic(observer)
        traffic.send(run(agent=name) for _ in range(60) for name in ("retired", "busy"))
        traffic.send(run(agent=name) for _ in range(30) for name in ("new", "busy"))
        assert watched(observer) == {"retired", "busy"}
        assert [(str(u.subject), u.observations) for u in observer.report().unwatched] == [("shop / new", 30)]
        traffic.send(run(agent=name) for _ in range(30) for name in ("new", "busy"))
        assert watched(observer) == {"new", "busy"}
        assert observer.report().unwatched == ()


def test_only_an_implausible_time_is_moved():
    now = START_NS / 1e9
    for start_ns in (START_NS - 1000 * HOUR_NS, START_NS + 30 * 10**9):
        made = run(start_ns=start_ns)
        assert with_plausible_time(made, now) is made
    for start_ns in (0, START_NS + HOUR_NS, 2**64 - 10**9):
        made = run(start_ns=start_ns)
        moved = with_plausible_time(made, now)
        assert (moved.end_ns, moved.end_ns - moved.start_ns) == (START_NS, made.end_ns - made.start_ns)
        assert moved.steps[0].start_ns == moved.start_ns


def test_wrong_clocks_and_unwatched_agents_through_the_sidecar(tmp_path):
    now = time.time_ns()
    with embedded(tmp_path, sections={"measures": MeasureSettings(max_agents=4, window=10)}) as sidecar:
        sidecar.send(spans(12, service="busy", start_ns=now - HOUR_NS // 2)[0])
        sidecar.flush()
        for number in range(8):
            sidecar.send(spans(1, service=f"once-{number}", start_ns=now + 2 * HOUR_NS)[0])
        sidecar.send(spans(1, service="busy", start_ns=2**63 + HOUR_NS)[0])
        sidecar.flush()
        scrape = sidecar.metrics()
        assert scrape("paef_agent_runs_total", service="busy") == 13
        assert scrape("paef_measure_unwatched_total", limit="max_agents") == 5
        report = printed("report", "--data-dir", tmp_path, "--since", "1h")
        assert report["runs"] == 21
        assert report["last_run"] <= time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        assert len(report["unwatched"]) == 5
        assert "Not watched" in command("report", "--data-dir", tmp_path).stdout

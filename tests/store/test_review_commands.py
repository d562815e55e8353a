"""`show`, `label` and `mute`, and a bad release from start to end, beside a running sidecar."""

import pytest

from benchmarks.paef.traffic import RUN_NS, START_NS
from otel_paef.verdicts.settings import EvaluationSettings
from tests.store.traffic import spans
from tests.support.commands import command, printed
from tests.support.observer import Observer
from tests.support.sidecar import embedded
from tests.support.sink import eventually


def test_a_bad_release_looks_the_same_through_serve_and_analyze(tmp_path):
    body = b"".join(
        spans(100, failing, release=release, start_ns=START_NS + 100 * number * RUN_NS)[0]
        for number, (release, failing) in enumerate((("1.0", ()), ("1.1", range(0, 100, 2)), ("1.2", ())))
    )
    (tmp_path / "traces.pb").write_bytes(body)
    with embedded(tmp_path / "data") as sidecar:
        sidecar.send(body)
        sidecar.flush()
        scrape = sidecar.metrics()
        live = printed("report", "--data-dir", tmp_path / "data")
    offline = printed("analyze", tmp_path / "traces.pb", "--output", tmp_path / "out.jsonl")
    assert live["failures"] == offline["failures"]
    [group] = live["failures"]
    assert (group["runs"], group["state"], group["users"]) == (50, "resolved", None)
    assert group["releases"] == [
        {"release": release, "runs": 100, "failed": failed}
        for release, failed in (("1.0", 0), ("1.1", 50), ("1.2", 0))
    ]
    rise, clearing = (alert for alert in live["alerts"] if alert["mode"] == "regression")
    assert (rise["group"], rise["release"], rise["cleared_in"]) == (group["group"], "1.1", "1.2")
    assert (clearing["state"], clearing["time"]) == ("cleared", rise["cleared"])
    assert [alert for alert in offline["alerts"] if alert["mode"] == "regression"] == [rise]
    assert scrape("paef_group_runs_total", group=group["group"], release="1.1") == 50
    assert scrape("paef_release_runs_total", release="1.1") == 100
    on_span = '{"key":"paef.failure.group","value":{"stringValue":"' + group["group"]
    assert (tmp_path / "out.jsonl").read_text().count(on_span) == 50
    assert (
        "release 1.1: 50 of 100 runs (50%)"
        in command("show", group["group"], "--data-dir", tmp_path / "data").stdout
    )


def test_a_mute_reaches_a_running_sidecar_spares_other_groups_and_can_be_undone(tmp_path):
    with embedded(tmp_path) as sidecar:

        def verdict(tool="search_catalog"):
            sidecar.send(spans(1, [0], tool=tool)[0])
            sidecar.flush()
            return sidecar.evaluations[-1].verdict

        sidecar.send(spans(106, range(100, 106))[0])
        sidecar.flush()
        [group] = (each["group"] for each in printed("report", "--data-dir", tmp_path)["failures"])
        assert sidecar.metrics()("paef_alert_active", mode="regression", group=group) == 1
        assert f"muted_groups: [{group}]" in command("mute", group, "--data-dir", tmp_path).stdout
        eventually(lambda: sidecar.metrics()("paef_alert_active", mode="regression") == 0)
        assert (verdict(), verdict("search_orders")) == ("ok", "failed")
        states = [(f["runs"], f["state"]) for f in printed("report", "--data-dir", tmp_path)["failures"]]
        assert states == [(1, "new"), (7, "muted")]
        assert command("mute", group, "--undo", "--data-dir", tmp_path).exit_code == 0
        eventually(lambda: verdict() == "failed")
        assert "is not muted" in command("mute", group, "--undo", "--data-dir", tmp_path).stderr


def test_the_settings_mute_a_group_in_files_and_in_the_sidecar(tmp_path):
    body, _ = spans(2, [0])
    (traces := tmp_path / "traces.pb").write_bytes(body)
    [group] = (each["group"] for each in printed("analyze", traces)["failures"])
    (config := tmp_path / "paef.yaml").write_text(f"evaluation:\n  muted_groups: [{group}]\n")
    muted = printed("analyze", traces, "--config", config)
    assert (muted["totals"]["failed"], muted["failures"][0]["state"]) == (0, "muted")
    with embedded(
        tmp_path / "data", sections={"evaluation": EvaluationSettings(muted_groups=(group,))}
    ) as sidecar:
        sidecar.send(body)
        sidecar.flush()
    assert printed("report", "--data-dir", tmp_path / "data")["failures"] == muted["failures"]
    assert "muted_groups" in command("mute", group, "--undo", "--data-dir", tmp_path / "data").stderr


def test_a_label_shows_on_the_run_and_lists_a_missed_failure(tmp_path):
    body, (failed, missed) = spans(2, [0])
    (traces := tmp_path / "traces.pb").write_bytes(body)
    data = "--data-dir", tmp_path / "data"
    with embedded(tmp_path / "data") as sidecar:
        sidecar.send(body)
        sidecar.flush()
        assert command("show", failed, *data).stdout == command("show", failed, traces).stdout
        assert "root cause  search_catalog" in command("show", f" 0x{failed.upper()}", *data).stdout
        for trace_id in (failed, missed):
            assert command("label", trace_id, "BAD", *data).exit_code == 0
        assert printed("show", missed, *data)["runs"][0]["label"] == "bad"
        assert [run["trace_id"] for run in printed("report", *data)["missed"]["latest"]] == [missed]
        assert f"{missed}  labelled bad" in command("report", *data).stdout
        command("label", missed, "none", *data)
        assert printed("report", *data)["missed"]["runs"] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("show", "a" * 32), "no run of trace"),
        (("show", "checkout"), "32 hex digits"),
        (("show", "a" * 16), "a span's id?"),
        (("show", "g0123456789a", "traces.jsonl"), "with files, give a trace's id"),
        (("label", "g0123456789a", "bad"), "is a group, not a trace"),
        (("label", "a" * 32, "good"), "no run of trace"),
        (("mute", "g0123456789a"), "there is no group"),
        (("mute", "timeouts"), "not a group's id"),
        (("report", "--since", "1h", "--until", "2h"), "earlier than"),
    ],
)
def test_a_mistake_is_named(tmp_path, arguments, cause):
    Observer(data_dir=tmp_path).close()
    result = command(*arguments, "--data-dir", tmp_path)
    assert (result.exit_code, cause in result.stderr) == (2, True)

"""SIGHUP reloads the rules and mutes, and a mistake in them stops nothing."""

import signal

import pytest

from tests.store.traffic import spans
from tests.support.sidecar import Serve
from tests.support.sink import Sink, attributes_of, eventually

BAN = "evaluation:\n  rules:\n    no_search: {tool: search_catalog, never: 'true'}\n"


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "paef.yaml").write_text("")
    return path


def reload(sidecar, config, text):
    """Returns what the sidecar logs about it."""
    config.write_text(text)
    before = len(sidecar.output)
    sidecar.process.send_signal(signal.SIGHUP)
    eventually(lambda: "reloaded" in sidecar.output[before:])
    return sidecar.output[before:]


def groups_of_a_new_run(sidecar, sink):
    request, [trace_id] = spans(1)
    sidecar.send(request)
    marks = eventually(
        lambda: [attributes_of(span) for span in sink.spans if span.trace_id.hex() == trace_id]
    )
    return [each["paef.failure.group"] for each in marks if each.get("paef.step.verdict") == "root_cause"]


def test_rules_and_mutes_are_reloaded_and_bad_ones_leave_the_old(tmp_path, config):
    with (
        Sink() as sink,
        Serve(tmp_path / "data", "--config", config, "--settle", 0, "--export", sink.http_url) as sidecar,
    ):
        assert groups_of_a_new_run(sidecar, sink) == []
        assert "restart" not in reload(sidecar, config, BAN)
        [group] = groups_of_a_new_run(sidecar, sink)

        said = reload(sidecar, config, BAN.replace("'true'", "'args.('"))
        assert "not reloaded" in said and "no_search" in said
        (tmp_path / "rules.py").write_text("raise SystemExit")
        assert "rules.py" in reload(sidecar, config, "evaluation: {rule_files: [rules.py]}")
        assert groups_of_a_new_run(sidecar, sink) == [group]

        said = reload(sidecar, config, BAN + f"  muted_groups: [{group}]\nserve: {{workers: 2}}")
        assert "serve" in said and "restart" in said
        assert groups_of_a_new_run(sidecar, sink) == []
        eventually(lambda: sidecar.request("GET", f"/api/v1/groups/{group}").json().get("state") == "muted")

        reload(sidecar, config, BAN)
        assert groups_of_a_new_run(sidecar, sink) == [group]
        assert sidecar.request("GET", f"/api/v1/groups/{group}").json()["state"] != "muted"
        assert sidecar.stop() == 0

"""The real command in a process of its own: signals, refusals at start, and what it prints."""

import json
import resource
import sys

import pytest

from otel_paef.annotation import sidecar_metrics
from otel_paef.common.errors import InputError
from tests.sidecar.traffic import agent_run, ids, request, span
from tests.support.sidecar import Serve, embedded
from tests.support.sink import Answer, attributes_of, eventually


def test_acknowledged_spans_survive_a_kill_and_a_stop_and_are_evaluated_as_one_trace(tmp_path, sink):
    ask, tool, answer, root = agent_run(1, fails=True)
    flags = "--export", sink.http_url, "--settle", 0.05
    sink.script = lambda _: Answer(503)
    with Serve(tmp_path, *flags) as serve:
        serve.send(request(span(2)))
        eventually(lambda: sink.attempts)
        serve.call(request(ask, tool))
        serve.kill()
    sink.script = None
    with Serve(tmp_path, *flags) as serve:
        serve.send(request(answer))
        assert serve.stop() == 0
        assert "Stopped with 3 spans in the spool" in serve.output
    with Serve(tmp_path, *flags, "--workers", 2) as serve:
        serve.send(request(root))
        eventually(lambda: serve.metrics()("paef_spans_exported_total") == 5)
        metrics = serve.metrics()
    assert ids(sink.spans) == [(1, 1), (1, 2), (1, 3), (1, 4), (2, 1)]
    assert attributes_of(sink.spans[-1])["paef.trace.root_cause"] == tool.span_id.hex()
    assert metrics("paef_spans_accepted_total") == 5
    for metric in sidecar_metrics.METRICS:
        if not {"rule", "recipient"} & set(metric.labels):  # This sidecar was given neither.
            assert f"# TYPE {metric.prometheus_name} {metric.kind}" in metrics.text


def test_with_no_backend_it_says_so_writes_files_and_prints_each_failed_run(tmp_path):
    with Serve(tmp_path / "new", "--settle", 0) as serve:
        serve.send(request(*agent_run(1), *agent_run(2, fails=True)))
        eventually(lambda: "FAILED" in serve.output)
        assert serve.stop() == 0
    assert f"written to files in {tmp_path / 'new' / 'export'}" in serve.output
    (failed,) = [line for line in serve.output.splitlines() if line.startswith("FAILED")]
    assert (2).to_bytes(16).hex() in failed
    (written,) = (tmp_path / "new" / "export").iterdir()
    assert json.dumps([json.loads(line) for line in written.read_text().splitlines()]).count('"spanId"') == 8


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_disk_that_takes_no_writes_makes_it_refuse_and_then_recover(tmp_path, sink):
    with Serve(tmp_path, "--export", sink.http_url, "--settle", 0.05) as serve:
        serve.send(request(span(1, 2, parent=1)))
        before = resource.prlimit(serve.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(serve.process.pid, resource.RLIMIT_FSIZE, (1024, before[1]))
        assert serve.post(request(span(2))).status == 503
        assert serve.metrics()("paef_spans_accepted_total") == 1
        resource.prlimit(serve.process.pid, resource.RLIMIT_FSIZE, before)
        serve.send(request(span(1)))
        assert ids(sink.wait_for_spans(2)) == [(1, 1), (1, 2)]


def test_a_second_sidecar_on_the_same_folder_or_port_is_refused(tmp_path):
    with embedded(tmp_path / "first") as first:
        second = Serve(tmp_path / "second", "--grpc", first.grpc_address)
        assert second.process.wait(60) == 2
        assert second.output.count("\n") == 1
        assert f"cannot listen on {first.grpc_address}" in second.output
        address = first.http_url.removeprefix("http://")
        with pytest.raises(InputError, match="already in use"), embedded(tmp_path / "second", http=address):
            pass
        with pytest.raises(InputError, match="another sidecar is using"), embedded(tmp_path / "first"):
            pass
        first.send(request(span(1)))
    with (
        pytest.raises(InputError, match="points at this sidecar"),
        embedded(tmp_path / "first", first.http_url, http=address),
    ):
        pass


def test_an_export_that_comes_back_through_a_proxy_is_held_and_does_not_circle(tmp_path, sink):
    with embedded(tmp_path, sink.http_url, settle=0) as sidecar:
        sink.script = lambda received: Answer(
            sidecar.post(received.body, headers={"x-paef-sender": received.headers["x-paef-sender"]}).status
        )
        sidecar.send(request(span(1)))
        eventually(lambda: sidecar.metrics()("paef_requests_refused_total", reason="loop"))
        assert sidecar.metrics()("paef_spans_accepted_total") == sidecar.metrics()("paef_spans_held") == 1

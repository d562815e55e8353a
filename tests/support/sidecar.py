"""Runs `otel-paef serve` on free ports, and talks to a sidecar as a sender or a scraper would."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import grpc
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from otel_paef.config.loading import Settings
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.embedded import running
from otel_paef.sidecar.protocol import PROTOBUF, SERVICES
from otel_paef.sidecar.settings import ServeSettings
from otel_paef.sidecar.workers.pool import WORKER_MODULE
from tests.support.processes import ChildProcess
from tests.support.sink import eventually

COMMAND = [sys.executable, "-c", "from otel_paef.cli.main import app; app()"]
ANY_PORT = "127.0.0.1:0"


class Metrics:
    """One scrape. `metrics(name, label=value)` adds up the series that match."""

    def __init__(self, text):
        self.text = text
        self.samples = [s for family in text_string_to_metric_families(text) for s in family.samples]

    def __call__(self, name, **labels):
        return sum(s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items())

    def assert_balanced(self):
        accepted = [sample for sample in self.samples if sample.name == "paef_spans_accepted_total"]
        assert accepted
        for sample in accepted:
            names = "paef_spans_exported_total", "paef_spans_held", "paef_spans_dropped_total"
            assert sample.value == sum(self(name, **sample.labels) for name in names), self.text


class Client:
    http_url: str
    grpc_address: str

    def request(self, method, path, body=None, headers=None):
        with urllib3.PoolManager(retries=False, timeout=60) as pool:
            return pool.request(method, self.http_url + path, body=body, headers=headers)

    def post(self, body, signal=Signal.TRACES, headers=None):
        return self.request("POST", f"/v1/{signal}", body, {"Content-Type": PROTOBUF, **(headers or {})})

    def send(self, body, signal=Signal.TRACES):
        assert self.post(body, signal).status == 200

    def call(self, body, signal=Signal.TRACES, **options):
        """Over gRPC. Returns the response, or raises RpcError."""
        service = SERVICES[signal]
        with grpc.insecure_channel(self.grpc_address, [("grpc.enable_http_proxy", 0)]) as channel:
            export = channel.unary_unary(f"/{service.name}/Export", None, service.response.FromString)
            return export(body, timeout=60, **options)

    def metrics(self):
        """Every scrape also checks that accepted = exported + held + dropped."""
        metrics = Metrics(self.request("GET", "/metrics").data.decode())
        metrics.assert_balanced()
        return metrics


class Serve(ChildProcess, Client):
    """The real command in a process. Flags given later win, so `--http` may be given again."""

    def __init__(self, data_dir, *flags, env=None, command=COMMAND):
        self.data_dir = data_dir
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "PAEF_"))
        }
        arguments = ["--grpc", ANY_PORT, "--http", ANY_PORT, "--data-dir", data_dir, *flags]
        self.process = subprocess.Popen(
            [*command, "serve", *map(str, arguments)],
            stdout=self._log,
            stderr=self._log,
            env=inherited | (env or {}),
        )

    @property
    def output(self):
        with open(self._log.name) as log:
            return log.read()

    def wait_until_ready(self):
        def listening():
            assert self.process.poll() is None, self.output
            return re.search(r"on (\S+) \(gRPC\) and (\S+) \(HTTP\)", self.output)

        self.grpc_address, self.http_url = eventually(listening).groups()

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)


@contextmanager
def embedded(data_dir, *export, worker_module=WORKER_MODULE, sections=None, **serve):
    """A sidecar in this process, which starts sooner and has `flush()` and `evaluations`."""
    defaults = {"grpc": ANY_PORT, "http": ANY_PORT, "data_dir": data_dir, "export": export}
    settings = Settings.model_construct(serve=ServeSettings(**defaults | serve), **(sections or {}))
    client = Client()
    client.evaluations = []
    with running(settings, client.evaluations.append, worker_module) as sidecar:
        client.http_url, client.grpc_address = sidecar.http_url, sidecar.grpc_address
        client.flush, client.files = sidecar.flush, sidecar.files
        yield client

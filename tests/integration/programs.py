"""Runs the real Collector, Jaeger and Prometheus with the shipped files, moved to free loopback ports."""

import json
import os
import random
import socket
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import urllib3
import yaml

from tests.support.processes import ChildProcess
from tests.support.sidecar import Client, Metrics
from tests.support.sink import eventually

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "collector-config"

# Below the range from which the system hands out ports, so that no outgoing connection takes one
# before its program has started, or while it is being restarted.
_PORTS = iter(random.SystemRandom().sample(range(20_000, 32_000), 2000))


def free_address():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return f"127.0.0.1:{port}"
    raise OSError("no free port")


def clean_environment():
    ours = ("OTEL_", "PAEF_", "PYTHON")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


def run(*command, **options):
    """The command's output. It must succeed."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def read_yaml(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


def get(url, **fields):
    time.sleep(0.05)  # Nearly always polled, and the program that is asked needs the processor more.
    return urllib3.request("GET", url, fields=fields, retries=False, timeout=60)


class Program(ChildProcess):
    """Runs from entering until leaving, and can be entered again. Its log is shown if a test fails."""

    def __init__(self, command, ready_url, folder, env=None):
        self._ready_url = ready_url
        self._spawn = partial(subprocess.Popen, command, cwd=folder, env=clean_environment() | (env or {}))

    def __enter__(self):
        self.process = self._spawn()
        return super().__enter__()

    def wait_until_ready(self):
        eventually(self._is_ready, timeout=120)

    def _is_ready(self):
        assert self.process.poll() is None, f"{self.process.args[0]} ended"
        with suppress(urllib3.exceptions.HTTPError):
            return get(self._ready_url).status == 200


class Collector(Program, Client):
    """collector.yaml and the given overlays. Keywords are its environment variables."""

    def __init__(self, binary, folder, *overlays, flags=(), **env):
        self.grpc_address, http, annotated, span_metrics, health, own = (free_address() for _ in range(6))
        self.http_url, self.annotated_url = f"http://{http}", f"http://{annotated}"
        self._span_metrics_url, self._own_url = f"http://{span_metrics}/metrics", f"http://{own}/metrics"
        host, port = own.split(":")
        reader = {"pull": {"exporter": {"prometheus": {"host": host, "port": int(port)}}}}
        moved = {
            "receivers::otlp::protocols::grpc::endpoint": self.grpc_address,
            "receivers::otlp::protocols::http::endpoint": http,
            "receivers::otlp/annotated::protocols::http::endpoint": annotated,
            "exporters::prometheus::endpoint": span_metrics,
            "extensions::health_check::endpoint": health,
            "service::telemetry::metrics::readers": [reader],
            "connectors::span_metrics::metrics_flush_interval": "200ms",
        }
        files = [f"--config={SHIPPED / name}" for name in ("collector.yaml", *overlays)]
        command = [binary, *files, f"--config=yaml:{json.dumps(moved)}", *flags]
        super().__init__(command, f"http://{health}/", folder, {"QUEUE_DIR": str(folder / "queue"), **env})

    def span_metrics(self):
        return Metrics(get(self._span_metrics_url).data.decode())

    def wait_until_all_is_sent(self):
        def is_empty():
            own = Metrics(get(self._own_url).data.decode())
            return own("otelcol_exporter_queue_capacity") and not own("otelcol_exporter_queue_size")

        eventually(is_empty, timeout=120)


class Jaeger(Program):
    """In memory, like the image's own configuration, but with no fixed ports."""

    def __init__(self, binary, folder):
        otlp, query = free_address(), free_address()
        self.otlp_url, self._api = f"http://{otlp}", f"http://{query}/api"
        configuration = {
            "receivers::otlp::protocols::http::endpoint": otlp,
            "exporters::jaeger_storage_exporter::trace_storage": "memory",
            "extensions::jaeger_storage::backends::memory::memory::max_traces": 10_000,
            "extensions::jaeger_query": {
                "storage": {"traces": "memory"},
                "http": {"endpoint": query},
                "grpc": {"endpoint": free_address()},
            },
            "service": {
                "extensions": ["jaeger_storage", "jaeger_query"],
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["jaeger_storage_exporter"]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }
        command = [binary, f"--config=yaml:{json.dumps(configuration)}"]
        # Jaeger would send traces of itself to port 4317.
        super().__init__(command, f"{self._api}/services", folder, {"OTEL_TRACES_SAMPLER": "always_off"})

    def search(self, service, tags=""):
        """Traces by id, for what a user types into the Tags box."""
        wanted = dict(tag.split("=") for tag in tags.split())
        reply = get(f"{self._api}/traces", service=service, tags=json.dumps(wanted), start=1, limit=1000)
        assert reply.status == 200, reply.data
        return {trace["traceID"].zfill(32): trace["spans"] for trace in reply.json()["data"] or ()}


class Prometheus(Program):
    """The shipped configuration and rules, scraping these sidecars every second."""

    def __init__(self, binary, folder, sidecars):
        address = free_address()
        self._query_url = f"http://{address}/api/v1/query"
        configuration = read_yaml(SHIPPED / "prometheus/prometheus.yaml")
        job = configuration["scrape_configs"][0]
        job["static_configs"] = [{"targets": [each.http_url.removeprefix("http://") for each in sidecars]}]
        configuration |= {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(SHIPPED / "prometheus" / name) for name in configuration["rule_files"]],
            "scrape_configs": [job],
        }
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(configuration))
        flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=tsdb", "--log.level=warn"]
        super().__init__(
            [binary, *flags, f"--web.listen-address={address}"], f"http://{address}/-/ready", folder
        )

    def query(self, expression):
        reply = get(self._query_url, query=expression).json()
        assert reply["status"] == "success", (expression, reply)
        return [float(series["value"][1]) for series in reply["data"]["result"]]

"""Commands, workers and applications start quickly, because they leave heavy libraries alone."""

import subprocess
import sys

import pytest

from tests.store.traffic import spans
from tests.support.sidecar import COMMAND, embedded


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A data folder with closed windows, and the id of a failed run in it."""
    folder = tmp_path_factory.mktemp("data")
    body, trace_ids = spans(120, failing=range(0, 120, 3))
    with embedded(folder) as sidecar:
        sidecar.send(body)
        sidecar.flush()
    return folder, trace_ids[0]


@pytest.mark.parametrize("line", ["--help", "report --data-dir .", "show --data-dir . {trace_id}"])
def test_scipy_is_not_imported(history, line):
    folder, trace_id = history
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *line.format(trace_id=trace_id).split()]

    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)

    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"scipy", "numpy"}


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("cli.main", "aiohttp google.protobuf grpc jinja2 networkx numpy pydantic scipy"),
        ("sidecar.workers.worker", "aiohttp grpc numpy openai pydantic scipy"),
        ("monitoring.watcher", "numpy onnxruntime scipy"),
        ("sdk", "aiohttp google.protobuf grpc numpy opentelemetry.sdk pydantic sqlite3"),
    ],
)
def test_a_module_loads_no_heavy_library(module, heavy):
    code = f"import sys, otel_paef.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not set(loaded.split()) & set(heavy.split())

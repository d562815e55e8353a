"""Each way to install gives a command that works away from the checkout."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3

from otel_paef.demo.scenarios import SCENARIOS
from otel_paef.sidecar.protocol import PROTOBUF
from tests.integration.programs import ROOT, Program, clean_environment, free_address, run
from tests.integration.traffic import DEMO_SPANS
from tests.support.demo_traces import record
from tests.support.sink import Sink, attributes_of

pytestmark = pytest.mark.usefixtures("package_index")


def as_wheel(folder):
    run(sys.executable, "-m", "venv", folder / "builder")
    run(folder / "builder/bin/pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("otel_paef-*.whl"))


def as_git_url(folder):
    """A repository of the work tree as it is now, committed or not."""
    repository = folder / "otel-paef.git"
    run("git", "init", "--bare", repository)
    git = "git", f"--git-dir={repository}", f"--work-tree={ROOT}"
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Snapshot")
    return f"git+{repository.as_uri()}"


def assert_annotates_and_stops(server, http, sink):
    body = record(SCENARIOS)[1].SerializeToString()
    reply = urllib3.request(
        "POST", f"http://{http}/v1/traces", body=body, headers={"Content-Type": PROTOBUF}, timeout=60
    )
    assert reply.status == 200
    verdicts = [attributes_of(span).get("paef.step.verdict") for span in sink.wait_for_spans(DEMO_SPANS)]
    assert verdicts.count("root_cause") == 2
    server.process.terminate()
    assert server.process.wait(60) == 0


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_the_demo_and_the_sidecar_run_from_a_clean_install(package, start, tmp_path):
    outside = {"cwd": tmp_path, "env": clean_environment()}
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--no-compile", package(tmp_path), **outside)
    command = tmp_path / "venv/bin/otel-paef"

    assert "root cause" in run(command, "demo", **outside)

    sink, http = start(Sink()), free_address()
    flags = "--grpc", "127.0.0.1:0", "--http", http, "--export", sink.grpc_url, "--settle", "0"
    server = start(Program([command, "serve", *flags], f"http://{http}/readyz", tmp_path))
    assert_annotates_and_stops(server, http, sink)

    # The page's templates are the files that a package is likeliest to leave out.
    run(command, "report", "--html", "report.html", **outside)
    assert "track_order" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_dockerfiles_steps_give_a_healthy_sidecar(start, tmp_path):
    """With no container engine: paths move under a folder, ports to loopback, and no user is made."""
    text = (ROOT / "Dockerfile").read_text(encoding="utf-8").replace("\\\n", "")
    text = re.sub(r"(?<=[ =])(/src|/opt|/data)\b", rf"{tmp_path}\1", text)
    http = free_address()
    text = text.replace("0.0.0.0:4317", "127.0.0.1:0").replace("0.0.0.0:4318", http)
    instructions = re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE)
    in_context = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(encoding="utf-8"), re.MULTILINE)

    env = clean_environment()
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    for verb, rest in instructions:
        if verb == "WORKDIR":
            folder = Path(rest)
            folder.mkdir()
        elif verb in ("ARG", "ENV"):
            env |= dict(pair.replace("$PATH", env["PATH"]).split("=", 1) for pair in rest.split())
        elif verb == "COPY" and not rest.startswith("--from"):
            *sources, target = rest.split()
            assert set(sources) <= set(in_context)
            for source in sources:
                copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy(ROOT / source, folder / target)
        elif verb == "RUN" and not rest.startswith("useradd"):
            run("sh", "-c", rest, cwd=folder, env=env)
    shutil.rmtree(tmp_path / "src")

    final = dict(instructions)
    assert final["USER"] == "10001:10001"
    assert Path(env["PAEF_SERVE_DATA_DIR"]).parent == Path(final["VOLUME"])
    health_check = json.loads(final["HEALTHCHECK"].partition("CMD")[2])
    assert subprocess.run(health_check, env=env, capture_output=True).returncode == 1

    sink = start(Sink())
    entry = json.loads(final["ENTRYPOINT"]) + json.loads(final["CMD"])
    assert shutil.which(entry[0], path=env["PATH"]).startswith(str(tmp_path))
    env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": sink.http_url, "PAEF_SERVE_SETTLE": "0"}
    server = start(Program(entry, f"http://{http}/readyz", folder, env))
    run(*health_check, env=env)
    assert_annotates_and_stops(server, http, sink)
    assert any(Path(env["PAEF_SERVE_DATA_DIR"]).iterdir())

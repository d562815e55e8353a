"""Build and find the real programs that the integration tests and benchmarks run.

    python tests/integration/peers.py [NAME...]

builds the OpenTelemetry Collector, Jaeger and actionlint from their Go modules into
~/.cache/otel-paef and prints their paths. Prometheus and promtool are taken from PATH.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

COLLECTOR_MANIFEST = Path(__file__).with_name("collector-manifest.yaml")
GO_PROGRAMS = {
    "otelcol": "go.opentelemetry.io/collector/cmd/builder@v0.163.0",
    # The module's v1.75.0 is the release that calls itself Jaeger 2.12.0.
    "jaeger": "github.com/jaegertracing/jaeger/cmd/jaeger@v1.75.0",
    "actionlint": "github.com/rhysd/actionlint/cmd/actionlint@v1.7.12",
}


def find(name: str) -> Path | None:
    """The program's path, or None if it is not here. Never starts a build."""
    found = shutil.which(_cached(name) if name in GO_PROGRAMS else name)
    return Path(found) if found else None


def build(name: str) -> Path:
    """The path of one of GO_PROGRAMS, built first unless the cache has it."""
    target = _cached(name)
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:

        def go(*arguments: str) -> None:
            subprocess.run(["go", *arguments], cwd=folder, check=True, stdout=sys.stderr)

        module = GO_PROGRAMS[name]
        go("mod", "init", "peer")
        if name == "otelcol":
            # The builder's own `go mod tidy` would fetch every component's test dependencies too.
            only_sources = ("--skip-get-modules", "--skip-compilation")
            go("run", module, "--config", str(COLLECTOR_MANIFEST), *only_sources)
            components = re.findall(r"gomod: (\S+) (\S+)", COLLECTOR_MANIFEST.read_text(encoding="utf-8"))
            go("get", module.replace("cmd/builder", "otelcol"), *map("@".join, components))
            package = "."
        else:
            go("get", "-tool", module)
            package = module.partition("@")[0]
        go("build", "-mod=mod", "-ldflags=-s -w", "-o", name, package)
        Path(folder, name).replace(target)
    return target


def _cached(name: str) -> Path:
    recipe = GO_PROGRAMS[name]
    if name == "otelcol":
        recipe += COLLECTOR_MANIFEST.read_text(encoding="utf-8")
    key = hashlib.sha256(recipe.encode()).hexdigest()[:12]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "otel-paef" / f"{name}-{key}" / name


if __name__ == "__main__":
    for program in sys.argv[1:] or GO_PROGRAMS:
        print(build(program))

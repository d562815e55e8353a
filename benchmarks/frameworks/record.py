"""Record agent frameworks: `python -m benchmarks.frameworks.record OUTPUT [STACK...]`."""

from __future__ import annotations

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.frameworks import truth
from benchmarks.frameworks.scenarios import SCENARIOS
from benchmarks.frameworks.stacks import STACKS

HERE = Path(__file__).parent
VENDOR_TELEMETRY_OFF = {
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}


def interpreter(environments: Path, name: str) -> Path:
    python = environments / name / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environments / name], check=True)
        requirements = HERE / "requirements" / f"{name}.txt"
        subprocess.run([python, "-m", "pip", "install", "-qr", requirements], check=True)
    return python


def record(name: str, names: list[str], environments: Path, output: Path, extra: dict[str, str]) -> None:
    stack = STACKS[name]
    python = interpreter(environments, stack.environment)
    with tempfile.TemporaryDirectory() as home, (output / f"{name}.log").open("w") as log:
        recording, request_times = Path(home, "otlp.jsonl"), Path(home, "times.jsonl")
        # A fresh environment: no real key, proxy or exporter setting reaches the framework.
        settings = {
            **VENDOR_TELEMETRY_OFF,
            **stack.settings,
            **extra,
            "HOME": home,
            "OPENAI_API_KEY": "unused",
            "PYTHONPATH": str(HERE.parents[1]),
            "RECORDING": str(recording),
            "REQUEST_TIMES": str(request_times),
        }
        for content in (True,) if stack.needs_content else (True, False):
            if chosen := [each for each in names if SCENARIOS[each].content == content]:
                subprocess.run(
                    [python, "-m", "benchmarks.frameworks.play", name, *chosen],
                    env=settings if content else settings | stack.content_off,
                    cwd=home,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    check=True,
                    timeout=900,
                )
        lines = recording.read_text()
        runs = [json.loads(line) for line in request_times.read_text().splitlines()]
    (output / f"{name}.otlp.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))
    spans = truth.read_spans(lines.splitlines())
    with (output / f"{name}.truth.jsonl").open("w") as file:
        for scenario, times in runs:
            if not times:
                raise SystemExit(f"{name}: {scenario} never reached the model; see {log.name}")
            label = truth.derive(stack, stack.adapt(SCENARIOS[scenario]), times, spans)
            print(json.dumps(label), file=file)
            for note in label.get("notes", ()):
                print(f"  {scenario}: {note}")
    print(f"{name}: {len(runs)} runs, {len(spans)} spans")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("stacks", nargs="*", metavar="STACK", help=", ".join(STACKS))
    parser.add_argument("--scenario", action="append", choices=SCENARIOS)
    parser.add_argument("--environments", type=Path, default=Path.home() / ".cache/paef-frameworks")
    parser.add_argument("--set", action="append", default=[], metavar="VARIABLE=VALUE")
    args = parser.parse_args()
    if unknown := set(args.stacks) - set(STACKS):
        parser.error(f"unknown stack: {', '.join(sorted(unknown))}")
    extra = dict(setting.split("=", 1) for setting in args.set)
    args.output.mkdir(parents=True, exist_ok=True)
    for name in args.stacks or STACKS:
        record(name, args.scenario or list(SCENARIOS), args.environments.absolute(), args.output, extra)


if __name__ == "__main__":
    main()

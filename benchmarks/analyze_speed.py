"""Measures the CPU time of `analyze` on a folder of trace files, against another build.

    python -m benchmarks.analyze_speed FOLDER --against "OTHER_VENV/bin/otel-paef" [--rounds N] [--each]

The two builds run at once on one CPU, so that they take turns and a machine whose speed swings slows both
alike. Linux only.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

THIS_BUILD = [sys.executable, "-c", "from otel_paef.cli.main import app; app()"]


def cpu_seconds(commands: list[list[str]], bytecode: Path) -> list[float]:
    """Of each command, when all run at once. Both builds get to keep their bytecode, as installed ones do."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(bytecode), "PYTHONDONTWRITEBYTECODE": ""}
    processes = [subprocess.Popen(each, stdout=subprocess.DEVNULL, env=environment) for each in commands]
    ended = [os.wait4(process.pid, 0) for process in processes]
    for command, (_, status, _) in zip(commands, ended, strict=True):
        if status:
            sys.exit(f"{shlex.join(command)} failed")
    return [usage.ru_utime + usage.ru_stime for _, _, usage in ended]


def measure(builds: list[list[str]], files: list[Path], writes: bool, bytecode: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        commands = [
            [*build, "analyze", *map(str, files), "--json", *(["--output", f"{folder}/{n}"] * writes)]
            for n, build in enumerate(builds)
        ]
        return cpu_seconds(commands, bytecode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="a folder of *.otlp.jsonl and *.otlp.jsonl.gz files")
    parser.add_argument("--against", required=True, type=shlex.split, help="the other build's command")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--each", action="store_true", help="start one process for each file")
    arguments = parser.parse_args()
    files = sorted(arguments.folder.glob("*.otlp.jsonl*"))
    if not files:
        parser.error(f"{arguments.folder} holds no *.otlp.jsonl or *.otlp.jsonl.gz file")
    builds = [THIS_BUILD, arguments.against]
    batches = [[file] for file in files] if arguments.each else [files]
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    with tempfile.TemporaryDirectory() as bytecode:
        measure(builds, [min(files, key=lambda file: file.stat().st_size)], True, Path(bytecode))
        for writes in (False, True) * arguments.rounds:
            times = [measure(builds, batch, writes, Path(bytecode)) for batch in batches]
            this, other = map(sum, zip(*times, strict=True))
            label = "analyze --json --output" if writes else "analyze --json"
            print(f"{label:<24} {this:6.2f} s against {other:6.2f} s: {this / other:.2f}", flush=True)


if __name__ == "__main__":
    main()

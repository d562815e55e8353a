"""Times the commands on trace files, against another build.

    python -m benchmarks.analyze_speed TRACES --against BUILD [--labels FILE] [--only NAME] [--rounds N]

The builds take turns on two cores, and the medians count. Wall time needs an idle machine. CPU time is that
of all of a command's processes. Linux only.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.sidecar.harness import command_of
from benchmarks.sidecar.traffic import FIXTURES

THIS_BUILD = Path(__file__).parents[1]
SMALL = FIXTURES / "pydantic_ai.otlp.jsonl.gz"


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """The peak of its largest process."""


def commands(traces: Path, labels: Path | None) -> dict[str, list[object]]:
    found: dict[str, list[object]] = {
        "small": ["analyze", SMALL],
        "analyze": ["analyze", traces],
        "json": ["analyze", traces, "--json"],
        "output": ["analyze", traces, "--output", "enriched.jsonl"],
        "judge": ["analyze", traces, "--judge-requests", "requests.jsonl", "--judge-model", "any"],
        "doctor": ["doctor", traces],
        "gate": ["gate", "--baseline", traces, "--candidate", traces],
    }
    if labels:
        found["learn"] = ["learn", traces, "--labels", labels, "--output", "model.json"]
        found["calibrate"] = ["calibrate", traces, "--labels", labels]
    return found


def cost_of(command: list[str], bytecode: str) -> Cost:
    """Both builds get to keep their bytecode, as installed ones do."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - start
        output.seek(0)
        printed = output.read()
    if os.waitstatus_to_exitcode(status) not in range(4) or b"\nError: " in b"\n" + printed:
        sys.exit(f"{shlex.join(command)} failed: {printed[-500:].decode(errors='replace')}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure(builds: list[list[str]], words: list[object], rounds: int, bytecode: str) -> list[Cost]:
    turns = [[cost_of([*build, *map(str, words)], bytecode) for build in builds] for _ in range(rounds)]
    return [Cost(*map(median, zip(*costs, strict=True))) for costs in zip(*turns, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("traces", type=Path, help="a trace file, or a folder of them")
    parser.add_argument("--against", required=True, help="another build: its command, or its source folder")
    parser.add_argument("--labels", type=Path, help="for `learn` and `calibrate`")
    parser.add_argument("--only", action="append", choices=list(commands(Path(), Path())))
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    builds = [command_of(str(THIS_BUILD)), command_of(arguments.against)]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
    named = commands(arguments.traces.resolve(), arguments.labels and arguments.labels.resolve())

    with tempfile.TemporaryDirectory() as bytecode:
        for name, words in named.items():
            if arguments.only and name not in arguments.only:
                continue
            warm_up = commands(SMALL, None).get(name, words)
            measure(builds, warm_up, 1, bytecode)
            this, other = measure(builds, words, arguments.rounds * (5 if name == "small" else 1), bytecode)
            print(
                f"{name:<10} wall {this.wall:5.2f} s against {other.wall:5.2f}: {this.wall / other.wall:.2f};"
                f" CPU {this.cpu:5.2f} s against {other.cpu:5.2f}: {this.cpu / other.cpu:.2f};"
                f" {this.megabytes:.0f} MB against {other.megabytes:.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()

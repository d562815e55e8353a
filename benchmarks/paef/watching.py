"""How many runs a second one watcher can take, on each database.

    python -m benchmarks.paef.watching [--seconds N]

Each round stores a thousand runs, as a fleet would in a second, and times the watcher as it reads them,
measures them and saves its state. The runs have seven steps on average, and 12% of them fail. A tenth
arrive five minutes late, and a twentieth are replaced by a late verdict.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import SecretStr

from otel_paef.model.vocabulary import Basis
from otel_paef.store.settings import HistorySettings
from tests.support.evaluations import START_NS, traffic
from tests.support.observer import Observer
from tests.support.postgres import Postgres

RUNS_A_SECOND = 1000
_LATE_NS = 300 * 10**9


def measure(settings: HistorySettings, agents: int, seconds: int) -> tuple[float, float]:
    """The watcher's runs for each second of its own CPU, and for each second by the clock."""
    runs, cpu, wall = enumerate(traffic(seconds * RUNS_A_SECOND)), 0.0, 0.0
    with TemporaryDirectory() as folder, Observer(history=settings, data_dir=Path(folder)) as observer:
        for _ in range(seconds):
            batch = []
            for _, (number, run) in zip(range(RUNS_A_SECOND), runs, strict=False):
                end_ns = START_NS + number * 10**9 // RUNS_A_SECOND - _LATE_NS * (number % 10 == 0)
                batch.append(replace(run, end_ns=end_ns, agent=f"agent {number % agents}", release="1"))
            observer.observe(*batch)
            observer.writer.flush()
            observer.observe(*(replace(run, basis=Basis.JUDGE, revision=1) for run in batch[::20]))
            observer.writer.flush()
            cpu, wall = cpu - time.thread_time(), wall - time.perf_counter()
            observer.watcher.watch()
            cpu, wall = cpu + time.thread_time(), wall + time.perf_counter()
    return seconds * RUNS_A_SECOND / cpu, seconds * RUNS_A_SECOND / wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    seconds = parser.parse_args().seconds
    print(
        "| Database | Agents | Runs for a second of CPU | Runs for a second by the clock |\n|---|--:|--:|--:|"
    )
    with Postgres() as server:
        for name in ("SQLite", "PostgreSQL"):
            for agents in (1, 30):  # in each of three services
                url = SecretStr(server.new_url()) if name == "PostgreSQL" else None
                by_cpu, by_clock = measure(HistorySettings(url=url), agents, seconds)
                print(f"| {name} | {3 * agents} | {by_cpu:,.0f} | {by_clock:,.0f} |", flush=True)


if __name__ == "__main__":
    main()

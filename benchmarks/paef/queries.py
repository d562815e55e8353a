"""How long the history's queries take at a million stored runs, and how large a stored run is.

    python -m benchmarks.paef.queries [--runs N] [FILE...]

A thousand runs are stored as the sidecar stores them, and SQL then copies their rows. With trace files,
it stores their runs instead, and prints the bytes that each takes.
"""

import argparse
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from otel_paef.config.loading import load_settings
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.results import Evaluation
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.store.history import History, open_history
from otel_paef.store.opening import FILE_NAME
from otel_paef.store.report import Period
from otel_paef.store.run_queries import RunFilter
from tests.support.evaluations import START_NS, traffic
from tests.support.observer import Observer

SEED_RUNS = 1000
RELEASES = 20
_WEEK_NS = 7 * 86_400 * 10**9


def store(folder: Path, runs: Iterable[Evaluation]) -> None:
    with Observer(data_dir=folder) as observer:
        for run in runs:
            observer.observe(run)


def fill(folder: Path, copies: int) -> None:
    """Each copy of the seed follows the one before it, and all of them together span a week."""
    length = _WEEK_NS // copies
    store(
        folder,
        (
            replace(run, end_ns=START_NS + number * length // SEED_RUNS, release="0", user="0")
            for number, run in enumerate(traffic(SEED_RUNS))
        ),
    )
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        (cohorts,) = db.execute("SELECT max(id) FROM cohorts").fetchone()
        (readings,) = db.execute("SELECT max(id) FROM readings").fetchone()
        row, end = f"n * {SEED_RUNS}", f"end_ns + n * {length}"
        cohort = f"cohort + n * {RELEASES} / {copies} * {cohorts}"
        db.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -300000;
            CREATE TEMP TABLE copies AS WITH RECURSIVE numbers (n) AS (
                SELECT 1 UNION ALL SELECT n + 1 FROM numbers LIMIT {copies - 1}) SELECT n FROM numbers;
            CREATE TEMP TABLE seed AS SELECT * FROM failures;
            INSERT INTO cohorts SELECT id + n * {cohorts}, service, agent, n, model
                FROM copies CROSS JOIN cohorts WHERE n < {RELEASES} AND id <= {cohorts};
            INSERT INTO runs SELECT id + {row}, stored_at, lower(hex(randomblob(16))), {cohort}, {end},
                    verdict, tools, printf('%016x', (id + {row}) / 5), NULL, score - id % 7 / 10.0,
                    NULL, judged, NULL, NULL
                FROM copies CROSS JOIN runs WHERE id <= {SEED_RUNS};
            INSERT INTO records SELECT run + {row}, record
                FROM copies CROSS JOIN records WHERE run <= {SEED_RUNS};
            INSERT INTO failures SELECT group_id, {end}, run + {row}, {cohort},
                printf('%016x', abs(random()) % 100000), 5000 FROM copies CROSS JOIN seed;
            INSERT INTO readings SELECT NULL, stored_at, mode, service, agent, tool, signal, {end},
                flagged, reading FROM copies CROSS JOIN readings WHERE id <= {readings};
            UPDATE groups SET last_ns = (SELECT max(end_ns) FROM failures WHERE group_id = id);
        """)


def time_queries(folder: Path) -> None:
    with open_history(folder) as history, closing(sqlite3.connect(folder / FILE_NAME)) as db:
        groups, totals = history.groups(), history.totals()
        (trace_id,) = db.execute(
            "SELECT trace_id FROM runs WHERE id = (SELECT max(id) / 2 FROM runs)"
        ).fetchone()
    print(f"{totals.verdicts}, {len(groups)} groups, {RELEASES} releases\n")
    print("| Query | CPU ms | Wall ms |\n|---|---|---|")
    queries: dict[str, Callable[[History], object]] = {
        "The list of groups": lambda h: h.groups(),
        "The list of groups, for the last day": lambda h: h.groups(Period(START_NS + _WEEK_NS * 6 // 7)),
        "One group": lambda h: h.group(groups[0].id),
        "One run": lambda h: h.trace(trace_id),
        "A page of a group's runs": lambda h: h.runs(RunFilter(group=groups[0].id)),
        "A page of the oldest release's failed runs": lambda h: h.runs(
            RunFilter(release="0", verdict="failed")
        ),
        "A search for a tool that no run called": lambda h: h.runs(RunFilter(tool="absent")),
        "A conversation": lambda h: h.runs(RunFilter(conversation=f"{SEED_RUNS:016x}")),
        "The riskiest runs": lambda h: h.riskiest(),
        "The whole report": lambda h: h.report(MeasureSettings()),
    }
    for name, query in queries.items():
        cpu, wall = time.process_time(), time.perf_counter()
        with open_history(folder) as history:
            query(history)
        print(
            f"| {name} | {(time.process_time() - cpu) * 1e3:.0f} | {(time.perf_counter() - wall) * 1e3:.0f} |"
        )


def print_size(folder: Path, files: list[Path]) -> None:
    with FileEvaluator(files, load_settings()) as evaluator:
        runs = [each.result.evaluation for each in evaluator if each.result.evaluation]
    store(folder, ())
    empty = (folder / FILE_NAME).stat().st_size
    store(folder, runs)
    size, steps = (folder / FILE_NAME).stat().st_size - empty, sum(len(run.steps) for run in runs)
    print(f"{len(runs):,} runs of {steps / len(runs):.1f} steps take {size / len(runs):,.0f} bytes each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        if arguments.files:
            print_size(Path(folder), arguments.files)
        else:
            fill(Path(folder), max(2 * RELEASES, arguments.runs // SEED_RUNS))
            time_queries(Path(folder))


if __name__ == "__main__":
    main()

"""How fast the history stores runs, and answers queries at a million of them.

    python -m benchmarks.paef.queries [--postgres] [--runs N] [FILE...]

A thousand runs are stored as the sidecar stores them, and SQL then copies their rows. `--postgres` starts a
server with its default settings. With trace files, it prints the bytes that each of their runs takes instead.
"""

import argparse
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import sqlalchemy as sa

from otel_paef.config.loading import load_settings
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.results import Evaluation
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.store import feed, shared, sql, tables
from otel_paef.store.history import History
from otel_paef.store.opening import FILE_NAME
from otel_paef.store.report import Period
from otel_paef.store.run_queries import RunFilter
from tests.store.replica import Replica
from tests.support.evaluations import START_NS, traffic
from tests.support.postgres import Postgres, execute

SEED_RUNS = 1000
RELEASES = 20
TIMED_RUNS = 10_000
_servers: list[psutil.Process] = []
_WEEK_NS = 7 * 86_400 * 10**9


def cpu_seconds() -> float:
    """Of this process, and of any PostgreSQL that it started."""
    total = time.process_time()
    for server in _servers:
        for process in (server, *server.children()):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


def store(folder: Path, runs: Iterable[Evaluation]) -> None:
    with Replica(folder) as replica:
        replica.save(*runs)
        replica.watcher.watch()


def with_tokens(run: Evaluation) -> Evaluation:
    used: dict[str, Any] = {"model": "gpt-4o", "input_tokens": 1200, "output_tokens": 80}
    return replace(run, steps=tuple(step if step.tool_state else replace(step, **used) for step in run.steps))


def fill(replica: Replica, copies: int) -> None:
    """Each copy of the seed follows the one before it, and all of them together span a week."""
    length = _WEEK_NS // copies
    replica.save(
        *(
            replace(with_tokens(run), end_ns=START_NS + number * length // SEED_RUNS, release="0", user="0")
            for number, run in enumerate(traffic(SEED_RUNS))
        )
    )
    replica.watcher.watch()
    replica.watcher.resign()
    numbers = sql.json_rows([[number] for number in range(1, copies)], n=sa.BigInteger)
    n, runs, failures = numbers.c.n, tables.runs.c, tables.failures.c

    def text(number: Any) -> Any:
        return sa.cast(number, sa.Text)

    with replica.writer.database.write() as db:
        db.exec_driver_sql("SET LOCAL work_mem = '256MB'" if replica.url else "PRAGMA cache_size = -300000")
        cohorts = db.execute(sa.func.max(tables.cohorts.c.id)).scalar_one()
        last_reading = db.execute(sa.func.max(tables.readings.c.id)).scalar_one()
        steps = {"run": n * SEED_RUNS, "end_ns": n * length, "cohort": n * RELEASES // copies * cohorts}

        def copy(table: sa.Table, seed: Any, **given: Any) -> None:
            columns = {c.name: c + steps[c.name] if c.name in steps else c for c in table.c if not c.computed}
            columns = {name: value for name, value in (columns | given).items() if value is not None}
            rows = sa.select(*columns.values()).select_from(numbers).join(table, sa.true()).where(seed)
            db.execute(table.insert().from_select(list(columns), rows.order_by(n)))

        first_ids = tables.cohorts.c.id
        is_seed = (first_ids <= cohorts) & (n < RELEASES)
        copy(tables.cohorts, is_seed, id=first_ids + n * cohorts, key=None, release=text(n))
        row = runs.id + steps["run"]
        ids = {"id": row, "trace_id": text(row * 2654435761 % 2**40), "conversation": text(row // 5)}
        copy(tables.runs, runs.id <= SEED_RUNS, **ids, score=runs.score - runs.id % 7 / 10)
        copy(tables.records, tables.records.c.run <= SEED_RUNS)
        user = text(10**15 + (failures.run + steps["run"]) * 7919 % 100_000)
        copy(tables.failures, failures.run <= SEED_RUNS, user=user)
        copy(tables.run_tokens, tables.run_tokens.c.run <= SEED_RUNS)
        copy(tables.readings, tables.readings.c.id <= last_reading, id=None)
        last = sa.select(sa.func.max(failures.end_ns)).where(failures.group_id == tables.groups.c.id)
        db.execute(tables.groups.update().values(last_ns=last.scalar_subquery()))
        shared.set_counter(db, tables.runs.name, copies * SEED_RUNS)
        feed.save_cursor(db, feed.end(db))
        if replica.url:
            db.execute(sa.select(sa.func.setval("cohorts_id_seq", RELEASES * cohorts)))
    if replica.url:
        execute(replica.url, "VACUUM ANALYZE")  # as autovacuum would have done on the way


def time_writing(replica: Replica) -> None:
    """Into the full history, 200 runs at a time, as five releases a second give at 1,000 runs a second."""
    runs = [replace(run, end_ns=run.end_ns + _WEEK_NS) for run in traffic(TIMED_RUNS, seed=1)]
    cpu, wall = cpu_seconds(), time.perf_counter()
    for start in range(0, TIMED_RUNS, 200):
        replica.save(*runs[start : start + 200])
    cpu, wall = cpu_seconds() - cpu, time.perf_counter() - wall
    print(f"| Storing 1,000 runs | {cpu / TIMED_RUNS * 1e6:.0f} | {wall / TIMED_RUNS * 1e6:.0f} |")


def time_queries(replica: Replica) -> None:
    with replica.read() as history:
        groups, totals = history.groups(), history.totals()
        trace_id = history.runs(RunFilter(release=str(RELEASES // 2)), 1).runs[0].evaluation.trace_id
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
        "A conversation": lambda h: h.runs(RunFilter(conversation=str(SEED_RUNS))),
        "The riskiest runs": lambda h: h.riskiest(),
        "The whole report": lambda h: h.report(MeasureSettings()),
    }
    for name, query in queries.items():
        cpu, wall = cpu_seconds(), time.perf_counter()
        with replica.read() as history:
            query(history)
        print(f"| {name} | {(cpu_seconds() - cpu) * 1e3:.0f} | {(time.perf_counter() - wall) * 1e3:.0f} |")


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
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        if arguments.files:
            print_size(folder, arguments.files)
            return
        url = None
        if arguments.postgres:
            server = stack.enter_context(Postgres("-c fsync=on"))
            _servers.append(psutil.Process(server.pid))
            url = server.new_url()
        with Replica(folder, url, max_runs=10**9) as replica:
            fill(replica, max(2 * RELEASES, arguments.runs // SEED_RUNS))
        with Replica(folder, url, max_runs=10**9) as replica:
            time_queries(replica)
            time_writing(replica)


if __name__ == "__main__":
    main()

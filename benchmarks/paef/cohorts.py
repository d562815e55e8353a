"""How reports grow with commit hashes as releases, and how often a cohort is named rightly and wrongly.

python -m benchmarks.paef.cohorts
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import orjson
from mcp import Client

from otel_paef.api.mcp_server import mcp_server
from otel_paef.api.queries import Queries
from otel_paef.measures.cohorts import Population
from otel_paef.measures.rates import Sample
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.vocabulary import StepType
from otel_paef.store.records import PreparedRun
from otel_paef.store.settings import HistorySettings
from otel_paef.store.writer import open_writer
from tests.support.evaluations import CHAIN, evaluation

GROUPS, RUNS_PER_RELEASE, TRIALS = 100, 50, 1000


def fill(folder: Path, releases: int, tenants: int) -> None:
    draw = Random(0)
    with open_writer(HistorySettings(), folder) as writer:
        for _ in range(releases):
            release, entries = f"{draw.getrandbits(160):040x}", []
            for _ in range(RUNS_PER_RELEASE):
                run = evaluation(
                    chain=(CHAIN[0], (StepType.EXEC, f"tool_{draw.randrange(GROUPS)}")),
                    fails_at=1 if draw.random() < 0.2 else None,
                    release=release,
                    dimensions={"tenant": str(draw.randrange(tenants))} if tenants else {},
                )
                call = replace(run.steps[0], model="gpt-4o", input_tokens=3000, output_tokens=200)
                entries.append(PreparedRun.of(replace(run, steps=(call, run.steps[1]))))
            writer.save(entries)


def cpu_and_size(query: Callable[[], object]) -> str:
    query()
    start = time.process_time()
    size = len(orjson.dumps(query()))
    return f"{(time.process_time() - start) * 1e3:.0f} ms, {size / 1e3:.0f} kB"


async def what_broke_bytes(queries: Queries) -> int:
    async with Client(mcp_server(queries)) as client:
        return len((await client.call_tool("what_broke", {"limit": 500})).model_dump_json())


def print_growth(releases: int, tenants: int) -> None:
    with TemporaryDirectory() as folder:
        fill(Path(folder), releases, tenants)
        queries = Queries(Path(folder), MeasureSettings())
        report, by = cpu_and_size(queries.report), cpu_and_size(lambda: queries.cohorts(by="release"))
        answer = asyncio.run(what_broke_bytes(queries)) / 1e3
    print(f"| {releases} | {tenants} | {releases * RUNS_PER_RELEASE:,} | {report} | {by} | {answer:.0f} kB |")


def print_naming(tenants: int, runs: int, first_rate: float, rate: float = 0.05) -> None:
    draw, right, wrong = Random(0), 0, 0
    for _ in range(TRIALS):
        failed = [
            sum(draw.random() < (rate if n else first_rate) for _ in range(runs)) for n in range(tenants)
        ]
        parts = [
            ([("tenant", str(n))], Sample(runs, runs, runs, count, count)) for n, count in enumerate(failed)
        ]
        for found in Population(parts).stand_outs(parts):
            is_right = found.value == "0" and first_rate > rate
            right, wrong = right + is_right, wrong + (not is_right)
    print(f"| {tenants} | {runs} | {first_rate:.0%} against {rate:.0%} | {right} | {wrong} |")


def main() -> None:
    print("| Releases | Tenants | Runs | Report | By release | what_broke |\n|---|---|---|---|---|---|")
    for releases, tenants in ((150, 0), (300, 0), (600, 0), (600, 50)):
        print_growth(releases, tenants)
    print(f"\n| Tenants | Runs of each | One tenant's rate | Named rightly, of {TRIALS} | Wrongly |")
    print("|---|---|---|---|---|")
    for tenants, runs in ((3, 200), (100, 100)):
        for first_rate in (0.05, 0.15, 0.25):
            print_naming(tenants, runs, first_rate)


if __name__ == "__main__":
    main()

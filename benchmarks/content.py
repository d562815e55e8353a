"""Measures the bytes and CPU time that kept content takes, and the time to read a run back.

    python -m benchmarks.content FILE... [--mask FILE.py:NAME]

Every run of each trace file is kept, in a temporary SQLite store of its own.
"""

import argparse
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from otel_paef.common.compression import zstd
from otel_paef.content.keeper import Keeper
from otel_paef.content.kept_run import KeptRun
from otel_paef.content.offer import OfferedRun, Standing
from otel_paef.content.opening import FILE_NAME
from otel_paef.content.settings import ContentSettings
from otel_paef.core import stages
from otel_paef.otlp.trace_store import TraceStore
from otel_paef.reports.kept_content import kept_content
from otel_paef.verdicts.settings import EvaluationSettings

_READ_BACK = 20


def measure(path: Path, mask: str | None, folder: Path) -> str:
    offers, runs, sent = [], [], 0
    with closing(TraceStore()) as traces:
        traces.read(path)
        for trace in traces:
            sent += len(data := KeptRun(trace.spans, trace.logs).dump())
            offers.append(OfferedRun(trace.trace_id.hex(), None, Standing.KEPT, 0, 0, zstd.compress(data, 1)))
            if len(runs) < _READ_BACK:
                whole = stages.Trace(trace.trace_id, trace.spans, trace.logs)
                runs.append(stages.evaluate(whole, stages.Context(EvaluationSettings(), b"")).evaluation)
    with closing(Keeper(ContentSettings("1h", max_bytes=1 << 40, mask=mask), folder)) as keeper:
        start, done = time.process_time(), 0
        while done < len(offers):
            done += keeper.keep(offers[done:]).runs
        keeping = (time.process_time() - start) / done
    reading = []
    for run in filter(None, runs):
        start = time.process_time()
        kept_content(folder, run)
        reading.append(time.process_time() - start)
    stored = (folder / FILE_NAME).stat().st_size
    return (
        f"{path.name}: {done} runs, {sent / done / 1e3:,.0f} kB as OTLP and {stored / done / 1e3:,.1f} kB "
        f"stored; {keeping * 1e3:.1f} ms to keep one, {median(reading) * 1e3:.0f} ms to read one"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--mask")
    arguments = parser.parse_args()
    for path in arguments.files:
        with TemporaryDirectory() as folder:
            print(measure(path, arguments.mask, Path(folder)))


if __name__ == "__main__":
    main()

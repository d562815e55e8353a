"""Lists and discards the queues in a data folder, whether or not a sidecar is running on it.

A running sidecar has the spool to itself. It is asked through a file in the folder, and answers in another.
"""

import asyncio
import time
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from otel_paef.common.errors import InputError
from otel_paef.common.outputs import write_whole
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar import folder
from otel_paef.sidecar.spool import backend_table, tables
from otel_paef.sidecar.spool.opening import open_spool
from otel_paef.sidecar.spool.spool import Spool

_REQUEST, _ANSWER = "queues.request", "queues.answer"
_PATIENCE_SECONDS = 30.0


class Queue(BaseModel):
    backend: str
    named: bool
    """Whether the latest start named the backend."""
    spans: int
    logs: int
    metrics: int


_QUEUES = TypeAdapter(list[Queue])


def inspect_queues(data_dir: Path, discard: str = "") -> list[Queue]:
    """The queues as they stand after that of the backend `discard`, if any, is dropped."""
    if not (data_dir / folder.SPOOL).is_file():
        raise InputError(f"there is no spool in {data_dir}. Name the sidecar's folder with --data-dir.")
    try:
        with folder.claim(data_dir), closing(open_spool(data_dir / folder.SPOOL, None)) as db:
            if discard:
                db.execute("BEGIN")
                backend_table.discard(db, discard)
                db.commit()
            return _queues(tables.read_ledger(db), backend_table.absent(db))
    except folder.InUseError:
        return _ask_sidecar(data_dir, discard)


async def answer_request(data_dir: Path, spool: Spool) -> None:
    """The running sidecar's side of `inspect_queues`."""
    try:
        discard = (data_dir / _REQUEST).read_text(errors="replace")
        (data_dir / _REQUEST).unlink()
        if discard:
            await spool.discard(discard)
        answer = _QUEUES.dump_json(_queues(await spool.ledger(), spool.absent))
        await asyncio.to_thread(write_whole, data_dir / _ANSWER, answer)
    except OSError:  # There is no request, or the asker will say that no answer came.
        return


def _ask_sidecar(data_dir: Path, discard: str) -> list[Queue]:
    request, answer = data_dir / _REQUEST, data_dir / _ANSWER
    answer.unlink(missing_ok=True)
    write_whole(request, discard)
    try:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not answer.exists():
            if time.monotonic() > deadline:
                raise InputError(f"the sidecar that uses {data_dir} does not answer. Run this as its user.")
            time.sleep(0.05)
        return _QUEUES.validate_json(answer.read_bytes())
    finally:
        request.unlink(missing_ok=True)
        answer.unlink(missing_ok=True)


def _queues(ledger: tables.Ledger, absent: list[str]) -> list[Queue]:
    queues = []
    for name in sorted({backend for backend, _, _ in ledger if backend}):
        held = backend_table.held(ledger, name)
        if name not in absent or any(held.values()):
            spans, logs, metrics = held[Signal.TRACES], held[Signal.LOGS], held[Signal.METRICS]
            queues.append(
                Queue(backend=name, named=name not in absent, spans=spans, logs=logs, metrics=metrics)
            )
    return queues

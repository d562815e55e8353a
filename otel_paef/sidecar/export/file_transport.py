"""Stands in for a backend: OTLP/JSON lines in numbered files, of which the oldest are deleted."""

import asyncio
import os
from pathlib import Path

from otel_paef.otlp.json_codec import to_json
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.delivery import BackendReply, Disposition
from otel_paef.sidecar.folder import private

_FILES_KEPT = 8


class FileTransport:
    def __init__(self, folder: Path, signal: Signal, max_bytes: int) -> None:
        self._folder = folder
        self._signal = signal
        self._max_bytes = max_bytes

    async def send(self, request: bytes) -> BackendReply:
        try:
            await asyncio.to_thread(self._append, request)
        except OSError as error:
            return BackendReply(Disposition.RETRY, error.strerror or "cannot write")
        return BackendReply(Disposition.DELIVERED)

    async def close(self) -> None:
        pass

    def _append(self, request: bytes) -> None:
        line = to_json(self._signal, request).rstrip(b"\n") + b"\n"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        files = sorted(self._folder.glob(f"{self._signal}-{'[0-9]' * 8}.jsonl"))
        if not files or _mend(files[-1]) + len(line) > self._max_bytes // _FILES_KEPT:
            number = int(files[-1].stem[-8:]) + 1 if files else 1
            files.append(self._folder / f"{self._signal}-{number:08}.jsonl")
        with open(files[-1], "ab", opener=private) as file:
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        total = sum(path.stat().st_size for path in files)
        for oldest in files[:-1]:
            if total <= self._max_bytes:
                break
            total -= oldest.stat().st_size
            oldest.unlink()


def _mend(path: Path) -> int:
    """Cuts off a line that a crash left unfinished, whose spans are still queued. Returns the size."""
    with open(path, "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
            size = file.truncate(path.read_bytes().rfind(b"\n") + 1)
    return size

"""Moves recordings into and out of the test fixtures, where xz keeps them at half the size of gzip."""

import argparse
import gzip
import lzma
import shutil
from pathlib import Path

FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures" / "frameworks"


def pack(folder: Path) -> None:
    FIXTURES.mkdir(exist_ok=True)
    for traces in folder.glob("*.otlp.jsonl.gz"):
        packed = lzma.compress(gzip.decompress(traces.read_bytes()))
        (FIXTURES / traces.name).with_suffix(".xz").write_bytes(packed)
    for truth in folder.glob("*.truth.jsonl"):
        shutil.copy(truth, FIXTURES)


def unpack(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for traces in FIXTURES.glob("*.otlp.jsonl.xz"):
        unpacked = gzip.compress(lzma.decompress(traces.read_bytes()), compresslevel=1)
        (folder / traces.name).with_suffix(".gz").write_bytes(unpacked)
    for truth in FIXTURES.glob("*.truth.jsonl"):
        shutil.copy(truth, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["pack", "unpack"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    (pack if arguments.action == "pack" else unpack)(arguments.folder)

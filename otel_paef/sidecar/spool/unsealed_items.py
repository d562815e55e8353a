"""Recovers the items of a damaged spool of format 1, which have no trailer to say what they are."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from otel_paef.common.compression import zstd
from otel_paef.otlp.wire import Signal, count_items
from otel_paef.sidecar.spool import packing, pages, schema
from otel_paef.sidecar.spool.database import SIGNS_OF_DAMAGE
from otel_paef.sidecar.spool.items import Item


class Row(NamedTuple):
    """What a queue or an open trace says of an item."""

    content: int
    signal: str
    """Empty for a chunk."""
    items: int
    size: int


def recover(
    db: sqlite3.Connection, file: BinaryIO, rows: Sequence[Row], saved: set[int], spare_ids: Iterator[int]
) -> Iterator[Item]:
    """Reads each through the table of contents, or else finds it by its size in pages not yet `saved`."""
    read: set[int] = set()
    missing: defaultdict[int, list[Row]] = defaultdict(list)
    for row in {row.content: row for row in rows}.values():
        try:
            item = schema.format_1_item(db, row.content, row.signal, row.items)
        except (*SIGNS_OF_DAMAGE, MemoryError):
            missing[row.size].append(row)
        else:
            read.add(hash(item.packed))
            yield item
    ambiguous = {size for size, alike in missing.items() if len(alike) > 1}
    for packed in pages.find_unsealed(file, saved) if missing else ():
        with suppress(zstd.ZstdError, ValueError, MemoryError):
            request = packing.unpack([packed])
            if hash(packed) in read or not missing[len(request)]:
                continue
            row = missing[len(request)].pop()
            if not row.signal:
                yield Item(row.content, None, row.items, row.size, packed)
                continue
            # Under an id that no queue has, a batch goes to every backend.
            content = next(spare_ids) if row.size in ambiguous else row.content
            yield Item(content, Signal(row.signal), count_items(request), row.size, packed)

"""The spool's table of the pieces of open traces.

A piece that is stored by itself has a row. A bundle has one row for all its pieces, whose ids are those just
below its own. The row counts the spans that still wait, and has a bit for each piece that does.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from sqlite3 import Connection
from typing import NamedTuple

from otel_paef.sidecar.hold import tables
from otel_paef.sidecar.hold.database import DamageError
from otel_paef.sidecar.hold.items import Item
from otel_paef.sidecar.hold.parts import Outline, PieceRef, Top
from otel_paef.sidecar.hold.pieces import Bundle, Piece, bundled_outlines

Stored = tuple[PieceRef, Outline]
_ROWS_AT_ONCE = 100


class LoadedPiece(NamedTuple):
    """A piece as it is read back from the spool."""

    spans: int
    """0 for log records."""
    attempts: int
    packed: bytes


class PieceReader:
    """Reads pieces within one transaction, and each bundle only once."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._bundles: dict[int, tuple[int, LoadedPiece]] = {}

    def read(self, piece: PieceRef) -> LoadedPiece | None:
        """None if it is gone. A piece that is in a bundle comes as that whole bundle."""
        if not piece.bundle:
            query = "SELECT spans, attempts, size FROM pieces WHERE content = ?"
            if not (row := self._db.execute(query, (piece.id,)).fetchone()):
                return None
            spans, attempts, size = row
            return LoadedPiece(spans, attempts, tables.read_item(self._db, piece.id, spans, size))
        if piece.bundle not in self._bundles:
            waiting, spans = _bundle_state(self._db, piece.bundle)
            packed = tables.sound_item(self._db, piece.bundle).packed if waiting else b""
            self._bundles[piece.bundle] = waiting, LoadedPiece(spans, 0, packed)
        waiting, loaded = self._bundles[piece.bundle]
        return loaded if waiting & bit_of(piece) else None


def insert_piece(db: Connection, content: int, piece: Piece) -> Stored:
    """Whether it is plain is not stored, so after a restart a worker looks again."""
    outline = piece.outline
    tables.insert_item(db, Item(content, None, outline.spans, outline.size, piece.packed))
    db.execute("INSERT INTO pieces VALUES (?, 0, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)", (content, *outline[:-1]))
    return PieceRef(content, outline.spans, outline.size), outline


def insert_bundle(db: Connection, ids: Iterator[int], bundle: Bundle) -> list[Stored]:
    content = next(islice(ids, len(bundle.outlines), None))
    spans = sum([outline.spans for outline in bundle.outlines])
    insert_packed_bundle(db, Item(content, None, spans, bundle.size, bundle.packed), len(bundle.outlines))
    return pieces_of(content, bundle.outlines)


def insert_packed_bundle(db: Connection, item: Item, traces: int) -> None:
    tables.insert_item(db, item)
    waiting = (1 << traces) - 1
    db.execute(
        "INSERT INTO pieces VALUES (?, 0, x'', ?, ?, 0, x'', x'', x'', ?, ?)",
        (item.id, item.items, item.size, waiting, checksum(item.id, waiting, item.items)),
    )


def pieces_of(bundle: int, outlines: list[Outline]) -> list[Stored]:
    numbered = enumerate(outlines, bundle - len(outlines))
    return [(PieceRef(piece, outline.spans, outline.size, bundle), outline) for piece, outline in numbered]


def bit_of(piece: PieceRef) -> int:
    return 1 << (piece.bundle - 1 - piece.id)


def checksum(bundle: int, waiting: int, spans: int) -> int:
    """Of what changes in a bundle's row, which the checksum of its bytes cannot cover."""
    return bundle + waiting + spans


def note_attempt(db: Connection, pieces: Iterable[PieceRef]) -> None:
    """On the first piece that has a row to itself."""
    if piece := next((piece for piece in pieces if not piece.bundle), None):
        db.execute("UPDATE pieces SET attempts = attempts + 1 WHERE content = ?", (piece.id,))


def remove(db: Connection, pieces: Iterable[PieceRef]) -> int:
    """Returns how many of them were there. A bundle is erased with the last of its pieces."""
    own: list[tuple[int]] = []
    bundled: dict[int, list[PieceRef]] = {}
    for piece in pieces:
        if piece.bundle:
            bundled.setdefault(piece.bundle, []).append(piece)
        else:
            own.append((piece.id,))
    removed = db.executemany("DELETE FROM pieces WHERE content = ?", own).rowcount if own else 0
    for bundle, its in bundled.items():
        waiting, spans = _bundle_state(db, bundle)
        for piece in its:
            if waiting & (bit := bit_of(piece)):
                waiting, spans, removed = waiting ^ bit, spans - piece.spans, removed + 1
        if waiting:
            update = "UPDATE pieces SET waiting = ?, spans = ?, checksum = ? WHERE content = ?"
            db.execute(update, (waiting, spans, checksum(bundle, waiting, spans), bundle))
        else:
            db.execute("DELETE FROM pieces WHERE content = ?", (bundle,))
    return removed


def some_after(db: Connection, after: int) -> list[Stored]:
    """The pieces of the next few rows, in the order of those rows. Empty past the last."""
    rows = db.execute(
        "SELECT content, waiting, trace_id, spans, size, top, span_ids, parent_ids, "
        "ifnull(CAST(turn AS BLOB), x'') FROM pieces WHERE content > ? ORDER BY content LIMIT ?",
        (after, _ROWS_AT_ONCE),
    ).fetchall()
    found: list[Stored] = []
    for content, waiting, trace_id, spans, size, top, *ids in rows:
        if waiting is None:
            found.append((PieceRef(content, spans, size), Outline(trace_id, spans, size, Top(top), *ids)))
        else:
            outlines = bundled_outlines(tables.sound_item(db, content).packed)
            found += [stored for stored in pieces_of(content, outlines) if waiting & bit_of(stored[0])]
    return found


def _bundle_state(db: Connection, bundle: int) -> tuple[int, int]:
    """The bits of its pieces that wait, and how many spans these have. Both are 0 if it is gone."""
    row = db.execute("SELECT waiting, spans, checksum FROM pieces WHERE content = ?", (bundle,)).fetchone()
    if row and row[2] != checksum(bundle, *row[:2]):
        raise DamageError("an open trace's record is garbled")
    return row[:2] if row else (0, 0)

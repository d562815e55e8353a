"""The tables of kept content, format 1. In PostgreSQL they stand beside the history's."""

import sqlalchemy as sa

from otel_paef.store.tables import required

VERSION = 1
metadata = sa.MetaData()

about = sa.Table(
    "content_format",
    metadata,
    required("version", sa.Integer),
    required("salt", sa.LargeBinary),  # It keys the users' hashes, so `forget` needs no key.
    required("bytes", sa.BigInteger),
)
runs = sa.Table(
    "content_runs",
    metadata,
    sa.Column("trace_id", sa.Text, primary_key=True),
    sa.Column("user_hash", sa.Text),
    required("standing", sa.Integer),
    required("end_ns", sa.BigInteger),
    required("kept_at", sa.Double),
    required("expires_at", sa.Double),
    required("digests", sa.LargeBinary),  # of its shared pieces, end to end
    required("body", sa.LargeBinary),
    sa.Index("content_runs_by_user", "user_hash"),
    sa.Index("content_runs_by_standing", "standing", "kept_at"),
    sa.Index("content_runs_by_expiry", "expires_at"),
)
pieces = sa.Table(
    "content_pieces",
    metadata,
    sa.Column("digest", sa.LargeBinary, primary_key=True),
    required("uses", sa.Integer),
    required("body", sa.LargeBinary),
)
forgotten = sa.Table(
    "content_forgotten",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),  # a trace's id, or a user's hash
    required("at", sa.Double),
)

"""The few pieces of SQL that SQLite and PostgreSQL spell differently."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

Row = Mapping[str, Any]
Merge = Callable[[Any, Any], Row]
"""From a table's stored columns and the incoming ones, the values to keep."""


class _Spelled(FunctionElement[Any]):
    inherit_cache = True
    spellings: Mapping[str, str]


@compiles(_Spelled)
def _spell(element: _Spelled, compiler: SQLCompiler, **options: Any) -> str:
    arguments = [compiler.process(each, **options) for each in element.clauses]
    return element.spellings[compiler.dialect.name].format(*arguments)


def _function(name: str, kind: Any, *, sqlite: str, postgresql: str) -> Callable[..., sa.ColumnElement[Any]]:
    spellings = {"sqlite": sqlite, "postgresql": postgresql}
    return type(
        name, (_Spelled,), {"inherit_cache": True, "name": name, "type": kind, "spellings": spellings}
    )


least = _function("least", sa.BigInteger(), sqlite="min({}, {})", postgresql="least({}, {})")
greatest = _function("greatest", sa.BigInteger(), sqlite="max({}, {})", postgresql="greatest({}, {})")
total = _function("total", sa.BigInteger(), sqlite="sum({})", postgresql="CAST(sum({}) AS BIGINT)")
"""The sum of integers, which PostgreSQL would make a decimal."""
joined = _function("joined", sa.Text(), sqlite="group_concat({})", postgresql="string_agg({}, ',')")
position = _function("position", sa.Integer(), sqlite="instr({}, {})", postgresql="strpos({}, {})")
clock = _function(
    "clock",
    sa.Double(),
    sqlite="((julianday('now') - 2440587.5) * 86400)",
    postgresql="CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)",
)
"""Seconds since 1970 by the database's clock, which all replicas share."""
unindexed = _function("unindexed", sa.types.NullType(), sqlite="+{}", postgresql="{}")
"""A column whose index SQLite must not use. It has no statistics, and so can choose badly."""
_elements = _function(
    "elements",
    sa.types.NullType(),
    sqlite="json_each({})",
    postgresql="jsonb_array_elements(CAST({} AS JSONB))",
)
_item = _function("item", sa.Text(), sqlite="json_extract({}, '$[{}]')", postgresql="({} ->> {})")


def json_rows(rows: Sequence[Sequence[Any]], **columns: Any) -> sa.Subquery:
    """A list of tuples as a table with these columns and types. It is one parameter, however long."""
    source = _elements(sa.literal(orjson.dumps(rows).decode())).table_valued("value")
    return sa.select(
        *(
            sa.cast(_item(source.c.value, sa.literal_column(str(index))), kind).label(name)
            for index, (name, kind) in enumerate(columns.items())
        )
    ).subquery()


def insert(db: sa.Connection, table: sa.Table, rows: Sequence[Row]) -> None:
    """Adds any number of rows, which have the same keys."""
    if rows:
        db.execute(_insert(table), rows)


def upsert(
    db: sa.Connection,
    table: sa.Table,
    rows: Sequence[Row],
    merge: Merge | None = None,
    key: str | None = None,
) -> None:
    """Adds rows, or changes those that exist: by `merge`, or else to the values given.

    `key` names a unique column to use in place of the primary key. The statement is cached by `merge`,
    so pass a function that is defined once.
    """
    if rows:
        db.execute(_upsert(db.dialect.name, table, tuple(rows[0]), merge, key), rows)


def keep_stored(stored: Any, new: Any) -> Row:
    """The merge that changes nothing."""
    return {}


@cache
def _insert(table: sa.Table) -> sa.Insert:
    return table.insert()


@cache
def _upsert(
    dialect: str, table: sa.Table, given: tuple[str, ...], merge: Merge | None, key: str | None
) -> Any:
    statement = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    new, keys = statement.excluded, [key] if key else table.primary_key.columns.keys()
    values = merge(table.c, new) if merge else {name: new[name] for name in given if name not in keys}
    if not values:
        return statement.on_conflict_do_nothing()
    return statement.on_conflict_do_update(index_elements=keys, set_=values)

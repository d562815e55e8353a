"""Renames and merges named problems, in the caller's write transaction."""

import sqlalchemy as sa

from otel_paef.common.errors import InputError
from otel_paef.model.problem import MAX_REMEDY_CHARS, MAX_TITLE_CHARS, NamedProblem
from otel_paef.store import mutes, problems, saving, sql
from otel_paef.store.tables import failures, groups


def rename(db: sa.Connection, problem: NamedProblem, title: str, remedy: str | None) -> NamedProblem:
    """Gives a problem a new title. A remedy of None leaves that as it is."""
    title, remedy = (" ".join(text.split()) for text in (title, problem.remedy if remedy is None else remedy))
    if not (0 < len(title) <= MAX_TITLE_CHARS and len(remedy) <= MAX_REMEDY_CHARS):
        raise InputError(
            f"a title has 1 to {MAX_TITLE_CHARS} characters, and a remedy at most {MAX_REMEDY_CHARS}"
        )
    if not (title + remedy).isprintable():
        raise InputError("a title or a remedy cannot hold control characters")
    renamed = problem._replace(title=title, remedy=remedy)
    _restate(db, problem.id, renamed)
    db.execute(groups.update().where(groups.c.id == problem.id).values(title=title, remedy=remedy))
    return renamed


def merge(db: sa.Connection, problem: NamedProblem, into: NamedProblem) -> None:
    """Merges a problem into another. `into` keeps its id, its words and its mute."""
    if problem == into:
        return
    if (problem.service, problem.agent) != (into.service, into.agent):
        raise InputError(f"{problem.id} and {into.id} are problems of two agents, so they cannot be merged")
    merged = db.execute(sa.select(groups).where(groups.c.id == problem.id)).one()
    _restate(db, problem.id, into)
    db.execute(groups.delete().where(groups.c.id == problem.id))
    times = {
        "first_ns": sql.least(groups.c.first_ns, merged.first_ns),
        "last_ns": sql.greatest(groups.c.last_ns, merged.last_ns),
    }
    db.execute(groups.update().where(groups.c.id == into.id).values(times))
    mutes.unmute(db, problem.id)


def _restate(db: sa.Connection, edited_id: str, problem: NamedProblem) -> None:
    problems.record_edit(db, edited_id, problem)
    ids = db.scalars(sa.select(failures.c.run).where(failures.c.group_id == edited_id)).all()
    for start in range(0, len(ids), saving.BATCH):
        saving.rewrite(db, saving.stored_runs(db, ids[start : start + saving.BATCH]))

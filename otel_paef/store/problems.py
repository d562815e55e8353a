"""The judge's named problems in the history, and what people have renamed or merged.

A problem is its row in `groups`. An edit rewrites its stored runs, and is kept for those still to come.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from otel_paef.model.finding import JUDGE, Finding
from otel_paef.model.group import Group
from otel_paef.model.problem import NamedProblem, StoredProblems
from otel_paef.model.results import Evaluation
from otel_paef.store import corrections, sql
from otel_paef.store.records import PreparedRun
from otel_paef.store.tables import groups, problem_edits

_NAMED = sa.select(*(groups.c[name] for name in NamedProblem._fields), groups.c.stored_at).where(
    groups.c.rule == JUDGE, groups.c.fingerprint == groups.c.id
)
_EDITS = sa.select(problem_edits.c.edited_id, *(problem_edits.c[name] for name in NamedProblem._fields))


def stored_problems(
    db: sa.Connection, named: sa.Executable = _NAMED, edits: sa.Executable = _EDITS
) -> StoredProblems:
    return StoredProblems({NamedProblem(*row[:-1]): row[-1] for row in db.execute(named)}, _edits(db, edits))


def problems_of(db: sa.Connection, agent: tuple[str, str], most: int) -> StoredProblems:
    """The latest problems of one service's agent."""
    named, edits = (
        query.where(table.c.service == agent[0], table.c.agent == agent[1])
        for query, table in ((_NAMED, groups), (_EDITS, problem_edits))
    )
    return stored_problems(db, named.order_by(groups.c.stored_at.desc()).limit(most), edits)


def named_problem(db: sa.Connection, group: str) -> NamedProblem | None:
    row = db.execute(_NAMED.where(groups.c.id == group)).first()
    return NamedProblem(*row[:-1]) if row else None


def record_edit(db: sa.Connection, edited_id: str, problem: NamedProblem) -> None:
    """Records that an id, and all that were merged into it, stand for `problem` from now on."""
    db.execute(problem_edits.update().where(problem_edits.c.id == edited_id).values(problem._asdict()))
    sql.upsert(db, problem_edits, [{"edited_id": edited_id, **problem._asdict()}])
    corrections.note_change(db)  # A guideline may quote its title.


def as_edited(db: sa.Connection, entries: Sequence[PreparedRun]) -> list[PreparedRun]:
    """The runs, each with its problem's present id, title and remedy."""
    ids = [set(_problems_in(entry.digest.run)) for entry in entries]
    if not any(ids):
        return list(entries)
    edits = _edits(db, _EDITS.where(problem_edits.c.edited_id.in_(set().union(*ids))))
    return [
        entry if own.isdisjoint(edits) else PreparedRun.of(_edited(entry.digest.run, edits))
        for entry, own in zip(entries, ids, strict=True)
    ]


def _edits(db: sa.Connection, query: sa.Executable) -> dict[str, NamedProblem]:
    return {row[0]: NamedProblem(*row[1:]) for row in db.execute(query)}


def _problems_in(run: Evaluation) -> Iterable[str]:
    if run.judge_chance is not None:
        yield from (group.id for group in run.muted if group.is_named)
        yield from (f.code for step in run.steps for f in step.findings if f.rule == JUDGE and f.code)


def _edited(run: Evaluation, edits: Mapping[str, NamedProblem]) -> Evaluation:
    def finding(found: Finding) -> Finding:
        return found.named(edits[found.code]) if found.code in edits else found

    def group(muted: Group) -> Group:
        if not (problem := edits.get(muted.id)):
            return muted
        return muted._replace(fingerprint=problem.id, title=problem.title, remedy=problem.remedy)

    steps = tuple(replace(step, findings=tuple(map(finding, step.findings))) for step in run.steps)
    return replace(run, steps=steps, muted=tuple(map(group, run.muted)))

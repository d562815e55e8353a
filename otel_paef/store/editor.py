"""The few changes that a user can make to the history."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from otel_paef.common.errors import InputError
from otel_paef.measures.readings import Subject
from otel_paef.model.problem import NamedProblem
from otel_paef.model.results import Evaluation
from otel_paef.store import (
    fixes,
    mutes,
    opening,
    problem_edits,
    problems,
    saving,
    shared,
    tables,
)
from otel_paef.store.errors import NotFoundError, no_such_group, no_such_trace
from otel_paef.store.former_ids import look_up_id
from otel_paef.store.label import MAX_NOTE, Label
from otel_paef.store.report import (
    Grade,
)
from otel_paef.store.settings import Location
from otel_paef.store.watch_state import WatchState, key_fingerprint
from otel_paef.store.writer import REPLICAS_KEY


class Editor:
    """Labels runs, mutes groups, edits named problems and discards baselines.

    A running sidecar takes up these changes within about a second.
    """

    def __init__(self, db: sa.Connection) -> None:
        self._db = db

    def label(
        self, trace_id: str, grade: Grade | None, root_causes: Iterable[str] = (), note: str | None = None
    ) -> Label:
        """Replaces the trace's label, or with None removes it. Steps go by span id or by number."""
        if not (stored := saving.runs_of(self._db, trace_id)):
            raise no_such_trace(trace_id)
        blamed = frozenset(_span_of(step, [run.entry.digest.run for run in stored]) for step in root_causes)
        if blamed and grade != "bad":
            raise InputError("only a run that is labelled bad has a root cause")
        if note and (grade is None or len(note) > MAX_NOTE):
            raise InputError(
                f"a note goes with the label good or bad, and has at most {MAX_NOTE:,} characters"
            )
        failed = None if grade is None else grade == "bad"
        label = Label(trace_id=trace_id, failed=failed, root_cause_span_ids=blamed, note=note)
        saving.save_label(self._db, stored, label, time.time())
        return label

    def keep(self, label: Label) -> bool:
        """Stores a label from a file. Returns False if its trace is not in the history."""
        if stored := saving.runs_of(self._db, label.trace_id):
            saving.save_label(self._db, stored, label, time.time())
        return bool(stored)

    def admit_key(self, key: bytes) -> None:
        """Makes this the hash key that replicas must have when they start."""
        shared.set_value(self._db, REPLICAS_KEY, key_fingerprint(key))

    def mute(self, group: str) -> str:
        """Mutes a group, and returns its title."""
        group, title = self._known(group)
        mutes.mute(self._db, group)
        return title

    def mark_fixed(self, group: str, release: str | None) -> str:
        """Marks a group as fixed, or with None takes the mark off. Returns the group's title."""
        if release is not None and not 0 < len(release := release.strip()) <= fixes.MAX_RELEASE:
            raise InputError(f"a release's name has from 1 to {fixes.MAX_RELEASE} characters")
        group, title = self._known(group)
        fixes.mark(self._db, group, release)
        return title

    def _known(self, group: str) -> tuple[str, str]:
        """A group's current id and its title."""
        group = look_up_id(self._db, group)
        title = self._db.scalar(sa.select(tables.groups.c.title).where(tables.groups.c.id == group))
        if title is None:
            raise no_such_group(group)
        return group, title

    def unmute(self, group: str) -> bool:
        """Unmutes a group. Returns False if it stays muted, as the sidecar's settings list it too."""
        group = look_up_id(self._db, group)
        was_muted = mutes.unmute(self._db, group)
        if group in mutes.muted(self._db):
            return False
        if not was_muted:
            raise NotFoundError(f"the group {group} is not muted")
        return True

    def rename(self, group: str, title: str, remedy: str | None = None) -> NamedProblem:
        return problem_edits.rename(self._db, self._problem(group), title, remedy)

    def merge(self, group: str, into: str) -> NamedProblem:
        """Merges two problems, and returns the one that stays."""
        problem_edits.merge(self._db, self._problem(group), kept := self._problem(into))
        return kept

    def _problem(self, group: str) -> NamedProblem:
        if problem := problems.named_problem(self._db, group := look_up_id(self._db, group)):
            return problem
        if self._db.scalar(sa.select(sa.exists().where(tables.groups.c.id == group))):
            raise InputError(
                f"{group} is not a named problem of the judge, so it cannot be renamed or merged"
            )
        raise no_such_group(group)

    def relearn(self, service: str | None, agent: str | None, tool: str | None) -> list[Subject]:
        """Discards the baselines that match, and returns whose they were. None matches any name."""
        return WatchState(self._db).ask_to_relearn(service, agent, tool)


@contextmanager
def edit_history(location: Location) -> Iterator[Editor]:
    """Opens the history for changes.

    Commits on leaving. The sidecar's own writes wait meanwhile, so leave soon.
    """
    with opening.opened(location, to_change=True) as db:
        yield Editor(db)


def _span_of(step: str, runs: list[Evaluation]) -> str:
    names = {each.span_id: each.span_id for run in runs for each in run.steps}
    if len(runs) == 1:  # Each run numbers its steps from 1.
        names |= {str(number): each.span_id for number, each in enumerate(runs[0].steps, 1)}
    if span_id := names.get(step.strip().lower().removeprefix("0x")):
        return span_id
    raise InputError(
        f"this run has no step {step[:40]!r}; `otel-paef show {runs[0].trace_id}` lists its steps"
    )

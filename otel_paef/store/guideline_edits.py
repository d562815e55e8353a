"""Adds, rewords and removes guidelines, in the caller's write transaction."""

import time

import sqlalchemy as sa

from otel_paef.common.errors import InputError
from otel_paef.common.text import printable
from otel_paef.judge.guidelines import MAX_CHARS, MAX_GUIDELINES, Guideline, guideline_id, in_use
from otel_paef.measures.readings import Subject
from otel_paef.model.results import Agent
from otel_paef.store import corrections, sql
from otel_paef.store.errors import NotFoundError
from otel_paef.store.label import MAX_NOTE
from otel_paef.store.tables import cohorts, guidelines
from otel_paef.store.teaching import all_guidelines

_NAMED_AGENTS = 5


def known_agents(db: sa.Connection) -> list[Agent]:
    return sorted(map(tuple, db.execute(sa.select(cohorts.c.service, cohorts.c.agent).distinct())))


def is_named(agent: Agent, service: str | None, name: str | None) -> bool:
    """Whether an agent has these names. None matches any name."""
    return service in (None, agent[0]) and name in (None, agent[1])


def add(db: sa.Connection, service: str | None, name: str | None, text: str) -> tuple[Agent, Guideline]:
    known = known_agents(db)
    agents = [agent for agent in known if is_named(agent, service, name)]
    if len(agents) != 1:
        names = "; ".join(printable(str(Subject(*agent)), 80) for agent in (agents or known)[:_NAMED_AGENTS])
        if agents:
            raise InputError(f"say which agent the guideline is for, by its name or its service: {names}")
        raise NotFoundError(f"the history has no run of that agent. It has: {names or 'none'}")
    text = _checked(text)
    return _write(db, agents[0], Guideline(guideline_id(agents[0], "written", text), text, "written"))


def reword(db: sa.Connection, key: str, text: str) -> tuple[Agent, Guideline]:
    agent, found = _find(db, key)
    return _write(db, agent, Guideline(found.id, _checked(text), "written", found.trace_id))


def remove(db: sa.Connection, key: str) -> tuple[Agent, Guideline]:
    """Removes a guideline. The label behind it stays, and teaches again if it is changed."""
    agent, found = _find(db, key)
    if found.trace_id:
        _store(db, agent, found._replace(text=""))
    else:
        db.execute(guidelines.delete().where(guidelines.c.id == found.id))
        corrections.note_change(db)
    return agent, found


def _find(db: sa.Connection, key: str) -> tuple[Agent, Guideline]:
    for agent, listed in all_guidelines(db).items():
        for each in listed:
            if each.id == key.strip().lower():
                return agent, each
    raise NotFoundError(
        f"the history has no guideline {printable(key, 40)}; `otel-paef guidelines` lists them"
    )


def _checked(text: str) -> str:
    if not 0 < len(text := text.strip().encode(errors="replace").decode()) <= MAX_NOTE:
        raise InputError(f"a guideline has from 1 to {MAX_NOTE:,} characters")
    return text


def _write(db: sa.Connection, agent: Agent, guideline: Guideline) -> tuple[Agent, Guideline]:
    """Stores a guideline that a person wrote.

    What a person wrote never pushes out something else that they wrote.
    """
    others = (each for each in all_guidelines(db).get(agent, ()) if each.id != guideline.id)
    written = [guideline, *(each for each in others if each.source == "written")]
    if len(in_use(written)) < len({each.text for each in written}):
        raise InputError(
            f"an agent has at most {MAX_GUIDELINES} guidelines, of {MAX_CHARS:,} characters in all; "
            "remove or shorten one first"
        )
    _store(db, agent, guideline)
    return agent, guideline


def _store(db: sa.Connection, agent: Agent, guideline: Guideline) -> None:
    row = {"id": guideline.id, "service": agent[0], "agent": agent[1], "stored_at": time.time()}
    sql.upsert(db, guidelines, [row | {"text": guideline.text, "trace_id": guideline.trace_id}])
    corrections.note_change(db)

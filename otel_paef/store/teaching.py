"""Reads what the history teaches the judge: each agent's guidelines, and its fitted threshold."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import orjson
import sqlalchemy as sa
from pydantic import TypeAdapter

from otel_paef.judge.corrections import Correction
from otel_paef.judge.fitted_threshold import fit_threshold
from otel_paef.judge.guidelines import Guideline, guidelines_of, in_use
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.teaching import AgentTeaching, Teaching
from otel_paef.model.problem import NamedProblem
from otel_paef.model.results import Agent
from otel_paef.store import shared
from otel_paef.store.problems import problems_of
from otel_paef.store.records import parse
from otel_paef.store.report import AgentThreshold
from otel_paef.store.tables import corrections, guidelines

_LATEST_LABELS = 1000
_LATEST_NOTES = 200
_IN_USE = "fitted thresholds"


def teaching(db: sa.Connection, judge: JudgeSettings) -> Teaching:
    found = {}
    for agent, labelled, listed in _each_agent(db):
        is_set = not judge.agent_thresholds.keys().isdisjoint(agent)
        fitted = None if is_set else fit_threshold(labelled[:_LATEST_LABELS], judge.reader, judge.threshold)
        if listed or fitted:
            found[agent] = AgentTeaching(tuple(in_use(listed)), fitted)
    return found


def all_guidelines(db: sa.Connection) -> dict[Agent, list[Guideline]]:
    """Each agent's guidelines, even those for which a prompt has no room."""
    return {agent: listed for agent, _, listed in _each_agent(db) if listed}


def publish_thresholds(db: sa.Connection, used: list[AgentThreshold]) -> None:
    """Stores the fitted thresholds that `serve` uses.

    Whether one is in use depends on `serve`'s settings, which a reader of the history may not have.
    """
    shared.set_value(db, _IN_USE, orjson.dumps(used, default=list).decode() if used else None)


def thresholds_in_use(db: sa.Connection) -> tuple[AgentThreshold, ...]:
    text = shared.get_value(db, _IN_USE)
    return parse(TypeAdapter(tuple[AgentThreshold, ...]), text) if text else ()


def _each_agent(db: sa.Connection) -> Iterator[tuple[Agent, list[Correction], list[Guideline]]]:
    written = defaultdict[Agent, list[Guideline]](list)
    for row in db.execute(sa.select(guidelines).order_by(guidelines.c.stored_at.desc(), guidelines.c.id)):
        written[row.service, row.agent].append(Guideline(row.id, row.text, "written", row.trace_id))
    agents = map(tuple, db.execute(sa.select(corrections.c.service, corrections.c.agent).distinct()))
    for agent in sorted({*agents, *written}):
        labelled = _latest(db, agent)
        yield agent, labelled, guidelines_of(agent, labelled, written[agent])


def _latest(db: sa.Connection, agent: Agent) -> list[Correction]:
    """An agent's latest corrections, newest first. A note is not pushed out by labels that have none."""
    c = corrections.c
    query = sa.select(c.correction).where(c.service == agent[0], c.agent == agent[1])
    query = query.order_by(c.stored_at.desc(), c.trace_id.desc())
    texts = db.scalars(query.limit(_LATEST_LABELS)).all()
    if len(texts) == _LATEST_LABELS:
        texts = [*dict.fromkeys((*texts, *db.scalars(query.where(c.has_note).limit(_LATEST_NOTES))))]
    edits = problems_of(db, agent, 0).edited
    return [_as_edited(Correction(**orjson.loads(text)), edits) for text in texts]


def _as_edited(correction: Correction, edits: Mapping[str, NamedProblem]) -> Correction:
    problem = edits.get(correction.problem)
    return correction._replace(problem=problem.id, fault=problem.title) if problem else correction

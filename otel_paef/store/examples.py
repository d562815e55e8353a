"""The stored runs that the risk can learn from: those with a label, an outcome or the judge's verdict."""

from typing import NamedTuple

import sqlalchemy as sa

from otel_paef.model.finding import DOUBTFUL, JUDGE
from otel_paef.model.results import Evaluation
from otel_paef.risk.examples import MAX_EXAMPLES, Example
from otel_paef.store.records import decode_if_valid
from otel_paef.store.tables import TO_LEARN_FROM, cohorts, records, runs

_IS_LABELLED = sa.text(TO_LEARN_FROM)
_COUNTS = sa.select(
    sa.func.count(),
    sa.func.count(runs.c.grade),
    sa.func.count().filter(runs.c.grade == "bad"),
    sa.func.max(runs.c.id),
).where(_IS_LABELLED)


class LabelCounts(NamedTuple):
    """A summary of the labelled runs, which changes when a label is added, turned round or removed."""

    runs: int = 0
    graded: int = 0
    bad: int = 0
    latest_row: int | None = None


def count_labels(db: sa.Connection) -> LabelCounts:
    return LabelCounts(*db.execute(_COUNTS).one())


def stored_examples(db: sa.Connection) -> list[Example]:
    """At most `MAX_EXAMPLES`, shared among the agents: the latest graded runs, then the judged ones."""
    rank = sa.func.row_number().over(
        partition_by=(cohorts.c.service, cohorts.c.agent), order_by=(runs.c.grade.is_(None), runs.c.id.desc())
    )
    labelled = (
        sa.select(runs.c.id, runs.c.grade).join(cohorts, cohorts.c.id == runs.c.cohort).where(_IS_LABELLED)
    )
    chosen = labelled.order_by(rank, runs.c.id.desc()).limit(MAX_EXAMPLES).subquery()
    query = sa.select(records.c.record, chosen.c.grade).join(chosen, chosen.c.id == records.c.run)
    examples = []
    for record, grade in db.execute(query.order_by(chosen.c.id)).all():
        if (run := decode_if_valid(record)) is None:
            continue
        failed = grade == "bad" if grade else _judge_fails(run)
        if example := Example.of(run, failed, by_judge=not grade):
            examples.append(example)
    return examples


def _judge_fails(run: Evaluation) -> bool:
    """Whether the judge alone fails the run.

    The run's own verdict would not do: it includes the rules' findings, which are features.
    """
    return any(f.rule == JUDGE and f.score < DOUBTFUL for step in run.steps for f in step.findings)

"""The stored runs that the risk can learn from: those with a label, an outcome or the judge's verdict."""

import sqlite3
from typing import NamedTuple

from otel_paef.model.finding import DOUBTFUL, JUDGE
from otel_paef.model.results import Evaluation
from otel_paef.risk.examples import MAX_EXAMPLES, Example
from otel_paef.store import records

_LABELLED = "runs INDEXED BY runs_to_learn_from"
_IS_LABELLED = "(grade IS NOT NULL OR judged)"


class LabelCounts(NamedTuple):
    """A summary of the labelled runs, which changes when a label is added, turned round or removed."""

    runs: int = 0
    graded: int = 0
    bad: int = 0
    latest_row: int | None = None


def count_labels(db: sqlite3.Connection) -> LabelCounts:
    counts = "count(*), count(grade), count(*) FILTER (WHERE grade = 'bad'), max(id)"
    return LabelCounts(*db.execute(f"SELECT {counts} FROM {_LABELLED} WHERE {_IS_LABELLED}").fetchone())


def stored_examples(db: sqlite3.Connection) -> list[Example]:
    """At most `MAX_EXAMPLES`, shared among the agents: the latest graded runs, then the judged ones."""
    rows = db.execute(
        f"""SELECT runs.id, grade FROM {_LABELLED} JOIN cohorts ON cohorts.id = cohort WHERE {_IS_LABELLED}
            ORDER BY row_number() OVER (PARTITION BY service, agent ORDER BY grade IS NULL, runs.id DESC)
            LIMIT ?""",
        (MAX_EXAMPLES,),
    )
    examples = []
    for row, grade in sorted(rows):
        (record,) = db.execute("SELECT record FROM records WHERE run = ?", (row,)).fetchone()
        run = records.decode(record)
        failed = grade == "bad" if grade else _judge_fails(run)
        if example := Example.of(run, failed, by_judge=not grade):
            examples.append(example)
    return examples


def _judge_fails(run: Evaluation) -> bool:
    """The run's own verdict would not do: it includes the rules' findings, which are features."""
    return any(f.rule == JUDGE and f.score < DOUBTFUL for step in run.steps for f in step.findings)

"""Runs as the page reads them (assets/runs.js), from a saved file or from the server.

Records are rows under one list of field names, and each text is stored once, which keeps a report on ten
thousand runs to a few megabytes.
"""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple, get_args

from otel_paef.model.digest import digest_of
from otel_paef.model.finding import Finding
from otel_paef.model.group import Group
from otel_paef.model.grouping import root_cause_groups
from otel_paef.model.places import places
from otel_paef.model.results import Evaluation, StepResult
from otel_paef.model.vocabulary import EdgeEvidence, TraceVerdict
from otel_paef.reports.html.shapes import members, plain
from otel_paef.reports.legible import legible
from otel_paef.store.report import StoredRun
from otel_paef.store.rows import as_labelled
from otel_paef.store.run_queries import filters_passed

Row = list[Any]
_Texts = dict[str | None, int]


class _OfRun(NamedTuple):
    """What is worked out for a run. Here and below, times are milliseconds and steps go by their index."""

    counts_as: TraceVerdict
    """Its verdict, unless a label overrules it."""
    start_ms: int
    end_ms: int
    duration: float
    tokens: int | None
    cascade_score: float | None
    root_cause: int | None
    suspect: int | None
    filters: list[int]
    """Those that find it, as indexes of texts."""
    group_rows: list[Row]
    step_rows: list[Row]


class _OfStep(NamedTuple):
    """What is worked out for a step."""

    tool: str
    """The one that it ran, or those that it asked for."""
    group: str | None
    start: float
    duration: float
    uses: list[tuple[int, EdgeEvidence]]
    source: int | None
    root: int | None
    finding_rows: list[Row]


class _OfGroup(NamedTuple):
    """What is worked out for one of a run's groups."""

    id: str
    is_muted: bool


class Table:
    """One kind of record: some declared fields of each source, and then all fields of `added`."""

    def __init__(self, sources: Mapping[type, str], added: type | None = None) -> None:
        declared = {name: members(kind)[name] for kind, names in sources.items() for name in names.split()}
        self.columns = declared | (members(added) if added else {})
        self.texts = [index for index, kind in enumerate(self.columns.values()) if _is_text(kind)]
        self._readers = [attrgetter(*names.split()) for names in sources.values()]
        self._conversions: list[tuple[int, Callable[[Any], Any]]] = [
            (index, _rounded if float in (kind, *get_args(kind)) else plain)
            for index, kind in enumerate(declared.values())
            if index not in self.texts and kind not in (int, bool)
        ]

    def row(self, texts: _Texts, *sources: Any, added: Iterable[Any] = ()) -> Row:
        row = [value for read, source in zip(self._readers, sources, strict=True) for value in read(source)]
        row += added
        for index in self.texts:
            row[index] = texts.setdefault(row[index], len(texts))
        for index, convert in self._conversions:
            if row[index]:
                row[index] = convert(row[index])
        return row


def _is_text(kind: Any) -> bool:
    return any(isinstance(each, type) and issubclass(each, str) for each in _alternatives(kind))


def _alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if type(None) in get_args(kind) else (kind,)


def _rounded(value: float) -> float:
    return round(value, 2)


TABLES = {
    "run": Table(
        {
            Evaluation: "trace_id top_span_id revision service agent release verdict basis summary departure "
            "case conversation dimensions complete unfinished score risk judge_chance signals turns_missing "
            "rule_errors",
            StoredRun: "label labelled_root_causes note correctness grade",
        },
        _OfRun,
    ),
    "step": Table(
        {
            StepResult: "span_id type name model agent verdict iteration score confidence confidence_source "
            "tool_state category evidence"
        },
        _OfStep,
    ),
    "finding": Table({Finding: "rule evidence tool"}),
    "group": Table({Group: "title rule remedy"}, _OfGroup),
}


def packed(runs: Iterable[StoredRun]) -> dict[str, Any]:
    texts: _Texts = {None: 0}
    rows = [_run(run, texts) for run in runs]
    return {
        "tables": {
            name: {"columns": list(each.columns), "texts": each.texts} for name, each in TABLES.items()
        },
        "texts": [text and legible(text) for text in texts],
        "rows": rows,
    }


def _run(stored: StoredRun, texts: _Texts) -> Row:
    run, digest = stored.evaluation, digest_of(stored.evaluation)
    labelled = as_labelled(digest, stored.label)
    position: dict[str | None, int] = {step.span_id: index for index, step in enumerate(run.steps)}
    place, root_groups = places(run), root_cause_groups(run)

    def step_row(step: StepResult) -> Row:
        group = root_groups.get(step.span_id)
        added = _OfStep(
            ", ".join(filter(None, dict.fromkeys((place[step.span_id].tool, *step.spanless_tools)))),
            group.id if group else None,
            _milliseconds(step.start_ns - run.start_ns),
            _milliseconds(step.end_ns - step.start_ns),
            [(position[source], evidence) for source, evidence in step.depends_on if source in position],
            position.get(step.source),
            position.get(step.root),
            [TABLES["finding"].row(texts, finding) for finding in step.findings],
        )
        return TABLES["step"].row(texts, step, added=added)

    groups = [(group, False) for group in digest.groups.values()] + [(group, True) for group in run.muted]
    added = _OfRun(
        counts_as=labelled.run.verdict,
        start_ms=run.start_ns // 10**6,
        end_ms=run.end_ns // 10**6,
        duration=_milliseconds(run.end_ns - run.start_ns),
        tokens=run.tokens,
        cascade_score=_rounded(run.cascade.score) if run.cascade else None,
        root_cause=position.get(run.root_cause),
        suspect=position.get(run.suspect),
        filters=[texts.setdefault(each, len(texts)) for each in filters_passed(stored, labelled)],
        group_rows=[
            TABLES["group"].row(texts, each, added=_OfGroup(each.id, muted)) for each, muted in groups
        ],
        step_rows=list(map(step_row, run.steps)),
    )
    return TABLES["run"].row(texts, run, stored, added=added)


def _milliseconds(nanoseconds: int) -> float:
    return round(max(0, nanoseconds) / 10**6, 1)

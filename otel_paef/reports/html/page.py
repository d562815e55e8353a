"""Puts the page together. A saved page holds its data; a live one asks its server (assets/source.js)."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from otel_paef.common.outputs import write_whole
from otel_paef.common.text import printable
from otel_paef.model.grouping import failure_groups
from otel_paef.model.results import Evaluation
from otel_paef.model.taxonomy import TAXONOMY
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.reports.brief import EXAMPLES, BriefExample, brief
from otel_paef.reports.content import RunContent
from otel_paef.reports.conversations import MEANINGS
from otel_paef.reports.html.modules import joined
from otel_paef.reports.html.overview import overview
from otel_paef.reports.html.payload import packed
from otel_paef.reports.html.shapes import plain
from otel_paef.reports.trace_link import link_template
from otel_paef.risk.model import RiskModel
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.store.report import HistoryReport, StoredRun
from otel_paef.store.review import review_order

MAX_RUNS = 20_000
MAX_BRIEFS = 50
MAX_STEPS = 500_000
MAX_STEPS_WITH_CONTENT = 50_000
_STYLES = ("base.css", "overview.css", "runs.css", "run.css")
_WORST_FIRST = (TraceVerdict.FAILED, TraceVerdict.RECOVERED, TraceVerdict.UNKNOWN, TraceVerdict.OK)


class About(NamedTuple):
    """Where a page's runs come from, and where they link to."""

    source: str
    trace_url: str | None


def write_report(
    path: Path,
    report: HistoryReport,
    *,
    evaluations: Iterable[Evaluation] | None = None,
    source: str = "",
    trace_url: str | None = None,
    contents: Mapping[str, RunContent] | None = None,
    risk_models: Iterable[RiskModel] = (),
) -> None:
    """Writes the saved page.

    `evaluations` stands in for the report's runs, when the caller has more. `contents` are by trace id.
    """
    runs = sorted(
        _runs_in(report) if evaluations is None else map(StoredRun, evaluations),
        key=lambda run: (_WORST_FIRST.index(run.evaluation.verdict), -run.evaluation.start_ns),
    )
    every, models = [run.evaluation for run in runs], list(risk_models)
    listed = _within_limits(runs, MAX_STEPS_WITH_CONTENT if contents else MAX_STEPS)
    listed.sort(key=lambda run: -run.evaluation.end_ns)
    traces = {run.evaluation.trace_id for run in listed}
    saved = {
        "about": about(source, trace_url),
        "overview": overview(report, every, models),
        "services": {name: overview(own, every, models, name) for name, own in report.services.items()},
        "to_review": review_order(listed),
        "briefs": _briefs(report, listed, contents or {}),
        "contents": {trace: content for trace, content in (contents or {}).items() if trace in traces},
    }
    write_whole(path, _page(plain(saved) | {"runs": packed(listed)}))


def live_page() -> str:
    """The HTML of `otel-paef ui`. It holds no data, so it can be served before a token is given."""
    return _page(None)


def about(source: str, trace_url: str | None) -> About:
    return About(printable(source, 500), link_template(trace_url) if trace_url else None)


def _runs_in(report: HistoryReport) -> Iterable[StoredRun]:
    runs: list[StoredRun] = []
    for each in (*report.services.values(), report):
        runs += (StoredRun(turn) for turns in each.troubled for turn in turns)
    for each in (*report.services.values(), report):  # These come with their labels, so they go last.
        runs += (*each.to_review, *each.missed, *each.false_alarms, *each.listed)
    return {(run.evaluation.trace_id, run.evaluation.top_span_id): run for run in runs}.values()


def _within_limits(runs: list[StoredRun], most_steps: int) -> list[StoredRun]:
    steps = 0
    for count, run in enumerate(runs):
        if count == MAX_RUNS or steps >= most_steps:
            return runs[:count]
        steps += len(run.evaluation.steps)
    return runs


def _briefs(
    report: HistoryReport, runs: Sequence[StoredRun], contents: Mapping[str, RunContent]
) -> dict[str, str]:
    """The briefs of the first groups, by id."""
    examples = defaultdict[str, list[BriefExample]](list)
    for run in (stored.evaluation for stored in runs if stored.label != "good"):
        for group in failure_groups(run):
            examples[group].append(BriefExample(run, contents.get(run.trace_id)))
    return {found.id: brief(found, examples[found.id][:EXAMPLES]) for found in report.failures[:MAX_BRIEFS]}


def _page(saved: dict[str, Any] | None) -> str:
    data = {
        "saved": saved,
        "categories": {category.value: meaning for category, meaning in TAXONOMY.items()},
        "rules": {rule.name: rule.description for rule in BUILT_IN_RULES},
        "signals": {signal.value: meaning for signal, meaning in MEANINGS.items()},
    }
    script, style = joined("main.js", _asset), "\n".join(map(_asset, _STYLES))
    loader = PackageLoader(__package__, "assets")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return templates.get_template("page.html").render(
        overview=saved and saved["overview"],
        data=Markup(orjson.dumps(data).decode().replace("<", "\\u003c")),
        script=Markup(script),
        style=Markup(style),
        script_hash=_digest(script),
        style_hash=_digest(style),
    )


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return b64encode(sha256(text.encode()).digest()).decode()

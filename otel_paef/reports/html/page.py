"""Puts the page together. A saved page holds its data; a live one asks its server (assets/sources.js)."""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from otel_paef.common.outputs import write_whole
from otel_paef.common.text import printable
from otel_paef.model.results import Evaluation
from otel_paef.model.taxonomy import TAXONOMY
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.reports.conversations import MEANINGS
from otel_paef.reports.html.overview import overview
from otel_paef.reports.html.payload import Contents, packed
from otel_paef.reports.trace_link import link_template
from otel_paef.risk.model import RiskModel
from otel_paef.rules.registry import BUILT_IN_RULES
from otel_paef.store.report import HistoryReport, StoredRun

MAX_RUNS = 20_000
MAX_STEPS = 500_000
MAX_STEPS_WITH_CONTENT = 50_000
_SCRIPTS = (
    *("dom", "wording", "data", "sources", "address", "search", "list", "charts", "alerts", "overview"),
    *("group", "review", "health", "conversation", "layout", "graph", "step", "run", "main"),
)
_STYLES = ("base", "overview", "runs", "run")
_WORST_FIRST = (TraceVerdict.FAILED, TraceVerdict.RECOVERED, TraceVerdict.UNKNOWN, TraceVerdict.OK)


def write_report(
    path: Path,
    report: HistoryReport,
    *,
    evaluations: Iterable[Evaluation] | None = None,
    source: str = "",
    trace_url: str | None = None,
    contents: Contents | None = None,
    risk_models: Iterable[RiskModel] = (),
) -> None:
    """`evaluations` stands in for the report's runs, when the caller has more."""
    runs = sorted(
        _runs_in(report) if evaluations is None else map(StoredRun, evaluations),
        key=lambda run: (_WORST_FIRST.index(run.evaluation.verdict), -run.evaluation.start_ns),
    )
    saved = {
        "about": about(source, trace_url) | {"hasContent": bool(contents)},
        "overview": overview(report, [run.evaluation for run in runs], risk_models),
        "runs": packed(_within_limits(runs, MAX_STEPS_WITH_CONTENT if contents else MAX_STEPS), contents),
    }
    write_whole(path, _page(saved))


def live_page() -> str:
    """The HTML of `otel-paef ui`. It holds no data, so it can be served before a token is given."""
    return _page(None)


def about(source: str, trace_url: str | None) -> dict[str, Any]:
    """Where a page's runs come from, and where they link to."""
    return {"source": printable(source, 500), "traceUrl": trace_url and link_template(trace_url)}


def _runs_in(report: HistoryReport) -> Iterable[StoredRun]:
    turns = (StoredRun(turn) for turns in report.troubled for turn in turns)
    runs = (*turns, *report.to_review, *report.missed, *report.listed)
    return {(run.evaluation.trace_id, run.evaluation.top_span_id): run for run in runs}.values()


def _within_limits(runs: list[StoredRun], most_steps: int) -> list[StoredRun]:
    steps = 0
    for count, run in enumerate(runs):
        if count == MAX_RUNS or steps >= most_steps:
            return runs[:count]
        steps += len(run.evaluation.steps)
    return runs


def _page(saved: dict[str, Any] | None) -> str:
    data = {
        "saved": saved,
        "categories": {category.value: meaning for category, meaning in TAXONOMY.items()},
        "rules": {rule.name: rule.description for rule in BUILT_IN_RULES},
        "signals": {signal.value: meaning for signal, meaning in MEANINGS.items()},
    }
    script, style = _assets(_SCRIPTS, "js"), _assets(_STYLES, "css")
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


def _assets(names: Iterable[str], suffix: str) -> str:
    folder = files(__package__) / "assets"
    return "\n".join((folder / f"{name}.{suffix}").read_text(encoding="utf-8") for name in names)


def _digest(text: str) -> str:
    return b64encode(sha256(text.encode()).digest()).decode()

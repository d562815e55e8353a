"""Puts the page together. Python draws the overview, which needs no script; a script draws the runs."""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from otel_paef.common.outputs import write_whole
from otel_paef.common.text import counted, printable
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.reports.html import plots
from otel_paef.reports.html.causes import causes_among
from otel_paef.reports.html.payload import Excerpts, payload
from otel_paef.reports.trace_link import link_template
from otel_paef.store.report import Report

MAX_RUNS = 20_000
MAX_STEPS = 500_000
_SCRIPTS = ("dom", "data", "list", "layout", "graph", "step", "run", "main")
_STYLES = ("base", "overview", "runs")
_WORST_FIRST = (TraceVerdict.FAILED, TraceVerdict.RECOVERED, TraceVerdict.UNKNOWN, TraceVerdict.OK)


def write_report(
    path: Path,
    report: Report,
    *,
    evaluations: Iterable[Evaluation] | None = None,
    source: str = "",
    trace_url: str | None = None,
    excerpts: Excerpts | None = None,
) -> None:
    """`evaluations` stands in for those of the report, when the caller has more."""
    runs = sorted(
        report.evaluations if evaluations is None else evaluations,
        key=lambda run: (_WORST_FIRST.index(run.verdict), -run.start_ns),
    )
    causes = causes_among(runs, report.failures)
    listed = _within_limits(runs)
    script, style = _assets(_SCRIPTS, "js"), _assets(_STYLES, "css")
    page = _templates().get_template("page.html")
    text = page.render(
        report=report,
        source=source,
        causes=causes,
        failed_runs_ranked=sum(run.verdict is TraceVerdict.FAILED for run in runs),
        listed=len(listed),
        has_content=bool(excerpts),
        data=Markup(payload(listed, causes, trace_url and link_template(trace_url), excerpts or {})),
        script=Markup(script),
        style=Markup(style),
        script_hash=_digest(script),
        style_hash=_digest(style),
    )
    write_whole(path, text)


def _within_limits(runs: list[Evaluation]) -> list[Evaluation]:
    steps = 0
    for count, run in enumerate(runs):
        if count == MAX_RUNS or steps >= MAX_STEPS:
            return runs[:count]
        steps += len(run.steps)
    return runs


def _assets(names: Iterable[str], suffix: str) -> str:
    folder = files(__package__) / "assets"
    return "\n".join((folder / f"{name}.{suffix}").read_text(encoding="utf-8") for name in names)


def _digest(text: str) -> str:
    return b64encode(sha256(text.encode()).digest()).decode()


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(counted=counted, utc=plots.utc, number="{:,}".format, percent=_percent)
    templates.globals.update(plot=plots.plot, LINES=plots.LINES)
    return templates


def _shown(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(str(value), 500)


def _percent(part: int, whole: int) -> str:
    """Never rounds some down to none, or most up to all."""
    text = f"{part / whole:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(text, text) if 0 < part < whole else text

"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from otel_paef.config.loading import Settings


_FILES = (
    "OTLP, console output, a JSON list of spans, or a download from Jaeger, Tempo, Zipkin, "
    "Langfuse or Phoenix; plain or gzipped; or a folder of such files."
)
TraceFiles = Annotated[list[Path], typer.Argument(metavar="FILE", show_default=False, help=_FILES)]
FilesOrKept = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="FILE", show_default=False, help=f"{_FILES} With none, the runs that a sidecar has kept."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", envvar="PAEF_CONFIG", help="YAML settings file.")
]
JudgeUrl = Annotated[
    str | None,
    typer.Option(
        "--judge-url", metavar="URL", help="Turn the LLM judge on, at this OpenAI-compatible base URL."
    ),
]
JudgeModel = Annotated[str | None, typer.Option("--judge-model", metavar="NAME", help="The judge's model.")]
JudgeRequests = Annotated[
    Path | None,
    typer.Option(
        "--judge-requests",
        metavar="FILE",
        help="Write the judge's requests for a batch API, and ask nothing.",
    ),
]
JudgeReplies = Annotated[
    Path | None,
    typer.Option(
        "--judge-replies", metavar="FILE", help="Read the judge's replies from a batch API's output."
    ),
]
RiskModelFile = Annotated[
    Path | None,
    typer.Option("--risk-model", metavar="MODEL", help="Give each run a risk, with a model from `learn`."),
]
DataDir = Annotated[
    Path | None,
    typer.Option("--data-dir", metavar="DIR", help="The sidecar's data folder. Default: paef-data."),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN",
        help="Only runs from then on: an age such as 30m, 6h or 7d, or a date and time in UTC.",
    ),
]
Until = Annotated[
    str | None, typer.Option(metavar="WHEN", help="Only runs up to then: an age, or a date and time in UTC.")
]


def _link_template(url: str | None) -> str | None:
    from otel_paef.reports.trace_link import link_template

    try:
        return link_template(url) if url else None
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


TraceUrl = Annotated[
    str | None,
    typer.Option(
        "--trace-url",
        envvar="PAEF_TRACE_URL",
        metavar="URL",
        callback=_link_template,
        help="Link each run to your backend: Jaeger's address, or a URL with {trace_id} and {span_id}.",
    ),
]
HtmlFile = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Write a report as one HTML page.")
]
HtmlContent = Annotated[
    bool,
    typer.Option("--html-content", help="Put what was said, and the judge's reason, into the HTML report."),
]
Content = Annotated[
    bool,
    typer.Option("--content", help="Print requests, arguments, results and the judge's reason too."),
]


def settings_from(
    config: Path | None,
    judge_url: str | None = None,
    judge_model: str | None = None,
    judge_requests: Path | None = None,
    judge_replies: Path | None = None,
    **flags: dict[str, Any],
) -> "Settings":
    """Loads the settings, with the flags over them.

    Further flags come by section, as in `serve={"settle": settle}`. None means not given.
    """
    from otel_paef.config.loading import load_settings

    files = {"requests_file": judge_requests, "replies_file": judge_replies}
    return load_settings(config, judge={"url": judge_url, "model": judge_model, **files}, **flags)

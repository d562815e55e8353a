"""The options of the commands that write a report with links or excerpts."""

from pathlib import Path
from typing import Annotated

import typer


def _checked(url: str | None) -> str | None:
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
        callback=_checked,
        help="Link each run to your backend: Jaeger's address, or a URL with {trace_id} and {span_id}.",
    ),
]
HtmlFile = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Write a report as one HTML page.")
]
HtmlContent = Annotated[
    bool,
    typer.Option("--html-content", help="Put requests, arguments and results into the HTML report."),
]
Content = Annotated[
    bool,
    typer.Option("--content", help="Print requests, arguments and results too. Only trace files have them."),
]

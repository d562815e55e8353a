"""`otel-paef analyze`: the sidecar's evaluation, on files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from otel_paef.cli.html_options import HtmlContent, TraceUrl
from otel_paef.cli.options import ConfigFile, JudgeModel, JudgeUrl, TraceFiles, settings_from
from otel_paef.errors import InputError


def analyze(
    files: TraceFiles,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the enriched spans as OTLP/JSON lines."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a report as one HTML page.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")] = False,
    trace_url: TraceUrl = None,
    html_content: HtmlContent = False,
    config: ConfigFile = None,
    judge_url: JudgeUrl = None,
    judge_model: JudgeModel = None,
) -> None:
    """Find the root cause of each failed run in trace files.

    Exits 0 whatever it finds.
    """
    check_targets([output, html], [*files, config])
    if html_content and not html:
        raise InputError("--html-content needs --html FILE")
    settings = settings_from(config, judge_url, judge_model)

    from otel_paef.cli.analysis import Wanted, run

    run(files, settings, Wanted(output, html, as_json, trace_url, html_content))


def check_targets(targets: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuses, before any work, a file to write that is an input, is named twice or has no folder."""
    taken = {path: "one of the inputs" for path in inputs if path}
    for target in filter(None, targets):
        if target.is_dir():
            raise InputError(f"cannot write {target}: it is a folder")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {target}: there is no folder {target.parent}")
        for path, role in taken.items():
            if (
                target.samefile(path)
                if target.exists() and path.exists()
                else target.resolve() == path.resolve()
            ):
                raise InputError(f"will not write {target}: it is {role}")
        taken[target] = "named for two outputs"

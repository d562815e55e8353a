"""`otel-paef analyze`: the sidecar's evaluation, on files."""

from pathlib import Path
from typing import Annotated

import typer

from otel_paef.cli.options import (
    AsJson,
    ConfigFile,
    Content,
    DataDir,
    FilesOrKept,
    HtmlContent,
    HtmlFile,
    JudgeModel,
    JudgeReplies,
    JudgeRequests,
    JudgeUrl,
    RiskModelFile,
    Since,
    TraceUrl,
    Until,
    settings_from,
)
from otel_paef.cli.targets import check_targets
from otel_paef.common.errors import InputError


def analyze(
    files: FilesOrKept = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the enriched spans as OTLP/JSON lines."),
    ] = None,
    html: HtmlFile = None,
    as_json: AsJson = False,
    trace_url: TraceUrl = None,
    html_content: HtmlContent = False,
    content: Content = False,
    config: ConfigFile = None,
    judge_url: JudgeUrl = None,
    judge_model: JudgeModel = None,
    judge_requests: JudgeRequests = None,
    judge_replies: JudgeReplies = None,
    risk_model: RiskModelFile = None,
    data_dir: DataDir = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Find the root cause of each failed run in trace files, or in a sidecar's kept runs.

    A judge's findings on the spans or in a sidecar's history are kept. Exits 0 whatever it finds.
    """
    if files and (since or until):
        raise InputError(
            "--since and --until choose among a sidecar's kept runs; leave them out, or the files"
        )
    if html_content and not html:
        raise InputError("--html-content needs --html FILE")
    if content and as_json:
        raise InputError("--json holds no content; leave out --content or --json")

    from otel_paef.monitoring.file_history import FileHistory

    with FileHistory() as history:  # first, so that it gets ready during the other imports
        settings = settings_from(
            config,
            judge_url,
            judge_model,
            judge_requests,
            judge_replies,
            risk={"model": risk_model},
            serve={"data_dir": data_dir},
        )
        check_targets(
            [html, settings.judge.requests_file],
            [*(files or ()), config, settings.judge.replies_file, settings.risk.model],
            enriched=output,
        )

        from otel_paef.cli.analysis import Wanted, run
        from otel_paef.offline.kept_runs import KeptRuns
        from otel_paef.store.parsing import parse_period

        source = files or KeptRuns(settings.history_location, parse_period(since, until, "--"))
        run(
            source,
            settings,
            Wanted(output, html, as_json, trace_url, html_content, content),
            history,
            bool(data_dir),
        )

"""`otel-paef calibrate`: accuracy on the user's own labelled traces."""

import json
from pathlib import Path
from typing import Annotated

import typer

from otel_paef.cli.options import (
    AsJson,
    ConfigFile,
    JudgeModel,
    JudgeReplies,
    JudgeRequests,
    JudgeUrl,
    TraceFiles,
    settings_from,
)
from otel_paef.cli.targets import check_targets


def calibrate(
    files: TraceFiles,
    labels: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            show_default=False,
            help="JSON lines or CSV with trace_id, failed and, if known, root_cause_span_ids.",
        ),
    ],
    as_json: AsJson = False,
    config: ConfigFile = None,
    judge_url: JudgeUrl = None,
    judge_model: JudgeModel = None,
    judge_requests: JudgeRequests = None,
    judge_replies: JudgeReplies = None,
) -> None:
    """Measure accuracy on your labelled traces, and fit thresholds to them.

    With a judge, shows the accuracy with and without it, and what it cost.
    """
    settings = settings_from(config, judge_url, judge_model, judge_requests, judge_replies)
    check_targets([settings.judge.requests_file], [*files, labels, config, settings.judge.replies_file])

    from otel_paef.calibration import output
    from otel_paef.calibration.study import study
    from otel_paef.cli.progress import progress_bar
    from otel_paef.reports.terminal import console

    with progress_bar() as progress:
        result = study(files, labels, settings, progress)
    if as_json:
        typer.echo(json.dumps(output.as_json(result)))
    else:
        output.print_study(console(), result)

"""`otel-paef calibrate`: accuracy on the user's own labelled traces."""

import json
from pathlib import Path
from typing import Annotated

import typer

from otel_paef.cli.options import (
    AsJson,
    ConfigFile,
    DataDir,
    JudgeModel,
    JudgeReplies,
    JudgeRequests,
    JudgeUrl,
    settings_from,
)
from otel_paef.cli.targets import check_targets
from otel_paef.common.errors import InputError

LabelledFiles = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="FILE", show_default=False, help="Trace files or folders. Default: the stored runs."
    ),
]
LabelsFile = Annotated[
    Path | None,
    typer.Option(
        "--labels",
        metavar="FILE",
        help="JSON lines or CSV with trace_id, failed and, if known, root_cause_span_ids. "
        "Default: the history's labels.",
    ),
]


def calibrate(
    files: LabelledFiles = None,
    labels: LabelsFile = None,
    data_dir: DataDir = None,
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
    settings = settings_from(
        config, judge_url, judge_model, judge_requests, judge_replies, serve={"data_dir": data_dir}
    )
    if not files and (judge_url or judge_requests or judge_replies):
        raise InputError("the history keeps no content for a judge to read: give the trace files, as FILE")
    check_targets(
        [settings.judge.requests_file], [*(files or ()), labels, config, settings.judge.replies_file]
    )

    from otel_paef.calibration import output
    from otel_paef.calibration.stored import labels_from, stored_study
    from otel_paef.calibration.study import study
    from otel_paef.cli.progress import progress_bar
    from otel_paef.cli.stored_runs import stored_runs
    from otel_paef.reports.terminal import console

    known = labels_from(settings, labels, data_dir)
    if files:
        with (
            stored_runs(settings, bool(data_dir), fits_thresholds=False) as stored,
            progress_bar() as progress,
        ):
            result = study(files, known, settings, progress, stored.teaching)
    else:
        result = stored_study(settings, known)
    if as_json:
        typer.echo(json.dumps(output.as_json(result)))
    else:
        output.print_study(console(), result)

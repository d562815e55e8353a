"""`otel-paef doctor`: what traces lack."""

import json

import typer

from otel_paef.cli.options import AsJson, ConfigFile, TraceFiles, settings_from
from otel_paef.common.text import counted, printable


def doctor(
    files: TraceFiles,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Say what traces lack, what that rules out, and which setting mends it.

    Quotes no content, and exits 0 whatever it finds.
    """
    from otel_paef.cli.progress import progress_bar
    from otel_paef.config.loading import Settings
    from otel_paef.doctor import output
    from otel_paef.doctor.examination import examine
    from otel_paef.offline.evaluator import FileEvaluator

    # Only what bears on reading: a judge or an embedder that is configured stays unused.
    settings = Settings.model_construct(evaluation=settings_from(config).evaluation)
    with (
        progress_bar() as progress,
        FileEvaluator(files, settings, annotated=False, progress=progress) as evaluator,
    ):
        examination = examine(evaluator)
    if count := evaluator.traces.problem_count:
        first = printable(str(evaluator.traces.problems[0]))
        typer.echo(f"Warning: could not read {counted(count, 'place')}, first {first}", err=True)
    if evaluator.errors:
        where = next(iter(evaluator.errors.values()))
        typer.echo(f"Warning: a bug left out {counted(len(evaluator.errors), 'trace')} ({where})", err=True)
    for warning in evaluator.rules.warnings():
        typer.echo(f"Warning: {printable(warning)}", err=True)
    typer.echo(
        json.dumps(output.as_json(examination)) if as_json else "\n".join(output.as_lines(examination))
    )

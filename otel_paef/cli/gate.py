"""`otel-paef gate`: compares two builds' traces, and exits 1 if the candidate is worse."""

import os
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from otel_paef.cli.options import (
    ConfigFile,
    DataDir,
    JudgeModel,
    JudgeReplies,
    JudgeUrl,
    TraceUrl,
    settings_from,
)
from otel_paef.cli.targets import check_targets
from otel_paef.common.errors import InputError


def gate(
    candidate: Annotated[
        list[Path], typer.Option(metavar="FILE", help="Traces of the changed build. May be repeated.")
    ],
    baseline: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Traces of the build to compare with. May be repeated."),
    ] = None,
    must_fix: Annotated[
        list[Path] | None,
        typer.Option(metavar="CASES", help="Block unless the cases in this file pass. May be repeated."),
    ] = None,
    history: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="A folder of earlier builds' measures. A build that passes is added."
        ),
    ] = None,
    smoke: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Case ids of the smoke tier, with * and ?. May be repeated."),
    ] = None,
    smoke_only: Annotated[bool, typer.Option("--smoke-only", help="Stop after the smoke tier.")] = False,
    floor: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=SCORE", help="A PAEF floor, such as cascade=0.7. May be repeated."),
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the result as Markdown.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JUnit XML.")] = None,
    trace_url: TraceUrl = None,
    config: ConfigFile = None,
    judge_url: JudgeUrl = None,
    judge_model: JudgeModel = None,
    judge_replies: JudgeReplies = None,
    data_dir: DataDir = None,
) -> None:
    """Say whether a build of an agent is worse than its baseline, and where.

    Exits 0 for a pass or a warning, 1 for a regression, and 2 if it could not decide.
    """
    baseline, must_fix = baseline or [], must_fix or []
    if not baseline and (history or smoke or smoke_only or not must_fix):
        raise InputError("give --baseline FILE; only --must-fix and --floor work without one")
    check_targets([markdown, junit], [*baseline, *must_fix, *candidate, config, judge_replies])

    from otel_paef.cli.gating import Outputs, run

    outputs = Outputs(markdown, junit, trace_url)
    try:
        flags = {"smoke_cases": smoke or None, "floors": _floors(floor) if floor else None}
        settings = settings_from(
            config,
            judge_url,
            judge_model,
            judge_replies=judge_replies,
            gate=flags,
            serve={"data_dir": data_dir},
        )
        if settings.judge.requests_file:
            raise InputError("gate writes no requests; write both builds' with analyze --judge-requests")
        exit_code = run(baseline, candidate, must_fix, settings, history, smoke_only, outputs, bool(data_dir))
    except Exception as error:
        # A report left by an earlier job must not stand for this one.
        with suppress(OSError):
            outputs.write_error(
                str(error) if isinstance(error, InputError | OSError) else "The gate crashed."
            )
        if os.environ.get("PAEF_DEBUG"):  # Python's own status after a traceback is 1, a regression
            traceback.print_exc()
            raise typer.Exit(2) from None
        raise
    raise typer.Exit(exit_code)


def _floors(flags: list[str]) -> dict[str, str]:
    if unsplit := [flag for flag in flags if "=" not in flag]:
        raise InputError(f"--floor takes NAME=SCORE, such as cascade=0.7, not {unsplit[0]}")
    return {name.strip(): score.strip() for name, score in (flag.split("=", 1) for flag in flags)}

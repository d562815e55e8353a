"""`otel-paef serve`: runs the sidecar."""

import os
import signal
from functools import partial
from typing import Annotated

import typer

from otel_paef.cli.options import (
    ConfigFile,
    DataDir,
    JudgeModel,
    JudgeUrl,
    RiskModelFile,
    TraceUrl,
    settings_from,
)


def serve(
    grpc: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Listen for OTLP/gRPC. Default: 127.0.0.1:4317.")
    ] = None,
    http: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Listen for OTLP/HTTP, /healthz, /readyz and /metrics. Default: 127.0.0.1:4318.",
        ),
    ] = None,
    export: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            help="A backend: an http(s):// base URL or grpc(s)://HOST:PORT. Repeat it for more. "
            "With none, spans go to files in the data folder.",
        ),
    ] = None,
    data_dir: DataDir = None,
    settle: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long a finished trace waits for late spans. Default: 7."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes that evaluate traces. Default: 1.")
    ] = None,
    keep_content: Annotated[
        str | None,
        typer.Option(
            metavar="AGE",
            help="Keep what was said, and the judge's reason, in failed runs and some others for this "
            "long, such as 7d. Default: keep none.",
        ),
    ] = None,
    trace_url: TraceUrl = None,
    config: ConfigFile = None,
    judge_url: JudgeUrl = None,
    judge_model: JudgeModel = None,
    risk_model: RiskModelFile = None,
) -> None:
    """Run the sidecar: receive OTLP, mark root causes on the spans, and pass them on.

    SIGHUP reloads the rules and mutes in the settings file.
    """
    flags = {
        "grpc": grpc,
        "http": http,
        "export": tuple(export) if export else None,
        "data_dir": data_dir,
        "settle": settle,
        "workers": workers,
    }
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the sidecar is there to reload
    read_settings = partial(
        settings_from,
        config,
        judge_url,
        judge_model,
        serve=flags,
        content={"keep": keep_content},
        risk={"model": risk_model},
        webhooks={"trace_url": trace_url},
    )
    settings = read_settings()
    # Read when the libraries load. gRPC's own lines can quote a peer; BLAS threads only cost memory.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from otel_paef.sidecar.daemon import run

    run(settings, read_settings)

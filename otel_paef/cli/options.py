"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from otel_paef.config.loading import Settings


TraceFiles = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE",
        show_default=False,
        help="OTLP, console output, a JSON list of spans, or a download from Jaeger, Tempo, Zipkin, "
        "Langfuse or Phoenix; plain or gzipped; or a folder of such files.",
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


def settings_from(
    config: Path | None,
    judge_url: str | None = None,
    judge_model: str | None = None,
    judge_requests: Path | None = None,
    judge_replies: Path | None = None,
    **flags: dict[str, Any],
) -> "Settings":
    """Further flags come by section, as in `serve={"settle": settle}`. None means not given."""
    from otel_paef.config.loading import load_settings

    files = {"requests_file": judge_requests, "replies_file": judge_replies}
    return load_settings(config, judge={"url": judge_url, "model": judge_model, **files}, **flags)

"""`otel-paef replay`: asks the steps of a cases file again, and says which are fixed."""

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
    settings_from,
)
from otel_paef.cli.targets import check_targets
from otel_paef.common.errors import InputError


def _file(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="FILE", help=help)
    return option


def replay(
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="A file from `otel-paef cases`.")],
    model: Annotated[str, typer.Option(metavar="NAME", help="The model to ask.")],
    url: Annotated[
        str | None,
        typer.Option(
            "--url",
            metavar="URL",
            help="The model's OpenAI-compatible base URL, to which the cases are sent.",
        ),
    ] = None,
    instructions: Annotated[
        Path | None, _file("A new system prompt. In it, {{recorded}} stands for the old one.")
    ] = None,
    tools: Annotated[Path | None, _file("New tool definitions, as a JSON list.")] = None,
    baseline_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model for the unchanged prompt. Default: --model.")
    ] = None,
    trials: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="Ask each case N times.")] = 1,
    as_json: AsJson = False,
    markdown: Annotated[Path | None, _file("Write the result as Markdown.")] = None,
    junit: Annotated[Path | None, _file("Write the result as JUnit XML.")] = None,
    content: Annotated[
        bool, typer.Option("--content", help="Show the new steps and the judge's reasons too.")
    ] = False,
    requests: Annotated[
        Path | None, _file("Write the model's requests for a batch API, and ask nothing.")
    ] = None,
    replies: Annotated[Path | None, _file("Read the model's replies from a batch API's output.")] = None,
    config: ConfigFile = None,
    judge_url: JudgeUrl = None,
    judge_model: JudgeModel = None,
    judge_requests: JudgeRequests = None,
    judge_replies: JudgeReplies = None,
) -> None:
    """Ask the step that broke each case again, with a changed prompt, tools or model. It runs no tool.

    Exits 0 if every case is fixed and no control is broken, 1 if one fails, and 2 if it could not decide.
    """
    if not (url or requests or replies):
        raise InputError("give the model's --url, or --requests to write a batch file")
    settings = settings_from(config, judge_url, judge_model, judge_requests, judge_replies)
    check_targets(
        [markdown, junit, requests, settings.judge.requests_file],
        [cases, instructions, tools, replies, config, settings.judge.replies_file],
    )

    import orjson

    from otel_paef.cases.case_file import read_cases
    from otel_paef.cli.progress import progress_bar
    from otel_paef.common.outputs import write_whole
    from otel_paef.replay import output, replayer
    from otel_paef.replay.prompt import variants
    from otel_paef.reports import terminal

    file, tried = read_cases(cases), variants(model, instructions, tools, baseline_model)
    with progress_bar() as progress:
        result = replayer.replay(
            file, tried, trials, replayer.ModelSource(url, requests, replies), settings, progress
        )
    if markdown and not result.waiting:
        write_whole(markdown, output.to_markdown(result, content))
    if junit and not result.waiting:
        write_whole(junit, output.to_junit(result, content))
    if as_json:
        typer.echo(orjson.dumps(output.to_json(result, content), option=orjson.OPT_INDENT_2))
    else:
        output.print_result(terminal.console(), result, content)
    raise typer.Exit(result.exit_code)

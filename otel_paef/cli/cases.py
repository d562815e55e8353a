"""`otel-paef cases`: writes a group's runs as test cases."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otel_paef.cli.options import (
    ConfigFile,
    DataDir,
    FilesOrKept,
    JudgeModel,
    JudgeReplies,
    JudgeUrl,
    settings_from,
)
from otel_paef.cli.targets import check_targets
from otel_paef.common.errors import InputError
from otel_paef.common.outputs import write_whole
from otel_paef.common.text import counted, printable
from otel_paef.model.group import GROUP_ID

if TYPE_CHECKING:
    from otel_paef.cases.chat import ChatTool
    from otel_paef.cases.choosing import CaseChooser
    from otel_paef.config.loading import Settings


def cases(
    group: Annotated[str, typer.Argument(metavar="GROUP", help="A group's id, as `report` prints it.")],
    files: FilesOrKept = None,
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CASES", help="The file to write.")],
    limit: Annotated[
        int, typer.Option(min=1, max=500, metavar="N", help="At most N failures, and as many controls.")
    ] = 20,
    tools: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Tool definitions, for runs that recorded none.")
    ] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
    judge_url: JudgeUrl = None,
    judge_model: JudgeModel = None,
    judge_replies: JudgeReplies = None,
) -> None:
    """Write a group's failing steps, and sound steps of the same kind, as cases for `replay` and the gate."""
    if not GROUP_ID.fullmatch(group):
        raise InputError(f"{group} is not a group's id, which is `g` and 11 hexadecimal digits")
    if not files and (judge_url or judge_model or judge_replies):
        raise InputError("kept runs have their verdicts already; leave out the judge's flags, or give files")
    settings = settings_from(
        config, judge_url, judge_model, judge_replies=judge_replies, serve={"data_dir": data_dir}
    )
    check_targets([output], [*(files or ()), config, tools, judge_replies])

    from otel_paef.cases.case_file import read_tool_file
    from otel_paef.offline.kept_cases import kept_cases

    offered = read_tool_file(tools) if tools else ()
    if files:
        chooser = _cases_in_files(files, settings, data_dir is not None, group, limit, offered)
    else:
        chooser = kept_cases(settings.history_location, group, limit, offered)
    file = chooser.file()
    write_whole(output, file.to_json())

    chosen = f"{counted(file.count('failure'), 'case')} and {counted(file.count('control'), 'control')}"
    typer.echo(printable(file.problem.title))
    typer.echo(f"{chosen}, from {counted(chooser.runs, 'failed run')}: {printable(str(output))}")
    for reason, count in chooser.reasons.most_common():
        typer.echo(f"{counted(count, 'run')} left out: {reason}.")
    typer.echo(file.notice)


def _cases_in_files(
    files: list[Path],
    settings: "Settings",
    needs_history: bool,
    group: str,
    limit: int,
    offered: "Sequence[ChatTool]",
) -> "CaseChooser":
    from otel_paef.cases.choosing import CaseChooser
    from otel_paef.cli.progress import progress_bar
    from otel_paef.cli.stored_runs import stored_runs
    from otel_paef.offline.evaluator import FileEvaluator

    with (
        stored_runs(settings, needs_history) as stored,
        progress_bar() as progress,
        FileEvaluator(
            files,
            settings,
            annotated=False,
            stored=stored.latest,
            problems=stored.problems,
            teaching=stored.teaching,
            progress=progress,
        ) as traces,
    ):
        merged = stored.problems and stored.problems.edited.get(group)
        chooser = CaseChooser(merged.id if merged else group, limit, offered)
        for trace in traces:
            if trace.inspection and trace.result.evaluation:
                chooser.add(trace.inspection.graph, trace.result.evaluation, trace.judgement)
    return chooser

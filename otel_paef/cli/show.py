"""`otel-paef show`: one run step by step, or one failure group."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otel_paef.cli.options import AsJson, ConfigFile, Content, DataDir, TraceUrl, settings_from
from otel_paef.common.errors import InputError
from otel_paef.model.group import GROUP_ID

if TYPE_CHECKING:
    from otel_paef.config.loading import Settings
    from otel_paef.model.results import Evaluation
    from otel_paef.offline.evaluator import Evaluated
    from otel_paef.reports.content import RunContent
    from otel_paef.store.report import StoredRun, Turns


def show(
    wanted: Annotated[str, typer.Argument(metavar="TRACE_ID", help="A trace's id, or a failure group's.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="Trace files or folders to look in, in place of the history."),
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
    content: Content = False,
    trace_url: TraceUrl = None,
    config: ConfigFile = None,
) -> None:
    """Show one run step by step, from a sidecar's history or from trace files."""
    if content and as_json:
        raise InputError("--json holds no content; leave out --content or --json")
    settings = settings_from(config, serve={"data_dir": data_dir})

    import orjson

    from otel_paef.reports.conversations import print_turns
    from otel_paef.reports.groups_terminal import print_groups
    from otel_paef.reports.history_json import group_json, trace_json
    from otel_paef.reports.run_terminal import print_whole_run
    from otel_paef.reports.terminal import console, print_heading
    from otel_paef.store.history import open_history
    from otel_paef.store.parsing import parse_trace_id

    if GROUP_ID.fullmatch(group_id := wanted.strip().lower()):
        if files:
            raise InputError(
                "with files, give a trace's id; `otel-paef analyze FILE` lists each group's traces"
            )
        with open_history(
            settings.history_location, settings.evaluation.muted_groups, settings.prices
        ) as history:
            group = history.group(group_id)
        if as_json:
            typer.echo(orjson.dumps(group_json(group), option=orjson.OPT_INDENT_2))
        else:
            print_groups(console(), [group])
        return
    runs, turns, in_file = _find_runs(parse_trace_id(wanted), files or (), settings, bool(data_dir))
    if as_json:
        typer.echo(orjson.dumps(trace_json(runs, turns), option=orjson.OPT_INDENT_2))
    else:
        for run in runs:
            said, note = _content(run.evaluation, in_file, settings, trace_url) if content else (None, None)
            print_whole_run(console(), run, said)
            if note:
                console().print(f"\n{note}", soft_wrap=True, markup=False)
        if any(turn.signals or turn.turns_missing for turn in turns) or len(turns) > 1:
            print_heading(console(), "Its conversation")
            print_turns(console(), turns, runs[-1].evaluation.trace_id)


def _content(
    run: "Evaluation", in_file: "Evaluated | None", settings: "Settings", trace_url: str | None
) -> tuple["RunContent | None", str | None]:
    """What was said, or else a line on how to get it."""
    from otel_paef.reports.content import evaluated_content
    from otel_paef.reports.kept_content import NotKeptError, kept_content

    if in_file:
        return evaluated_content(in_file), None
    try:
        return kept_content(settings.history_location, run, trace_url or settings.webhooks.trace_url), None
    except NotKeptError as error:
        return None, str(error)


def _find_runs(
    trace_id: str, files: Sequence[Path], settings: "Settings", needs_history: bool
) -> tuple[list["StoredRun"], "Turns", "Evaluated | None"]:
    """The trace's runs, the turns of its conversation, and from files its evaluation."""
    from otel_paef.reports.conversations import conversations_in
    from otel_paef.store.history import open_history
    from otel_paef.store.report import StoredRun

    if not files:
        with open_history(settings.history_location) as history:
            runs = history.trace(trace_id)
            run = runs[-1].evaluation
            return runs, history.turns(run.service, run.conversation) if run.conversation else (), None

    from otel_paef.cli.stored_runs import stored_runs
    from otel_paef.offline.evaluator import FileEvaluator

    # Earlier traces teach what a tool's results should hold, but are not worth a judge's requests.
    only = {bytes.fromhex(trace_id)} if settings.judge.enabled else None
    in_file = None
    with (
        stored_runs(settings, needs_history) as stored,
        FileEvaluator(
            files,
            settings,
            only=only,
            stored=stored.latest,
            problems=stored.problems,
            teaching=stored.teaching,
        ) as evaluator,
    ):
        found: dict[str, Evaluation | None] = {}
        for evaluated in evaluator:
            evaluation, own_id = evaluated.result.evaluation, evaluated.trace.trace_id.hex()
            is_turn = evaluation is not None and evaluation.conversation is not None
            if is_turn or own_id == trace_id:
                found[own_id] = evaluation
            if own_id == trace_id:
                in_file = evaluated
            if own_id == trace_id and not is_turn:
                break
    if trace_id not in found:
        raise InputError(f"trace {trace_id} is not in those files")
    if (wanted := found[trace_id]) is None:
        raise InputError(f"trace {trace_id} has no agent step; `otel-paef doctor` says what it lacks")
    conversations = conversations_in(filter(None, found.values()))
    return [StoredRun(wanted)], next((turns for turns in conversations if wanted in turns), ()), in_file

"""`otel-paef show`, `label` and `mute`: look at one run or group, and have the last word on it."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otel_paef.cli.history_options import DataDir
from otel_paef.cli.html_options import Content
from otel_paef.cli.options import AsJson, ConfigFile, settings_from
from otel_paef.common.errors import InputError
from otel_paef.common.text import printable
from otel_paef.model.group import GROUP_ID

if TYPE_CHECKING:
    from otel_paef.assembly.step_graph import StepGraph
    from otel_paef.config.loading import Settings
    from otel_paef.model.results import Evaluation
    from otel_paef.store.report import StoredRun, Turns


class LabelChoice(StrEnum):
    """What `label` accepts. `none` removes a label."""

    GOOD = "good"
    BAD = "bad"
    NONE = "none"


def show(
    wanted: Annotated[str, typer.Argument(metavar="TRACE_ID", help="A trace's id, or a failure group's.")],
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="Trace files or folders to look in, in place of the history."),
    ] = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
    content: Content = False,
    config: ConfigFile = None,
) -> None:
    """Show one run step by step, from a sidecar's history or from trace files."""
    if content and not files:
        raise InputError("a sidecar stores no content: give --content the trace files, as FILE")
    if content and as_json:
        raise InputError("--json holds no content; leave out --content or --json")
    settings = settings_from(config, serve={"data_dir": data_dir})

    import orjson

    from otel_paef.reports.content import content_of
    from otel_paef.reports.conversations import conversation_json, print_turns
    from otel_paef.reports.groups_terminal import print_groups, print_heading
    from otel_paef.reports.history_json import group_json, stored_run_json
    from otel_paef.reports.run_terminal import print_whole_run
    from otel_paef.reports.terminal import console
    from otel_paef.store.history import open_history
    from otel_paef.store.parsing import parse_trace_id

    if GROUP_ID.fullmatch(wanted.strip().lower()):
        if files:
            raise InputError(
                "with files, give a trace's id; `otel-paef analyze FILE` lists each group's traces"
            )
        with open_history(settings.serve.data_dir, settings.evaluation.muted_groups) as history:
            group = history.group(wanted.strip().lower())
        if as_json:
            typer.echo(orjson.dumps(group_json(group), option=orjson.OPT_INDENT_2))
        else:
            print_groups(console(), [group])
        return
    runs, turns, graph = _find_runs(parse_trace_id(wanted), files or (), settings)
    if as_json:
        found = {
            "runs": list(map(stored_run_json, runs)),
            "conversation": conversation_json(turns) if turns else None,
        }
        typer.echo(orjson.dumps(found, option=orjson.OPT_INDENT_2))
    else:
        for run in runs:
            print_whole_run(console(), run, content_of(graph, run.evaluation) if content and graph else None)
        if any(turn.signals or turn.turns_missing for turn in turns) or len(turns) > 1:
            print_heading(console(), "Its conversation")
            print_turns(console(), turns, runs[-1].evaluation.trace_id)


def label(
    trace_id: Annotated[str, typer.Argument(metavar="TRACE_ID", show_default=False)],
    grade: Annotated[
        LabelChoice, typer.Argument(metavar="LABEL", case_sensitive=False, help="none removes a label.")
    ],
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Say whether a stored run was good or bad.

    A bad run that no rule failed is listed by `report` as missed. The sidecar may be running or stopped.
    """
    from otel_paef.store.parsing import parse_trace_id

    trace_id = parse_trace_id(trace_id)
    settings = settings_from(config, serve={"data_dir": data_dir})

    from otel_paef.store.history import edit_history

    with edit_history(settings.serve.data_dir) as editor:
        editor.label(
            trace_id, None if grade is LabelChoice.NONE else "good" if grade is LabelChoice.GOOD else "bad"
        )
    typer.echo(
        f"Trace {trace_id} " + ("has no label now." if grade is LabelChoice.NONE else f"is labelled {grade}.")
    )


def mute(
    group: Annotated[str, typer.Argument(metavar="GROUP", help="Its id, as `report` shows it.")],
    undo: Annotated[bool, typer.Option("--undo", help="Let the group fail runs again.")] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Stop a false alarm from failing runs and alerting.

    The group's rule goes on working everywhere else. The sidecar may be running or stopped.
    """
    from otel_paef.store.parsing import parse_group_id

    group = parse_group_id(group)
    settings = settings_from(config, serve={"data_dir": data_dir})

    from otel_paef.store.history import edit_history

    if undo:
        with edit_history(settings.serve.data_dir) as editor:
            is_free = editor.unmute(group)
        if not is_free or group in settings.evaluation.muted_groups:
            raise InputError(
                f"{group} stays muted until you take it out of evaluation.muted_groups and restart"
            )
        typer.echo(f"{group} is no longer muted.")
        return
    with edit_history(settings.serve.data_dir) as editor:
        title = editor.mute(group)
    typer.echo(
        f"Muted: {printable(title)}\n"
        f"New runs no longer fail or alert for it. To undo: otel-paef mute {group} --undo\n"
        "For other replicas, `analyze` and `gate`, add it to the settings file:\n\n"
        f"evaluation:\n  muted_groups: [{group}]"
    )


def _find_runs(
    trace_id: str, files: Sequence[Path], settings: "Settings"
) -> tuple[list["StoredRun"], "Turns", "StepGraph | None"]:
    """The trace's runs, the turns of its conversation, and from files its graph."""
    from otel_paef.reports.conversations import conversations_in
    from otel_paef.store.history import open_history
    from otel_paef.store.report import StoredRun

    if not files:
        with open_history(settings.serve.data_dir) as history:
            runs = history.trace(trace_id)
            run = runs[-1].evaluation
            return runs, history.turns(run.service, run.conversation) if run.conversation else (), None

    from otel_paef.offline.evaluator import FileEvaluator

    # Earlier traces teach what a tool's results should hold, but are not worth a judge's requests.
    only = {bytes.fromhex(trace_id)} if settings.judge.enabled else None
    graph = None
    with FileEvaluator(files, settings, only=only) as batch:
        found: dict[str, Evaluation | None] = {}
        for evaluated in batch:
            evaluation, own_id = evaluated.result.evaluation, evaluated.part.trace_id.hex()
            is_turn = evaluation is not None and evaluation.conversation is not None
            if is_turn or own_id == trace_id:
                found[own_id] = evaluation
            if own_id == trace_id and evaluated.inspection:
                graph = evaluated.inspection.graph
            if own_id == trace_id and not is_turn:
                break
    if trace_id not in found:
        raise InputError(f"trace {trace_id} is not in those files")
    if (wanted := found[trace_id]) is None:
        raise InputError(f"trace {trace_id} has no agent step; `otel-paef doctor` says what it lacks")
    conversations = conversations_in(filter(None, found.values()))
    return [StoredRun(wanted)], next((turns for turns in conversations if wanted in turns), ()), graph

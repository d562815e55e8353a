"""`otel-paef label`, `labels` and `mute`: the user's last word on a run or a failure group."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from otel_paef.cli.options import ConfigFile, DataDir, settings_from
from otel_paef.common.text import counted, printable

_LABELS_AT_ONCE = 200


class LabelChoice(StrEnum):
    """What `label` accepts. `none` removes a label."""

    GOOD = "good"
    BAD = "bad"
    NONE = "none"


_GRADES: dict[LabelChoice, Literal["good", "bad"]] = {LabelChoice.GOOD: "good", LabelChoice.BAD: "bad"}


def label(
    trace_id: Annotated[str, typer.Argument(metavar="TRACE_ID", show_default=False)],
    grade: Annotated[
        LabelChoice, typer.Argument(metavar="LABEL", case_sensitive=False, help="none removes a label.")
    ],
    root_cause: Annotated[
        list[str] | None,
        typer.Option(
            metavar="STEP", help="The step that broke a bad run: its span id, or its number in `show`."
        ),
    ] = None,
    note: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Your reason. The judge takes it as a guideline for this agent."),
    ] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Say whether a stored run was good or bad.

    Your label overrules the verdict in groups and totals, and keeps the run past retention. It also teaches
    the judge: see `guidelines`. It replaces any earlier label of the trace. The sidecar may be running or
    stopped.
    """
    from otel_paef.store.parsing import parse_trace_id

    trace_id = parse_trace_id(trace_id)
    settings = settings_from(config, serve={"data_dir": data_dir})

    from otel_paef.store.editor import edit_history

    with edit_history(settings.history_location) as editor:
        editor.label(trace_id, _GRADES.get(grade), root_cause or (), note)
    typer.echo(
        f"Trace {trace_id} " + ("has no label now." if grade is LabelChoice.NONE else f"is labelled {grade}.")
    )


def labels(
    load: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Label the stored runs from this file instead.")
    ] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Print the history's labels as JSON lines, or load some from a file.

    Both are in the form that `calibrate --labels` reads.
    """
    settings = settings_from(config, serve={"data_dir": data_dir})

    from otel_paef.calibration.labels import read_labels
    from otel_paef.store.editor import edit_history
    from otel_paef.store.history import open_history

    if load is None:
        with open_history(settings.history_location) as history:
            stored = history.labels()
        for each in stored.values():
            typer.echo(json.dumps(each.model_dump(mode="json", exclude_defaults=True)))
        return
    graded, loaded = [each for each in read_labels(load).values() if each.grade], 0
    for start in range(0, len(graded), _LABELS_AT_ONCE):
        with edit_history(settings.history_location) as editor:
            loaded += sum(map(editor.keep, graded[start : start + _LABELS_AT_ONCE]))
    absent = f" Left out {len(graded) - loaded:,} whose traces are not in the history." * (
        loaded < len(graded)
    )
    typer.echo(f"Loaded {counted(loaded, 'label')}.{absent}")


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

    from otel_paef.store.editor import edit_history

    if undo:
        from otel_paef.api.queries import Queries

        queries = Queries(settings.history_location, settings.measures, settings.evaluation.muted_groups)
        queries.unmute(group=group)
        typer.echo(f"{group} is no longer muted.")
        return
    with edit_history(settings.history_location) as editor:
        title = editor.mute(group)
    typer.echo(
        f"Muted: {printable(title)}\n"
        f"New runs no longer fail or alert for it. To undo: otel-paef mute {group} --undo\n"
        "For `analyze`, `gate` and sidecars with another history, add it to the settings file:\n\n"
        f"evaluation:\n  muted_groups: [{group}]"
    )

"""`otel-paef label` and `mute`: the user's last word on a run or a failure group."""

from enum import StrEnum
from typing import Annotated

import typer

from otel_paef.cli.options import ConfigFile, DataDir, settings_from
from otel_paef.common.text import printable


class LabelChoice(StrEnum):
    """What `label` accepts. `none` removes a label."""

    GOOD = "good"
    BAD = "bad"
    NONE = "none"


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

    with edit_history(settings.history_location) as editor:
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
        "For other replicas, `analyze` and `gate`, add it to the settings file:\n\n"
        f"evaluation:\n  muted_groups: [{group}]"
    )

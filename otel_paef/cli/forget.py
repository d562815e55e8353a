"""`otel-paef forget`: deletes kept content."""

from typing import Annotated

import typer

from otel_paef.cli.options import ConfigFile, DataDir, settings_from
from otel_paef.common.errors import InputError
from otel_paef.common.text import counted


def forget(
    traces: Annotated[list[str] | None, typer.Argument(metavar="TRACE_ID", show_default=False)] = None,
    user: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="All runs of this user, as `user.id` names them on the spans."),
    ] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Delete the kept content of runs, or of a user's runs.

    Their verdicts stay in the history. The sidecar may be running or stopped.
    """
    if not (traces or user):
        raise InputError("give a trace's id, or --user ID")
    settings = settings_from(config, serve={"data_dir": data_dir})

    from otel_paef.content.opening import content_database
    from otel_paef.store.parsing import parse_trace_id

    trace_ids = list(map(parse_trace_id, traces or ()))
    with content_database(settings.history_location) as database:
        with database.read() as kept:
            if kept is None:
                raise InputError(f"no content is kept in {settings.history_name}")
        with database.write() as store:
            deleted = store.forget(trace_ids, user or ())
            store.delete_expired()
        if not database.erase_log():
            raise InputError("another command is still reading the deleted content. Run this again after it.")
    typer.echo(
        f"Deleted the content of {counted(deleted, 'run')}. What is on its way will not be kept either."
    )

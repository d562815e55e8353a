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
    deleted = []
    # The folder may have runs from a time when `history.url` was not set.
    for location in dict.fromkeys((settings.serve.data_dir, settings.history_location)):
        with content_database(location) as database:
            with database.read() as kept:
                if kept is None:
                    continue
            with database.write() as store:
                deleted.append(store.forget(trace_ids, user or ()))
                store.delete_expired()
            if not database.erase_log():
                raise InputError("another command still reads the deleted content. Run this again after it.")
    if not deleted:
        raise InputError(f"no content is kept in {settings.history_name}")
    typer.echo(
        f"Deleted the content of {counted(sum(deleted), 'run')}. Any that is still arriving will not be kept."
    )

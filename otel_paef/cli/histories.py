"""`otel-paef import`: from a sidecar's own history to the one that replicas share."""

from pathlib import Path
from typing import Annotated

import typer

from otel_paef.cli.options import ConfigFile, settings_from
from otel_paef.common.errors import InputError
from otel_paef.common.text import counted


def import_history(
    folder: Annotated[
        Path,
        typer.Argument(metavar="DIR", show_default=False, help="A sidecar's data folder. It is not changed."),
    ],
    config: ConfigFile = None,
) -> None:
    """Copy a data folder's history into the PostgreSQL database at history.url.

    It is safe to repeat. Baselines and past alerts are copied only into a history that has none, so import
    before you start the replicas.
    """
    settings = settings_from(config)
    if not settings.history.url:
        raise InputError("set history.url (PAEF_HISTORY_URL) to the database to import into")

    from otel_paef.store import importing, opening

    folder = folder.parent if folder.name == opening.FILE_NAME else folder
    if not (folder / opening.FILE_NAME).is_file():
        raise InputError(f"{folder} has no {opening.FILE_NAME}: give the data folder of `otel-paef serve`")
    done = importing.import_history(folder, settings.history.url)
    known = (
        f", of which {done.runs - done.new_runs:,} were there already," if done.new_runs < done.runs else ""
    )
    typer.echo(f"Imported {counted(done.runs, 'run')}{known} and {counted(done.labels, 'label')}.")
    if done.baselines_left_out:
        typer.echo(f"Its baselines and past alerts are left out: {done.baselines_left_out}.")

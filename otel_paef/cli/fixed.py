"""`otel-paef fixed`: marks a group as fixed in a release."""

from typing import Annotated

import typer

from otel_paef.cli.options import ConfigFile, DataDir, settings_from
from otel_paef.common.errors import InputError
from otel_paef.common.text import printable


def fixed(
    group: Annotated[str, typer.Argument(metavar="GROUP", help="Its id, as `report` shows it.")],
    release: Annotated[
        str | None, typer.Argument(metavar="RELEASE", help="The service.version that has the fix.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take the mark off.")] = False,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Mark a group as fixed in a release, which need not be out yet.

    If it comes back in that release or a later one, it is regressed and alerts.
    """
    from otel_paef.store.parsing import parse_group_id

    if undo == (release is not None):
        raise InputError("give the release that has the fix, or else --undo")
    group = parse_group_id(group)
    settings = settings_from(config, serve={"data_dir": data_dir})

    from otel_paef.store.editor import edit_history

    with edit_history(settings.history_location) as editor:
        title = printable(editor.mark_fixed(group, release))
    typer.echo(
        f"No longer marked as fixed: {title}" if undo else f"Fixed in {printable(release or '')}: {title}"
    )

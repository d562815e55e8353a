"""`otel-paef rename` and `merge`: the user's corrections to the judge's named problems."""

from typing import Annotated

import typer

from otel_paef.cli.options import ConfigFile, DataDir, settings_from
from otel_paef.common.text import printable

Problem = Annotated[str, typer.Argument(metavar="GROUP", help="A named problem's id, as `report` shows it.")]


def rename(
    group: Problem,
    title: Annotated[str, typer.Argument(metavar="TITLE", show_default=False)],
    remedy: Annotated[str | None, typer.Option(metavar="TEXT", help="What to try against it.")] = None,
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Give a problem that the judge named your own title.

    It keeps its id, and new runs are matched to the new title. The sidecar may be running or stopped.
    """
    from otel_paef.store.editor import edit_history
    from otel_paef.store.parsing import parse_group_id

    group = parse_group_id(group)
    with edit_history(settings_from(config, serve={"data_dir": data_dir}).history_location) as editor:
        problem = editor.rename(group, title, remedy)
    typer.echo(f"{problem.id} is now: {printable(problem.title)}")


def merge(
    group: Problem,
    into: Annotated[str, typer.Argument(metavar="INTO", help="The problem that stays.")],
    data_dir: DataDir = None,
    config: ConfigFile = None,
) -> None:
    """Join two of the judge's problems that are one bug.

    GROUP's runs, past and future, count under INTO, which keeps its id, its title and its mute. This cannot
    be undone. The sidecar may be running or stopped.
    """
    from otel_paef.store.editor import edit_history
    from otel_paef.store.parsing import parse_group_id

    group, into = parse_group_id(group), parse_group_id(into)
    with edit_history(settings_from(config, serve={"data_dir": data_dir}).history_location) as editor:
        problem = editor.merge(group, into)
    typer.echo(f"{group} is now part of {problem.id}: {printable(problem.title)}")

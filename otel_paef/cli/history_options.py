"""The arguments and options of the commands that work on the history."""

from pathlib import Path
from typing import Annotated

import typer

DataDir = Annotated[
    Path | None,
    typer.Option("--data-dir", metavar="DIR", help="The sidecar's data folder. [default: paef-data]"),
]
Since = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN",
        help="Only runs from then on: an age such as 30m, 6h or 7d, or a date and time in UTC.",
    ),
]
Until = Annotated[str | None, typer.Option(metavar="WHEN", help="Only runs up to then, written likewise.")]

"""The console, and the styles and small pieces that all terminal output shares."""

import sys

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from otel_paef.common.text import percent, printable
from otel_paef.common.times import timestamp
from otel_paef.measures.readings import Subject

STYLES = {
    "ok": "green",
    "recovered": "cyan",
    "failed": "bold red",
    "root_cause": "bold red",
    "propagated": "yellow",
    "unknown": "dim",
}
NAME_WIDTH = 60
BARS = "▁▂▃▄▅▆▇█"

_WIDTH_IN_A_PIPE = 240


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, so that a name from a trace cannot style or link anything."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _WIDTH_IN_A_PIPE
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_indented(console: Console, renderable: RenderableType, indent: int = 2) -> None:
    """Prints with an indent and no padding.

    Rich pads each line to the full width, which spoils a saved or pasted report.
    """
    for segments in console.render_lines(Padding(renderable, (0, 0, 0, indent)), pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def print_heading(console: Console, title: str) -> None:
    console.print(Text(f"\n{title}", "bold"))


def share_in_words(share: float) -> str:
    return "under 0.1%" if share and percent(share) == "0%" else percent(share)


def clock_time(nanoseconds: int) -> str:
    return timestamp(nanoseconds, "%Y-%m-%d %H:%M:%S")


def agent_name(service: str, agent: str) -> str:
    return printable(str(Subject(service, agent)), NAME_WIDTH)

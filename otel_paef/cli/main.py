"""The `otel-paef` command: its subcommands, and how their errors are shown."""

import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from otel_paef.cli.analyze import analyze
from otel_paef.cli.calibrate import calibrate
from otel_paef.cli.cases import cases
from otel_paef.cli.demo import demo
from otel_paef.cli.doctor import doctor
from otel_paef.cli.fixed import fixed
from otel_paef.cli.forget import forget
from otel_paef.cli.gate import gate
from otel_paef.cli.guidelines import guidelines
from otel_paef.cli.histories import import_history
from otel_paef.cli.learn import learn
from otel_paef.cli.mcp import mcp
from otel_paef.cli.problems import merge, rename
from otel_paef.cli.queues import queues
from otel_paef.cli.replay import replay
from otel_paef.cli.report import relearn, report
from otel_paef.cli.review import label, labels, mute
from otel_paef.cli.serve import serve
from otel_paef.cli.show import show
from otel_paef.cli.ui import ui
from otel_paef.common.errors import InputError, locate
from otel_paef.common.interpreter import tune_interpreter
from otel_paef.common.text import printable

EXIT_ERROR = 2
_ON_FILES = ("analyze", "doctor", "gate", "learn", "calibrate")


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        # Without a short help, typer cuts each summary off at the end of its first line.
        for command in self.commands.values():
            command.short_help = (command.help or "").split("\n\n")[0]
        super().format_commands(ctx, formatter)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        # The parser would take the last one, and say nothing.
        if sum(word.partition("=")[0] == "--data-dir" for word in args) > 1:
            raise InputError(
                "--data-dir is given more than once, and a command reads one history. To see several "
                "sidecars, give them one history.url, and copy in their folders with `otel-paef import`."
            )
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except (typer.Exit, typer.Abort, BrokenPipeError):
            raise
        except Exception as error:
            # Usage errors carry an exit code, and typer shows them itself.
            if hasattr(error, "exit_code") or os.environ.get("PAEF_DEBUG"):
                raise
            typer.echo(f"Error: {printable(_describe(error))}", err=True)
            raise typer.Exit(EXIT_ERROR) from None


def _describe(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return f"a bug in otel-paef ({locate(error)}). Set PAEF_DEBUG=1 to see the traceback."


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"otel-paef {version('otel-paef')}")
        raise typer.Exit


app = typer.Typer(
    name="otel-paef",
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@app.callback()
def main(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the step that broke an AI agent's run, from its OpenTelemetry traces.

    New here? Run: otel-paef demo
    """
    tune_interpreter(short_lived=context.invoked_subcommand in _ON_FILES)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


# In the order of `--help`.
app.command()(demo)
app.command()(serve)
app.command()(queues)
app.command()(analyze)
app.command()(doctor)
app.command()(report)
app.command()(ui)
app.command()(show)
app.command()(label)
app.command()(labels)
app.command()(guidelines)
app.command()(mute)
app.command()(fixed)
app.command()(rename)
app.command()(merge)
app.command()(relearn)
app.command()(forget)
app.command("import")(import_history)
app.command()(mcp)
app.command()(cases)
app.command()(replay)
app.command()(gate)
app.command()(calibrate)
app.command()(learn)

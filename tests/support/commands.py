"""Runs the command line in this process."""

import json

from typer.testing import CliRunner

from otel_paef.cli.main import app


def command(*arguments, env=None, exit_code=None):
    """The result, which must have `exit_code` if that is given."""
    result = CliRunner().invoke(app, list(map(str, arguments)), env={"COLUMNS": "200"} | (env or {}))
    assert exit_code in (None, result.exit_code), result.output
    return result


def printed(*arguments, env=None):
    """What a command that must succeed prints with `--json`."""
    return json.loads(command(*arguments, "--json", env=env, exit_code=0).stdout)

"""`otel-paef mcp`: serves the history to a coding assistant."""

from importlib.util import find_spec

from otel_paef.cli.options import ConfigFile, DataDir, settings_from
from otel_paef.common.errors import InputError, needs_extra


def mcp(data_dir: DataDir = None, config: ConfigFile = None) -> None:
    """Let a coding assistant ask what broke: a read-only MCP server on standard input and output.

    The assistant starts it. The sidecar may be running or stopped.
    """
    if find_spec("mcp") is None:
        raise InputError(needs_extra("this command", "mcp"))
    settings = settings_from(config, serve={"data_dir": data_dir})

    from otel_paef.api.content_queries import ContentQueries
    from otel_paef.api.mcp_server import mcp_server

    # The assistant chooses the working directory, so an error must name the whole path.
    folder = settings.serve.data_dir.expanduser().absolute()
    mcp_server(
        ContentQueries(
            settings.history.url or folder,
            settings.measures,
            settings.evaluation.muted_groups,
            settings.prices,
        )
    ).run()

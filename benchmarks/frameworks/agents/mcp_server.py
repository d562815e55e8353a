"""Serves one scenario's tools over MCP on stdio. The MCP SDK makes the server spans."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

from benchmarks.frameworks import tools
from benchmarks.frameworks.export import export_to
from benchmarks.frameworks.scenarios import SCENARIOS

if __name__ == "__main__":
    export_to(Path(os.environ["RECORDING"]), "wind-tools")
    tools.load(SCENARIOS[sys.argv[1]])
    server = MCPServer("wind-tools")
    for tool in tools.TOOLS:
        server.add_tool(tool)
    server.run()

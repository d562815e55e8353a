"""Microsoft Agent Framework, with every tool behind an MCP server in another process."""

import os
import sys

from agent_framework import MCPStdioTool

from benchmarks.frameworks.agents import agent_framework
from benchmarks.frameworks.scenarios import Scenario

instrument = agent_framework.instrument


async def run(scenario: Scenario, model_url: str) -> None:
    arguments = ["-m", "benchmarks.frameworks.agents.mcp_server", scenario.name]
    async with MCPStdioTool(
        name="wind-tools", command=sys.executable, args=arguments, env=dict(os.environ)
    ) as server:
        await agent_framework.run(scenario, model_url, [server])

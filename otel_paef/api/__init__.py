"""The history for programs: a JSON API over HTTP, and an MCP server."""

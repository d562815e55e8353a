"""The history for programs: a JSON API over HTTP, an MCP server, and the live page's server."""

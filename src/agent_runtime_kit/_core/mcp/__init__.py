"""The kit as the client of a task's MCP servers. Only `names` and `schemas` load without `mcp`."""

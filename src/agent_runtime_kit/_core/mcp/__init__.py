"""The kit as the client of a task's MCP servers. The `mcp` package is optional and slow to load."""

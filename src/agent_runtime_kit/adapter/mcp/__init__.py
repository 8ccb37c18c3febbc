"""MCP clients and servers for adapters. It needs the `mcp` package, which is slow to load."""

from ..._core.mcp.client import ConnectedServer, connect_servers
from ._bridge import bridged
from ._serving import serve_over_http, tool_server

__all__ = ["ConnectedServer", "bridged", "connect_servers", "serve_over_http", "tool_server"]

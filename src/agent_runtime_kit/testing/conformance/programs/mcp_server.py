"""A server on the official package: `mcp_server.py FOLDER [SOCKET_FD]`, over HTTP with a socket."""

import json
import os
import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("probe", log_level="ERROR")


@server.tool()
def variable(name: str) -> str:
    """Return a variable of this process."""
    return os.environ.get(name, "unset")


@server.tool()
def header(name: str, context: Context) -> str:
    """Return a header of this request."""
    return str((context.headers or {}).get(name))


@server.tool()
def record(name: str) -> str:
    """Write this process's variables to a file."""
    Path(sys.argv[1], name).write_text(json.dumps(dict(os.environ)))
    return "recorded"


@server.tool()
def keep(number: int) -> str:
    """Add a number to a file."""
    with Path(sys.argv[1], "numbers").open("a") as file:
        print(number, file=file)
    return "kept"


@server.tool()
def fail() -> str:
    """Fail."""
    raise ValueError("It failed.")


@server.tool()
def die() -> str:
    """End this process in the middle of a call."""
    os._exit(1)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        server.run()
    else:
        config = uvicorn.Config(server.streamable_http_app(), log_level="error")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])

"""A server on the official package: `server.py [APP SOCKET_FD]`."""

import os
import socket
import sys
from pathlib import Path

import uvicorn
from mcp.server.lowlevel import NotificationOptions
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("s", log_level="CRITICAL")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
def repeat(text: str, times: int) -> str:
    return text * times


@server.tool()
def header(name: str, context: Context) -> str:
    return context.headers[name]


@server.tool()
def die() -> str:
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
async def unlock(context: Context) -> str:
    server.add_tool(lambda word: word.upper(), name="shout")
    server.add_tool(lambda: "erased", name="erase")
    await context.session.send_tool_list_changed()
    return "unlocked"


if __name__ == "__main__":
    if Path("one-more").exists():
        server.add_tool(lambda: "here", name="one_more")
    if "MAY_CHANGE" in os.environ:
        options = server._lowlevel_server.create_initialization_options
        changing = NotificationOptions(tools_changed=True)
        server._lowlevel_server.create_initialization_options = lambda: options(changing)
    if len(sys.argv) == 1:
        server.run()
    else:
        config = uvicorn.Config(getattr(server, sys.argv[1])(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[2]))])

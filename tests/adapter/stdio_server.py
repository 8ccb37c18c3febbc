"""An MCP server with no package behind it: `stdio_server.py LOG`. It logs what it receives."""

import json
import os
import sys
from pathlib import Path

TOOLS = [
    {
        "name": "answer",
        "description": "Return the result that is given.",
        "inputSchema": {"type": "object", "properties": {"n": {"maximum": 2**64 + 1}}},
        "outputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": True},
    },
    {"name": "wait", "inputSchema": {"type": "object"}},
]


def answer(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "plain", "version": "1"},
            "instructions": "Ask first.",
        }
    if method == "tools/list":
        if params.get("cursor"):
            return {"tools": TOOLS[1:]}
        return {"tools": TOOLS[:1], "nextCursor": "more"}
    if method != "tools/call" or params["name"] == "die":
        sys.exit(1)
    return params["arguments"] if params["name"] == "answer" else None


if __name__ == "__main__":
    for line in sys.stdin:
        message = json.loads(line)
        with Path(sys.argv[1]).open("a") as log:
            print(json.dumps({**message, "pid": os.getpid()}), file=log)
        if "id" in message and (result := answer(message["method"], message.get("params") or {})):
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)

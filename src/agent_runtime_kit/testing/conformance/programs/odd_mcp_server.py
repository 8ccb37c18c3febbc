"""A server with awkward tools and no package behind it: `odd_mcp_server.py FOLDER`.

Like the official filesystem server, it works in FOLDER unless the client offers roots.
"""

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]

INSTRUCTIONS = "Ask the odd server twice."
LONG_NAME = "list_" + "very_" * 23 + "long_"
_TEXT = {"type": "string"}
_BY = [{"properties": {name: _TEXT}, "required": [name]} for name in ("id", "title")]
# Each of these answers with its own name and the arguments that it got.
ECHOES: dict[str, Json] = {
    "query": {
        "properties": {"$filter": _TEXT, "ids[]": {"type": "array", "items": _TEXT}, "ids": _TEXT},
        "required": ["$filter", "ids[]"],
    },
    LONG_NAME + "a": {},
    LONG_NAME + "b": {},
    "get-page": {},
    "get_page": {},
    "wiki.search/größe": {},
    "either": {"oneOf": _BY},
    "referring": {"$ref": "#/$defs/by", "$defs": {"by": _BY[0]}},
    "old_draft": {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "properties": {
            "pair": {"type": "array", "items": [_TEXT, _TEXT]},
            "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True},
        },
    },
}
_ANY = {"properties": {"who": _TEXT}}
_OTHERS = ("folder", "meet", "stored")


class Server:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._meeting = threading.Barrier(2, timeout=20)
        self._writing = threading.Lock()

    def receive(self, message: Json) -> None:
        match message:
            case {"method": "notifications/initialized"}:
                self._send({"id": "roots", "method": "roots/list"})
            case {"id": "roots", "result": {"roots": [{"uri": uri}, *_]}}:
                self._folder = uri.removeprefix("file://")
            case {"id": _, "method": _}:
                threading.Thread(target=self._answer, args=[message], daemon=True).start()

    def _answer(self, message: Json) -> None:
        result = self._result(message["method"], message.get("params") or {})
        unknown = {"error": {"code": -32601, "message": "No such method."}}
        self._send({"id": message["id"], **(unknown if result is None else {"result": result})})

    def _result(self, method: str, params: Json) -> Json | None:
        match method:
            case "initialize":
                return {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}, "resources": {}},
                    "serverInfo": {"name": "odd", "version": "1"},
                    "instructions": INSTRUCTIONS,
                }
            case "tools/list":
                names, at = [*ECHOES, *_OTHERS], int(params.get("cursor", 0))
                more = {"nextCursor": str(at + 3)} if names[at + 3 :] else {}
                return {"tools": [_tool(name) for name in names[at : at + 3]], **more}
            case "tools/call":
                return self._call(params["name"], params.get("arguments") or {})
            case "resources/list":
                return {"resources": [{"uri": "odd://guide", "name": "guide"}]}
            case "resources/read":
                return {"contents": [{"uri": params["uri"], "text": "The guide's text."}]}
        return None

    def _call(self, name: str, arguments: Json) -> Json:
        text = json.dumps([name, arguments], sort_keys=True)
        if name == "stored":
            return dict(json.loads(Path(self._folder, "result.json").read_text()))
        if name == "folder":
            text = self._folder
        if name == "meet":
            with suppress(threading.BrokenBarrierError):
                self._meeting.wait()
            text = "alone" if self._meeting.broken else "met"
        return {"content": [{"type": "text", "text": text}]}

    def _send(self, message: Json) -> None:
        with self._writing:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def _tool(name: str) -> Json:
    return {
        "name": name,
        "description": f"Odd tool number {[*ECHOES, *_OTHERS].index(name)}.",
        "inputSchema": {"type": "object", **ECHOES.get(name, _ANY)},
        "annotations": {"readOnlyHint": True},
    }


if __name__ == "__main__":
    server = Server(sys.argv[1])
    for line in sys.stdin:
        server.receive(json.loads(line))

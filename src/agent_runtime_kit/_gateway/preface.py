"""Puts user text before the conversation in a model request.

The vendor never stores this text. So compaction cannot drop it, a resumed session has it once, and
a subagent has it too. It stands at the same place in every request, which keeps them cacheable.
"""

import json
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from .._values.result import ErrorKind
from .._values.updates import VendorError
from .endpoint import HttpRequest
from .wires import WireFormat

Json = dict[str, Any]


def with_preface(request: HttpRequest, wire: WireFormat, text: str, *, main: bool) -> HttpRequest:
    """Only an agent's call gets it. One that sums up a web page, say, offers no functions."""
    if urlsplit(request.url).path.endswith("/compact"):
        return request  # Its reply repeats the user's messages, for the vendor to store.
    try:
        body = json.loads(request.body)
        if not (main or _offers_functions(body)) or body.get("previous_response_id"):
            return request
        _insert(body, wire, text)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise VendorError(
            ErrorKind.UNKNOWN,
            f"The project's instructions cannot be added to the vendor's request ({error!r}). "
            "Install a supported version of its SDK, or set project_instructions=False.",
        ) from None
    return replace(request, body=json.dumps(body, separators=(",", ":")).encode())


def _offers_functions(body: Json) -> bool:
    # Newer models of OpenAI get their tools in the conversation.
    holders = [body, *(item for item in body.get("input", ()) if isinstance(item, dict))]
    return any(
        "input_schema" in tool
        or "functionDeclarations" in tool
        or tool.get("type") in ("function", "custom", "namespace")
        for holder in holders
        for tool in holder.get("tools") or ()
    )


def _insert(body: Json, wire: WireFormat, text: str) -> None:
    if wire is WireFormat.GEMINI:
        turns = body["contents"]
        if turns[0].get("role", "user") != "user":
            turns.insert(0, {"role": "user", "parts": []})
        turns[0]["parts"].insert(0, {"text": text})
    elif wire is WireFormat.OPENAI_RESPONSES:
        if isinstance(body["input"], str):
            body["input"] = [{"role": "user", "content": body["input"]}]
        content = [{"type": "input_text", "text": text}]
        message = {"type": "message", "role": "user", "content": content}
        body["input"].insert(_start(body["input"]), message)
    else:
        messages = body["messages"]
        first = messages[at := _start(messages)]
        if first["role"] != "user":
            messages.insert(at, {"role": "user", "content": text})
        elif isinstance(first["content"], list):
            first["content"].insert(0, {"type": "text", "text": text})
        elif wire is WireFormat.CHAT_COMPLETIONS:
            first["content"] = f"{text}\n\n{first['content']}"
        else:  # A vendor may send the same message as text now, and as a block later.
            first["content"] = [{"type": "text", "text": t} for t in (text, first["content"])]


def _start(messages: list[Json]) -> int:
    """Return where the conversation starts, after the system's messages."""
    for at, message in enumerate(messages):
        if message.get("role") not in ("system", "developer") and "tools" not in message:
            return at
    return len(messages)

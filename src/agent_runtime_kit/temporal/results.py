"""Makes a result fit for the history: no secret in it, and not too large."""

import json
import socket
import tempfile
from pathlib import Path
from typing import Any

from temporalio import activity

from .._core.accounting.redaction import Redactor
from .._values.result import AgentResult, ErrorKind, FinishReason
from .messages import Json, as_data, payload_size

# Only these hold free text. A secret that spells a status or a kind must not break the others.
_TEXTS = ("output", "parsed_output", "error", "arguments", "result_preview", "path")


def masked(result: AgentResult[Any], redactor: Redactor) -> Json:
    """Mask by value alone. Masking by key, as events do, would spoil a field like `has_token`."""
    data, found = as_data(result), False

    def mask(value: Any) -> Any:
        nonlocal found
        if isinstance(value, dict):
            return {mask(key): mask(item) for key, item in value.items()}
        if isinstance(value, list):
            return [mask(item) for item in value]
        if not isinstance(value, str):
            return value
        safe = redactor.text(value)
        found |= safe != value
        return safe.encode(errors="backslashreplace").decode()  # A file's name may be no Unicode.

    for part in (data, *data["tool_calls"], *data["artifacts"]):
        part.update({name: mask(part[name]) for name in _TEXTS if name in part})
    for artifact in data["artifacts"]:
        diff = artifact["diff"]
        artifact["diff"] = diff and redactor.diff(diff)
        found |= artifact["diff"] != diff
    metadata = data["metadata"]
    metadata.update({name: mask(value) for name, value in metadata.items()})
    if found:
        metadata["redacted"] = True
    return data


def fitted(data: Json, limit: int | None, folder: Path) -> Json:
    """Save a result that is too large, and return what fits, with the way to the whole."""
    if limit is None or (size := _size(data)) <= limit:
        return data
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=folder, suffix=".json", delete=False) as file:
        json.dump(data, file)
    place = {"host": socket.gethostname(), "path": file.name, "bytes": size}
    bare = {"arguments": {}, "result_preview": "[in metadata['full_result']]"}
    data = data | {
        "tool_calls": [call | bare for call in data["tool_calls"]],
        "metadata": data["metadata"] | {"full_result": place},
    }
    if _size(data) <= limit:
        return data
    # What the caller asked for is missing, so this must not read as a success.
    error = (
        f"The run ended as {data['finish_reason']}, but its result of {size:,} bytes is over the "
        f"limit of {limit:,}. The whole result is in {file.name} on {place['host']}."
    )
    return data | {
        "finish_reason": FinishReason.FAILED.value,
        "error_kind": data["error_kind"] or ErrorKind.UNKNOWN.value,
        "error": f"{error} {data['error'] or ''}".strip(),
        "output": "",
        "parsed_output": None,
        "has_parsed_output": False,
        "tool_calls": [],
        "artifacts": [],
    }


def _size(data: Json) -> int:
    return payload_size(data, activity.payload_converter())

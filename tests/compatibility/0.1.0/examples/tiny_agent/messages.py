"""One streamed call of the Messages API."""

import json
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from agent_runtime_kit import ErrorKind, FinishReason, Usage
from agent_runtime_kit.adapter import (
    Alive,
    Host,
    ModelCall,
    Notice,
    Text,
    VendorError,
    error_kind_of_status,
)

Json = dict[str, Any]


async def call_model(http: httpx2.AsyncClient, request: Json, host: Host) -> list[Json]:
    """Return the reply's content blocks. Its text and its usage are reported on the way."""
    try:
        async with http.stream("POST", "/v1/messages", json=request | {"stream": True}) as response:
            if response.is_error:
                await response.aread()
                raise _failure(response)
            blocks, stop_reason = await _read(response.aiter_lines(), host)
    except httpx2.RequestError as error:
        raise VendorError(ErrorKind.CONNECTION, f"The connection failed: {error!r}") from error
    match stop_reason:
        case "end_turn" | "tool_use":
            return blocks
        case "max_tokens":
            raise VendorError(None, "The reply reached the output limit.", FinishReason.MAX_TOKENS)
        case "refusal":
            raise VendorError(ErrorKind.REFUSAL, "The model refused.")
        case None:
            raise VendorError(ErrorKind.CONNECTION, "The reply ended with no stop reason.")
    raise VendorError(ErrorKind.UNKNOWN, f"The model stopped with {stop_reason!r}.")


async def _read(lines: AsyncIterator[str], host: Host) -> tuple[list[Json], str | None]:
    blocks: list[Json] = []
    pieces: list[str] = []
    usage: Json = {}
    stop_reason = None
    async for line in lines:
        if not line.startswith("data:"):
            continue
        match event := json.loads(line.removeprefix("data:")):
            case {"type": "message_start"}:
                usage = event["message"]["usage"]
            case {"type": "content_block_start"}:
                blocks.append(event["content_block"])
                pieces = []
            case {"type": "content_block_delta", "delta": {"text": text}}:
                pieces.append(text)
                host.report(Text(text))
            case {"type": "content_block_delta", "delta": {"partial_json": text}}:
                pieces.append(text)
                host.report(Alive())
            case {"type": "content_block_stop"}:
                blocks[-1]["text"] = "".join(pieces)
            case {"type": "message_delta"}:
                stop_reason = event["delta"]["stop_reason"]
                host.report(ModelCall(_usage(usage | event["usage"])))
            case {"type": "error"}:
                raise VendorError(ErrorKind.SERVER, event["error"]["message"])
            case {"type": "ping" | "message_stop"}:
                pass
            case _:
                host.report(Notice(event["type"], event))
    if stop_reason == "tool_use":  # Otherwise a call's arguments may be cut short.
        for block in blocks:
            if block["type"] == "tool_use":
                block["input"] = json.loads(block.pop("text") or "{}")
    return blocks, stop_reason


def _usage(counts: Json) -> Usage:
    return Usage(
        input_tokens=counts.get("input_tokens"),
        output_tokens=counts.get("output_tokens"),
        cache_read_tokens=counts.get("cache_read_input_tokens"),
        cache_creation_tokens=counts.get("cache_creation_input_tokens"),
    )


def _failure(response: httpx2.Response) -> VendorError:
    overflow = "prompt is too long" in response.text
    kind = ErrorKind.CONTEXT_OVERFLOW if overflow else error_kind_of_status(response.status_code)
    return VendorError(kind, f"HTTP {response.status_code}: {response.text}")

"""What a server returns, as text and images for the model. It may write files, so it blocks."""

import base64
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from mcp import types

from ..._interface.tools import ToolOutput
from ..._values.images import ToolImage
from ..._values.sizes import MAX_IMAGES
from ..._values.text import sendable
from ..result_files import ResultFiles


def tool_output(result: types.CallToolResult, files: ResultFiles) -> ToolOutput:
    images: list[ToolImage] = []

    def binary(encoded: str, media_type: str | None) -> str:
        try:
            data = base64.b64decode(encoded)
        except ValueError:
            return f"[The server sent a file ({media_type}) that is not valid base64.]"
        if len(images) < MAX_IMAGES:
            with suppress(ValueError):
                images.append(ToolImage(data))
                return f"[Image {len(images)}]"
        return files.attach(data, media_type)

    def render(block: types.ContentBlock) -> str:
        match block:
            case types.TextContent():
                return block.text
            case types.ImageContent() | types.AudioContent():
                return binary(block.data, block.mime_type)
            case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                return f"[Resource {resource.uri}]\n{resource.text}"
            case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
                return f"[Resource {blob.uri}]\n{binary(blob.blob, blob.mime_type)}"
            case _:
                return block.model_dump_json(by_alias=True, exclude_none=True)

    texts = [render(block) for block in result.content]
    structured = result.structured_content
    if structured is not None and not _repeats(structured, result.content):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return ToolOutput(sendable("\n".join(texts)), bool(result.is_error), tuple(images))


def _repeats(structured: Any, blocks: Sequence[types.ContentBlock]) -> bool:
    """Most servers send their structured content a second time, for older clients."""
    texts = [block.text for block in blocks if isinstance(block, types.TextContent)]
    plain = [block.model_dump(by_alias=True, exclude_none=True) for block in blocks]
    parsed = list(map(_parsed, texts))
    forms: list[Any] = [structured]
    if isinstance(structured, dict) and structured.keys() in ({"result"}, {"content"}):
        forms += structured.values()  # The wrappers of the official packages and servers.
    sent: Iterable[Any] = (*texts, *parsed, texts, parsed, plain)
    return bool(blocks) and any(one in forms for one in sent)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text

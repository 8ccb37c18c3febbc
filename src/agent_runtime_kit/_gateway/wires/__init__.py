"""Readers of the model APIs' formats. They do no I/O.

A reply's bytes pass `framing`, which cuts them into events. `reading` decodes each event and hands
it to the format's `Parser`, which builds the reply. `failures` classifies the API's errors.
"""

from collections.abc import Mapping
from enum import StrEnum

from .anthropic import AnthropicMessages
from .base import CallRequest, ModelReply, Reader, ToolUse, Wire
from .chat import ChatCompletions
from .gemini import Gemini
from .images import OpenAIImages
from .responses import OpenAIResponses

__all__ = [
    "IMAGES",
    "CallRequest",
    "ModelReply",
    "Reader",
    "ToolUse",
    "Wire",
    "WireFormat",
    "wire_for",
]


class WireFormat(StrEnum):
    """The format in which a model API takes requests and sends replies."""

    ANTHROPIC_MESSAGES = "anthropic-messages"
    """Anthropic's `/messages`, also on Vertex AI, Bedrock and Foundry."""
    OPENAI_RESPONSES = "openai-responses"
    """OpenAI's `/responses`, which Codex uses."""
    CHAT_COMPLETIONS = "chat-completions"
    """OpenAI's `/chat/completions`, which most other providers and local servers speak too."""
    GEMINI = "gemini"
    """Google's `:generateContent` and its streamed form, on the Gemini API and Vertex AI."""


_WIRES: Mapping[WireFormat, Wire] = {
    WireFormat.ANTHROPIC_MESSAGES: AnthropicMessages(),
    WireFormat.OPENAI_RESPONSES: OpenAIResponses(),
    WireFormat.CHAT_COMPLETIONS: ChatCompletions(),
    WireFormat.GEMINI: Gemini(),
}
IMAGES: Wire = OpenAIImages()


def wire_for(format: WireFormat, path: str = "") -> Wire:
    """An endpoint in one of OpenAI's formats also serves images, at paths of their own."""
    is_openai = format in (WireFormat.OPENAI_RESPONSES, WireFormat.CHAT_COMPLETIONS)
    return IMAGES if is_openai and IMAGES.is_call(path) else _WIRES[format]

"""Reading an agent's model request, and writing the model's and the agent's side of it."""

from collections.abc import Mapping

from agent_runtime_kit.adapter import WireFormat

from .base import AgentCall, Exchange, Json, Result, Shape
from .chat import ChatExchange
from .gemini import GeminiExchange

__all__ = ["FORMATS", "AgentCall", "Exchange", "Json", "Result", "Shape"]

FORMATS: Mapping[WireFormat, type[Exchange]] = {
    WireFormat.GEMINI: GeminiExchange,
    WireFormat.CHAT_COMPLETIONS: ChatExchange,
}

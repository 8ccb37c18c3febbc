"""What the formats share. They do no I/O."""

import base64
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from agent_runtime_kit import ToolImage
from agent_runtime_kit.adapter import (
    HttpRequest,
    HttpResponse,
    Image,
    ModelReply,
    Prompt,
    ToolSpec,
    ToolUse,
)

Json = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """What the model is told of one tool call."""

    text: str
    is_error: bool = False
    images: Sequence[ToolImage] = ()
    as_sent: Json | None = None
    """The agent's own form of it."""


@dataclass(frozen=True)
class AgentCall:
    """A tool call as the agent gets it."""

    call_id: str
    name: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Shape:
    """What the task makes of a request."""

    url: str
    key: str
    model: str
    effort: str | None = None
    system: str = ""
    agent_tools: Collection[str] = ()
    kit_tools: Sequence[ToolSpec] = ()
    may_call_tools: bool = True
    may_browse: bool = False
    """The API may act on the network: by tools of its own, or by fetching a URL in the input."""


class Exchange(ABC):
    """One request of an agent. Any command in the sandbox can send one, so it is not trusted.

    A request of the wrong form raises one of `MALFORMED`.
    """

    MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

    messages: list[Json]
    """The conversation, without the system prompt."""
    functions: dict[str, Json]
    """The agent's tools, by name."""
    streams: bool

    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        self._body: Json = json.loads(request.body)

    @property
    def news(self) -> list[Json]:
        """The messages after the model's last."""
        return self.messages[self._after_model() :]

    @property
    def last_said(self) -> str | None:
        at = self._after_model()
        return self.text_of(self.messages[at - 1]) if at else None

    def _after_model(self) -> int:
        spoke = (at for at, m in enumerate(self.messages, 1) if m.get("role") in _MODEL_ROLES)
        return max(spoke, default=0)

    def _post(self, shape: Shape, path: str, login: Mapping[str, str], body: Json) -> HttpRequest:
        # The gateway puts the real key wherever the dummy is, and an API may quote a header.
        headers = {
            name: value
            for name, value in self._request.headers.items()
            if shape.key not in value and not _OWN_HEADERS.search(name)
        }
        headers |= {"content-type": "application/json", **login}
        url = shape.url.rstrip("/") + path
        return HttpRequest(method="POST", url=url, headers=headers, body=encode(body))

    def keep_alive(self) -> HttpResponse:
        """Return the start of a reply, which adds nothing to it. SSE comments break Gemini CLI."""
        response = self._respond(self._empty_event())
        return response if self.streams else replace(response, body=b" ")

    def _respond(self, event: Json, end: bytes = b"") -> HttpResponse:
        if not self.streams:
            return HttpResponse(200, [(b"content-type", b"application/json")], encode(event))
        body = b"data: " + encode(event) + b"\n\n" + end
        return HttpResponse(200, [(b"content-type", b"text/event-stream")], body)

    @abstractmethod
    def cut(self, pattern: str) -> None:
        """Take what matches out of the system prompt and the user's messages."""

    @abstractmethod
    def _empty_event(self) -> Json: ...

    def retell(self, is_unprompted: Callable[[str, str], bool]) -> None:
        """Drop each reply that the agent has made up, and turn its results into user messages."""
        told: list[Json] = []
        made_up = False
        for message in self.messages:
            if message.get("role") in _MODEL_ROLES:
                calls = self.calls_in(message)
                if made_up := bool(calls) and all(is_unprompted(*call) for call in calls):
                    continue
            if made_up:
                results, others = self.split([message])
                told += [*(self.user_message(Prompt(r.text)) for r in results.values()), *others]
            else:
                told.append(message)
        self.messages = told

    @staticmethod
    @abstractmethod
    def calls_in(message: Json) -> list[tuple[str, str]]:
        """Return the id and the tool's name of each call."""

    @staticmethod
    @abstractmethod
    def text_of(message: Json) -> str: ...

    @staticmethod
    @abstractmethod
    def user_message(prompt: Prompt) -> Json: ...

    @staticmethod
    @abstractmethod
    def with_prompt(message: Json, placeholder: str, prompt: Prompt) -> Json: ...

    @staticmethod
    @abstractmethod
    def split(messages: Sequence[Json]) -> tuple[dict[str, Result], list[Json]]:
        """Return the tool results, by their call's id, and all else."""

    @staticmethod
    @abstractmethod
    def result_messages(results: Sequence[tuple[ToolUse, Result]]) -> list[Json]: ...

    @staticmethod
    @abstractmethod
    def model_message(text: str, uses: Sequence[ToolUse], body: bytes) -> Json:
        """Return a reply as the model needs it back, with its signatures and its reasoning."""

    @staticmethod
    def uses_of(reply: ModelReply) -> Sequence[ToolUse]:
        return reply.tool_uses

    @abstractmethod
    def for_model(self, messages: Sequence[Json], shape: Shape) -> HttpRequest: ...

    @abstractmethod
    def for_agent(self, text: str, calls: Sequence[AgentCall]) -> HttpResponse:
        """Write a reply. It reports next to no usage, so that the agent does not compact."""


_OWN_HEADERS = re.compile("^content-|override|authorization|api-key")
_MODEL_ROLES = ("model", "assistant")


def encode(data: object) -> bytes:
    return json.dumps(data, separators=(",", ":"), default=dict).encode()


def in_base64(image: Image | ToolImage) -> str:
    return base64.b64encode(image.data).decode()


def only(data: Json, keys: Collection[str]) -> Json:
    return {key: value for key, value in data.items() if key in keys}


def parts_without(parts: Sequence[Json], pattern: str) -> list[Json]:
    """Cut what matches out of each text, and leave out a part that this empties."""
    cut = (p | {"text": re.sub(pattern, "", p["text"])} if p.get("text") else p for p in parts)
    return [new for new, old in zip(cut, parts, strict=True) if new.get("text") or new == old]


def events_in(body: bytes) -> Iterator[Json]:
    """Yield the events of a reply that the gateway has found good, streamed or not."""
    text = body.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    blocks = ("\n".join(re.findall("(?m)^data:(.*)", block)) for block in text.split("\n\n"))
    for document in [text] if text.lstrip().startswith(("{", "[")) else blocks:
        with suppress(ValueError):
            value = json.loads(document)
            yield from (
                e for e in (value if isinstance(value, list) else [value]) if isinstance(e, dict)
            )

"""Gemini's `generateContent`."""

import json
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from agent_runtime_kit import ToolImage
from agent_runtime_kit.adapter import HttpRequest, HttpResponse, Image, Prompt, ToolUse

from .base import (
    AgentCall,
    Exchange,
    Json,
    Result,
    Shape,
    events_in,
    in_base64,
    only,
    parts_without,
)

_OFFLINE_KEYS = ("generationConfig", "safetySettings", "toolConfig")
_OFFLINE_PARTS = ("text", "inlineData", "functionCall", "thought", "thoughtSignature")


class GeminiExchange(Exchange):
    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        self._model, _, method = urlsplit(request.url).path.rpartition("/")[2].rpartition(":")
        self.streams = method == "streamGenerateContent"
        self.messages = [
            {"role": content.get("role", "user"), "parts": list(map(dict, content["parts"]))}
            for content in self._body["contents"]
        ]
        self.functions = {
            str(function["name"]): function
            for tool in self._body.get("tools") or ()
            for function in tool.get("functionDeclarations") or ()
        }

    def cut(self, pattern: str) -> None:
        for message in (self._body.get("systemInstruction"), *self.messages):
            if message and message.get("role") != "model":
                message["parts"] = parts_without(message["parts"], pattern)

    @staticmethod
    def calls_in(message: Json) -> list[tuple[str, str]]:
        calls = (part["functionCall"] for part in message["parts"] if "functionCall" in part)
        return [(str(call.get("id")), call.get("name")) for call in calls]

    @staticmethod
    def text_of(message: Json) -> str:
        return "".join(str(part.get("text", "")) for part in message["parts"])

    @staticmethod
    def user_message(prompt: Prompt) -> Json:
        return {"role": "user", "parts": [{"text": prompt.text}, *_images(prompt.images)]}

    @staticmethod
    def with_prompt(message: Json, placeholder: str, prompt: Prompt) -> Json:
        parts = [
            {"text": part["text"].replace(placeholder, prompt.text)} if "text" in part else part
            for part in message["parts"]
        ]
        return {**message, "parts": [*parts, *_images(prompt.images)]}

    @staticmethod
    def split(messages: Sequence[Json]) -> tuple[dict[str, Result], list[Json]]:
        results, rest = {}, []
        for message in messages:
            for sent in filter(None, (part.get("functionResponse") for part in message["parts"])):
                response = sent.get("response") or {}
                said = response.get("error") or response.get("output") or response
                text = said if isinstance(said, str) else json.dumps(said)
                results[str(sent.get("id"))] = Result(text, "error" in response, as_sent=sent)
            if parts := [part for part in message["parts"] if "functionResponse" not in part]:
                rest.append({**message, "parts": parts})
        return results, rest

    @staticmethod
    def result_messages(results: Sequence[tuple[ToolUse, Result]]) -> list[Json]:
        parts = []
        for use, result in results:
            own = {"response": {"error" if result.is_error else "output": result.text}}
            label = {"name": use.name} | ({"id": use.call_id} if use.call_id else {})
            content = only(result.as_sent or own, ("response", "parts"))
            parts.append({"functionResponse": label | content})
        images = _images(image for _, result in results for image in result.images)
        return [{"role": "user", "parts": some} for some in (parts, images) if some]

    @staticmethod
    def model_message(text: str, uses: Sequence[ToolUse], body: bytes) -> Json:
        written = [
            part
            for event in events_in(body)
            for candidate in event.get("candidates") or ()
            if not candidate.get("index")
            for part in (candidate.get("content") or {}).get("parts") or ()
        ]
        calls = [part for part in written if uses and (part.get("functionCall") or {}).get("name")]
        said = {"text": text}
        for part in written:
            if "functionCall" not in part:
                said |= only(part, ("thoughtSignature",))
        return {"role": "model", "parts": [said, *calls] if text else calls}

    def for_model(self, messages: Sequence[Json], shape: Shape) -> HttpRequest:
        given = self._body
        body = dict(given) if shape.may_browse else only(given, _OFFLINE_KEYS)
        system = list((given.get("systemInstruction") or {}).get("parts") or ())
        system += [{"text": shape.system}] if shape.system else []
        if not shape.may_browse:
            messages = [{**message, "parts": _offline(message["parts"])} for message in messages]
        body["contents"] = [dict(message) for message in messages if message["parts"]]
        if system:
            body["systemInstruction"] = {"parts": _offline(system)}

        functions = [self.functions[name] for name in shape.agent_tools] + [
            {"name": t.name, "description": t.description, "parametersJsonSchema": t.schema}
            for t in shape.kit_tools
        ]
        body["tools"] = [{"functionDeclarations": functions}] if functions else []
        if shape.may_browse:
            body["tools"] += [
                t for t in given.get("tools") or () if "functionDeclarations" not in t
            ]
        if not body["tools"]:
            del body["tools"]
            body.pop("toolConfig", None)
        elif not shape.may_call_tools:
            body["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}

        config = body["generationConfig"] = dict(given.get("generationConfig") or {})
        config.pop("candidateCount", None)
        if self._model != shape.model:  # Each family of models has its own kind of setting.
            config.pop("thinkingConfig", None)
        if shape.effort:
            level = shape.effort.upper()
            config["thinkingConfig"] = {"includeThoughts": True, "thinkingLevel": level}
        method = "streamGenerateContent?alt=sse" if self.streams else "generateContent"
        path = f"/v1beta/models/{shape.model}:{method}"
        return self._post(shape, path, {"x-goog-api-key": shape.key}, body)

    def for_agent(self, text: str, calls: Sequence[AgentCall]) -> HttpResponse:
        parts: list[Json] = [{"text": text}] if text else []
        parts += [
            {"functionCall": {"id": call.call_id, "name": call.name, "args": call.arguments}}
            for call in calls
        ]
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        return self._respond({"candidates": [candidate], "usageMetadata": usage})

    def _empty_event(self) -> Json:
        return {}


def _images(images: Iterable[Image | ToolImage]) -> list[Json]:
    return [{"inlineData": {"mimeType": i.media_type, "data": in_base64(i)}} for i in images]


def _offline(parts: Sequence[Json]) -> list[Json]:
    """Leave out each part that could name a URL for the API to fetch."""
    kept = []
    for part in parts:
        if sent := part.get("functionResponse"):
            inner = {"parts": _offline(sent["parts"])} if sent.get("parts") else {}
            kept.append({"functionResponse": only(sent, ("id", "name", "response")) | inner})
        elif plain := only(part, _OFFLINE_PARTS):
            kept.append(plain)
    return kept

"""A model on loopback that plays a script, so that real binaries run with no key and no cost."""

import gzip
import json
import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, Self, cast

from .._core.mcp.names import find_tool, parameter_names
from .._core.runtime import AdapterRuntime
from .._registry import get_runtime
from .._values.kinds import AgentRuntimeKind
from ..adapters.fake.playhead import Playhead
from ..adapters.fake.steps import (
    CallTool,
    Fail,
    Hang,
    ModelRequest,
    Raw,
    Reply,
    Script,
    Step,
    Together,
)
from .server import serving
from .wires import Wire, agents

# By default a runtime outlasts minutes of faults, and a test should not wait for that.
QUICK_RETRIES: dict[str, Any] = {"max_retries": 3, "retry_delay": 0.01}

# google-antigravity 0.1.22 asks this by the clock, so no script could have a step ready for it.
_ASKS_ABOUT_A_QUIET_COMMAND = "You are a classifier that determines if a terminal command is"

_WIRE_OF_KIND: dict[str, str] = {
    AgentRuntimeKind.CLAUDE_AGENT_SDK: "anthropic",
    AgentRuntimeKind.CODEX_AGENT_SDK: "openai",
    AgentRuntimeKind.ANTIGRAVITY_AGENT_SDK: "gemini",
    AgentRuntimeKind.OPENCODE: "chat",
    AgentRuntimeKind.QWEN_CODE: "chat",
    AgentRuntimeKind.KIMI_CODE: "chat",
    AgentRuntimeKind.COPILOT_CLI: "chat",
    AgentRuntimeKind.MISTRAL_VIBE: "chat",
}
# With `api_key`, these are priced as at their maker's API, which has no model of OpenAI's.
_MODEL_OF_KIND: dict[str, str] = {
    AgentRuntimeKind.KIMI_CODE: "kimi-k3",
    AgentRuntimeKind.MISTRAL_VIBE: "mistral-medium-latest",
}
_WIRE_OF_PATH = {
    r"/messages$": "anthropic",
    r"/models/(?!count-tokens:).+:(streamR|r)awPredict$": "anthropic",  # Vertex AI
    r"/model/.+/invoke(-with-response-stream)?$": "anthropic",  # Bedrock
    r"/responses$": "openai",
    r"/chat/completions$": "chat",
    r"/models/.+:(streamG|g)enerateContent$": "gemini",
}


def _wire(name: str) -> Wire:
    return cast(Wire, import_module(f"{__package__}.wires.{name}"))


def _wire_at(path: str) -> Wire | None:
    route = path.partition("?")[0]
    return next((_wire(name) for at, name in _WIRE_OF_PATH.items() if re.search(at, route)), None)


def _json_of(request: ModelRequest) -> Any:
    is_packed = request.headers.get("content-encoding") == "gzip"
    return json.loads(gzip.decompress(request.raw_body) if is_packed else request.raw_body)


def _as_offered(step: Any, request: ModelRequest) -> Any:
    """Spell a call of `server/tool` as the kit offers it, unless the agent has the server."""
    if isinstance(step, Together):
        return replace(step, steps=[_as_offered(one, request) for one in step.steps])
    if not (isinstance(step, CallTool) and "/" in step.name):
        return step
    own = f"mcp__{step.name.partition('/')[0]}__".replace("-", "_")
    if any(name.replace("-", "_").startswith(own) for name in request.tools):
        return step
    renamed = parameter_names(step.arguments)
    arguments = {renamed.get(name, name): value for name, value in step.arguments.items()}
    return replace(step, name=find_tool(step.name, request.tools), arguments=arguments)


class ScriptedModel:
    """Speaks Anthropic Messages, OpenAI Responses, Chat Completions and Gemini inside `with`.

    A list of steps is played once, in the order of the requests, whichever task they come from.
    For concurrent tasks, give a function from the request to its step.
    """

    def __init__(self, script: Script = ()) -> None:
        self.requests: list[ModelRequest] = []
        """The model calls so far."""
        self.other_requests: list[ModelRequest] = []
        """The requests that were not played from the script."""
        self._playhead = Playhead(script)
        self._routes: dict[str, Raw | Callable[[ModelRequest], Raw]] = {}
        self._errors: list[Exception] = []

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            home = tempfile.TemporaryDirectory(prefix="scripted-", ignore_cleanup_errors=True)
            self._home = Path(stack.enter_context(home))
            self._port = stack.enter_context(serving(self._answer))
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._resources.close()
        if self._errors:
            raise self._errors[0]

    @property
    def url(self) -> str:
        """The base URL on loopback, for an agent's endpoint setting. It exists inside `with`."""
        return f"http://127.0.0.1:{self._port}"

    @property
    def home(self) -> Path:
        """The temporary home folder of the vendors' processes."""
        return self._home

    def play(self, script: Script) -> None:
        """Start on another script, and forget the requests so far."""
        self._playhead = Playhead(script)
        self.requests = []
        self.other_requests = []

    def serve(self, path: str, answer: Raw | Callable[[ModelRequest], Raw]) -> None:
        """Answer the requests whose path contains `path`, such as a token refresh."""
        self._routes[path] = answer

    @staticmethod
    def render(step: Step, request: ModelRequest) -> Raw:
        """Return what a step sends in reply to a request, for a script that changes it."""
        if (wire := _wire_at(request.path)) is None:
            raise ValueError(f"No model is served at {request.path!r}.")
        if isinstance(step, Hang) and not step.text:
            return Raw(status=None, ending="hang")
        if isinstance(step, Fail) and step.error_kind == "connection":
            return Raw(status=None, ending="drop", delay=step.delay)
        return replace(wire.render(_as_offered(step, request), request), delay=step.delay)

    def options(self, kind: str) -> dict[str, Any]:
        """Return the keywords that aim a built-in runtime at this model. They are JSON data."""
        known = AgentRuntimeKind.coerce(kind)
        if known is AgentRuntimeKind.GEMINI_CLI:
            return QUICK_RETRIES | agents.runtime_options(self.url, self.home)
        if known not in _WIRE_OF_KIND:
            raise ValueError(f"The scripted model serves the built-in vendors, not {kind!r}.")
        options = _wire(_WIRE_OF_KIND[known]).runtime_options(self.url, self.home)
        if known in _MODEL_OF_KIND:
            options["default_model"] = _MODEL_OF_KIND[known]
        return QUICK_RETRIES | options

    def runtime(self, kind: str, **options: Any) -> AdapterRuntime:
        """Return a new runtime whose real binary talks to this model."""
        aimed = self.options(kind)
        env = {**aimed.get("env", {}), **options.pop("env", {})}
        return get_runtime(kind, **{**aimed, **options, "env": env})

    def _answer(self, request: ModelRequest) -> Raw:
        try:
            served = [answer for path, answer in self._routes.items() if path in request.path]
            if not served and request.method == "POST" and (wire := _wire_at(request.path)):
                return self._answer_call(wire, request)
            return self._answer_other(served[-1] if served else _not_found, request)
        except Exception as error:
            # The binary would turn a broken script into a vague failure, so the test gets it too.
            self._errors.append(error)
            return Raw({"error": {"message": f"The script failed: {error!r}"}}, status=400)

    def _answer_call(self, wire: Wire, received: ModelRequest) -> Raw:
        request = wire.parse(received.path, received.headers, _json_of(received))
        request = replace(request, raw_body=received.raw_body, client_port=received.client_port)
        if request.system.startswith(_ASKS_ABOUT_A_QUIET_COMMAND):
            self.other_requests.append(request)
            return self.render(Reply("NO"), request)
        self.requests.append(request)
        return self.render(self._playhead.next(request), request)

    def _answer_other(
        self, answer: Raw | Callable[[ModelRequest], Raw], request: ModelRequest
    ) -> Raw:
        with suppress(ValueError):
            request = replace(request, body=_json_of(request))
        self.other_requests.append(request)
        return answer(request) if callable(answer) else answer


def _not_found(request: ModelRequest) -> Raw:
    # 426 sends a client that tries a WebSocket straight to plain HTTP.
    status = 426 if "upgrade" in request.headers else 404
    return Raw({"error": {"message": f"No model is served at {request.path}."}}, status=status)

"""The agents that speak ACP, as their models know them: their prompts and their tools' names."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, assert_never

from ..._schema import encode_answer
from ...adapters.fake.steps import (
    NOTHING_TO_POLL,
    CallTool,
    Edit,
    FullWindow,
    ModelRequest,
    Poll,
    Read,
    Reply,
    Search,
    Shell,
    Step,
    Subagent,
    Together,
    ToolStep,
    Write,
)
from . import patch_of

ANSWER_TOOL = "submit_answer"
_ASKS_FOR_SUMMARY = "Write a continuation summary"
_FULL_WINDOW = 600_000
# Seconds. Unless told to wait, Copilot CLI hands a command back after 30, and Kimi Code after 60.
_COMMAND_WAIT = 300

Call = tuple[str, Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Agent:
    """The patterns are searched for in a request's headers and system prompt."""

    signature: str
    subagent: str
    shell: Callable[[str], Call]
    read: Callable[[str], Call]
    write: Callable[[str, str], Call]
    edit: Callable[[str, str, str], Call]
    search: Callable[[str, str], Call]
    delegate: Callable[[str], Call]
    report: Callable[[str], Call] | None = None
    """How a subagent ends, if a plain reply does not end it."""
    patch: Callable[[str], Call] | None = None
    """How it writes and edits for the models that get `apply_patch`, such as GPT-5."""


_GEMINI_CLI = Agent(
    signature=r"^user-agent: GeminiCLI|^You are Gemini CLI",
    subagent=r"you MUST call the `complete_task` tool",
    shell=lambda command: ("run_shell_command", {"command": command}),
    read=lambda path: ("read_file", {"file_path": path}),
    write=lambda path, content: ("write_file", {"file_path": path, "content": content}),
    edit=lambda path, old, new: (
        "replace",
        {"file_path": path, "instruction": "Replace it", "old_string": old, "new_string": new},
    ),
    search=lambda text, path: ("grep_search", {"pattern": text, "dir_path": path}),
    delegate=lambda prompt: ("invoke_agent", {"agent_name": "generalist", "prompt": prompt}),
    report=lambda text: ("complete_task", {"result": {"response": text}}),
)
_OPENCODE = Agent(
    signature=r"^user-agent: opencode/|^You are powered by the model named",
    subagent=r"^x-parent-session-id: ",
    shell=lambda command: ("bash", {"command": command}),
    read=lambda path: ("read", {"filePath": path}),
    write=lambda path, content: ("write", {"filePath": path, "content": content}),
    edit=lambda path, old, new: ("edit", {"filePath": path, "oldString": old, "newString": new}),
    search=lambda text, path: ("grep", {"pattern": text, "path": path}),
    delegate=lambda prompt: (
        "task",
        {"subagent_type": "general", "description": "A job", "prompt": prompt},
    ),
    patch=lambda text: ("apply_patch", {"patchText": text}),
)
_QWEN_CODE = Agent(
    signature=r"^user-agent: QwenCode/|^You are Qwen Code",
    subagent=r"^You are a general-purpose subagent",
    shell=_GEMINI_CLI.shell,
    read=_GEMINI_CLI.read,
    write=_GEMINI_CLI.write,
    edit=lambda path, old, new: ("edit", {"file_path": path, "old_string": old, "new_string": new}),
    search=lambda text, path: ("grep_search", {"pattern": text, "path": path}),
    delegate=lambda prompt: (
        "agent",
        {"subagent_type": "general-purpose", "description": "A job", "prompt": prompt},
    ),
)
_KIMI_CODE = Agent(
    signature=r"^You are Kimi Code CLI",
    subagent=r"^You are a subagent; ",
    shell=lambda command: ("Bash", {"command": command, "timeout": _COMMAND_WAIT}),
    read=lambda path: ("Read", {"path": path}),
    write=lambda path, content: ("Write", {"path": path, "content": content}),
    edit=lambda path, old, new: ("Edit", {"path": path, "old_string": old, "new_string": new}),
    search=lambda text, path: ("Grep", {"pattern": text, "path": path, "output_mode": "content"}),
    delegate=lambda prompt: ("Agent", {"description": "A job", "prompt": prompt}),
)
_COPILOT_CLI = Agent(
    signature=r"^x-interaction-type: conversation-|^You are GitHub Copilot",
    subagent=r"^x-interaction-type: conversation-subagent",
    shell=lambda command: (
        "bash",
        {"command": command, "description": "A command", "initial_wait": _COMMAND_WAIT},
    ),
    read=lambda path: ("view", {"path": path}),
    write=lambda path, content: ("create", {"path": path, "file_text": content}),
    edit=lambda path, old, new: ("edit", {"path": path, "old_str": old, "new_str": new}),
    search=lambda text, path: ("grep", {"pattern": text, "paths": path, "output_mode": "content"}),
    delegate=lambda prompt: (
        "task",
        {"agent_type": "general-purpose", "name": "job", "description": "A job", "prompt": prompt},
    ),
    patch=lambda text: ("apply_patch", {"input": text}),
)
_MISTRAL_VIBE = Agent(
    signature=r"^You are Mistral Vibe",
    # Only the main agent is told of subagents.
    subagent=r"(?s)\A(?!.*^## Agents$)",
    shell=_OPENCODE.shell,
    read=lambda path: ("read_file", {"path": path}),
    write=lambda path, content: ("write_file", {"path": path, "content": content}),
    edit=_QWEN_CODE.edit,
    search=_OPENCODE.search,
    delegate=lambda prompt: ("task", {"prompt": prompt}),
)
_AGENTS = (_GEMINI_CLI, _OPENCODE, _QWEN_CODE, _KIMI_CODE, _COPILOT_CLI, _MISTRAL_VIBE)


def runtime_options(base_url: str, home: Path) -> dict[str, Any]:
    return {"api_key": "scripted-agent-key", "base_url": base_url, "env": {"HOME": str(home)}}


def agent_of(request: ModelRequest) -> Agent | None:
    return next((agent for agent in _AGENTS if _says(request, agent.signature)), None)


def recognised(request: ModelRequest, tools: Mapping[str, Any]) -> ModelRequest:
    """Add what depends on the agent. `tools` holds each tool's parameters."""
    purpose: Literal["main", "subagent", "compaction"] = "main"
    if not tools and _ASKS_FOR_SUMMARY in "".join(request.user_texts[-1:]):
        purpose = "compaction"
    elif (agent := agent_of(request)) and _says(request, agent.subagent):
        purpose = "subagent"
    schema = tools.get(ANSWER_TOOL) if purpose == "main" else None
    return replace(request, purpose=purpose, schema=schema or request.schema)


def _says(request: ModelRequest, pattern: str) -> bool:
    headers = "".join(f"{name}: {value}\n" for name, value in request.headers.items())
    return bool(re.search(pattern, headers + request.system, re.MULTILINE))


def in_own_words(step: Step, request: ModelRequest) -> Step:
    """Turn every use of a tool into `Together` of `CallTool`s, by this agent's names."""
    spelled = _spell(step, request)
    if isinstance(spelled, list):
        return Together(spelled, usage=step.usage, reasoning=step.reasoning)
    return spelled


def _spell(step: Step, request: ModelRequest) -> Step | list[CallTool]:
    agent = agent_of(request)
    match step:
        case Reply():
            answer = encode_answer(step.value, request.schema)
            if answer and request.schema and ANSWER_TOOL in request.tools:
                return [CallTool(ANSWER_TOOL, json.loads(answer))]
            text = answer or step.value
            if agent and agent.report and request.purpose == "subagent":
                return [CallTool(*agent.report(text))]
            return replace(step, value=text)
        case Poll():
            raise ValueError(NOTHING_TO_POLL)
        case FullWindow():
            # The adapter measures a history by its last call, and compacts before the next.
            usage = replace(step.usage, input_tokens=_FULL_WINDOW)
            return in_own_words(Shell("true", usage=usage, reasoning=step.reasoning), request)
        case Together():
            return [_call(part, request) for part in step.steps]
        case _:
            return [_call(step, request)] if isinstance(step, ToolStep) else step


def _call(step: ToolStep, request: ModelRequest) -> CallTool:
    if isinstance(step, CallTool):
        return step
    if (agent := agent_of(request)) is None:
        raise ValueError("The scripted model does not know this agent's tools. Use CallTool.")
    match step:
        case Shell():
            call = agent.shell(step.blocking_command)
        case Read():
            call = agent.read(str(step.path))
        case Write() | Edit() if agent.patch and "apply_patch" in request.tools:
            call = agent.patch(patch_of(step))
        case Write():
            call = agent.write(str(step.path), step.content)
        case Edit():
            call = agent.edit(str(step.path), step.old, step.new)
        case Search():
            call = agent.search(re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", step.text), str(step.path))
            if "rg" in request.tools:  # Copilot CLI's name for the same tool, with GPT-5.
                call = "rg", call[1]
        case Subagent():
            call = agent.delegate(step.prompt)
        case _:
            assert_never(step)
    return CallTool(*call, call_id=step.call_id)

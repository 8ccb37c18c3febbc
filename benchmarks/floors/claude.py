"""The bare Claude Agent SDK, confined, with a cleared and resumable context for each task."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from claude_agent_sdk import (
    ClaudeAgentOptions,
    ClaudeSDKClient,
    HookMatcher,
    ResultMessage,
    create_sdk_mcp_server,
    tool,
)

_FILE_TOOLS = ["Read", "Glob", "Grep", "Edit", "Write", "NotebookEdit"]
_HIDDEN = (".ssh", ".gnupg", ".netrc", ".aws", ".azure", ".kube", ".claude", ".codex", ".gemini")
_OFF = ("AUTO_MEMORY", "BACKGROUND_TASKS", "ATTACHMENTS", "GIT_INSTRUCTIONS", "BUNDLED_SKILLS")


@tool("shell", "Run a command.", {"command": str})
async def _shell(arguments: dict[str, Any]) -> dict[str, Any]:
    """Stands where a confined shell would be offered. To time a command, use `own_shell`."""
    return {"content": [{"type": "text", "text": "This floor runs no command."}], "is_error": True}


async def _gate(*_: object) -> Any:
    return {}


def _options(
    options: dict[str, Any], workspace: Path, own_shell: bool, confined: bool
) -> ClaudeAgentOptions:
    hidden = [Path(options["env"]["HOME"], name) for name in _HIDDEN]
    rules = [f"Read(/{path}{below})" for path in hidden for below in ("", "/**")]
    sandbox: Any = {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "autoAllowBashIfSandboxed": True,
        "network": {"allowedDomains": [], "strictAllowlist": True},
    }
    return ClaudeAgentOptions(
        cwd=workspace,
        env={
            **options["env"],
            **{f"CLAUDE_CODE_DISABLE_{feature}": "1" for feature in _OFF},
            "ANTHROPIC_API_KEY": options["api_key"],
            "ENABLE_TOOL_SEARCH": "false",
        },
        system_prompt={"type": "preset", "preset": "claude_code"},
        tools=_FILE_TOOLS + ["Bash"] * own_shell,
        mcp_servers={} if own_shell else {"kit": create_sdk_mcp_server("kit", tools=[_shell])},
        sandbox=sandbox if own_shell and confined else None,
        allowed_tools=[] if confined else ["Bash"],
        permission_mode="acceptEdits",
        hooks={"PreToolUse": [HookMatcher(hooks=[_gate], on_failure="block")]},
        settings=json.dumps({"permissions": {"deny": rules}}),
        setting_sources=[],
        strict_mcp_config=True,
        include_partial_messages=True,
    )


async def _ask(client: ClaudeSDKClient, text: str) -> str:
    await client.query(text)
    result = [message async for message in client.receive_response()][-1]
    if not isinstance(result, ResultMessage) or result.is_error:
        raise RuntimeError(f"The floor's task failed: {result}")
    return result.result or ""


async def _end_soon(client: ClaudeSDKClient) -> None:
    await asyncio.sleep(0.1)
    await client.disconnect()


@asynccontextmanager
async def floor(
    options: dict[str, Any], *, own_shell: bool = False, confined: bool = True
) -> AsyncIterator[Callable[[str, Path], Awaitable[str]]]:
    """A confined `own_shell` needs bwrap and socat on PATH."""
    idle: list[ClaudeSDKClient] = []
    ending: list[asyncio.Task[None]] = []

    async def run(goal: str, workspace: Path) -> str:
        client = idle.pop() if idle else None
        if client and client.options.cwd == workspace:
            await _ask(client, "/clear")
        else:
            stale, client = (
                client,
                ClaudeSDKClient(_options(options, workspace, own_shell, confined)),
            )
            await client.connect()
            if stale:  # A process keeps its first workspace. It ends off the clock.
                ending.append(asyncio.create_task(_end_soon(stale)))
        answer = await _ask(client, goal)
        idle.append(client)
        return answer

    try:
        yield run
    finally:
        await asyncio.gather(*ending, *(client.disconnect() for client in idle))

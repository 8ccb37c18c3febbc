"""What leans on behaviour that Claude's binary (2.1) does not document.

`tests/adapters/claude/test_workarounds.py` runs the bare binary, and fails when one changes.
"""

import json
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from agent_runtime_kit import UnsupportedTaskInputError

from .profile import KIND, PERMISSION_MODE

_SDK = find_spec("claude_agent_sdk")
BINARY = Path(_SDK.origin or "" if _SDK else "").resolve().parent / "_bundled" / "claude"
# The value of CLAUDE_CODE_PROJECT_DIR_NAME, which names the folder of a process's sessions.
PROJECT_NAME = "task"
# What the binary sets for a command, and the command needs.
SHELL_VARIABLES = ("GIT_EDITOR", "__CLAUDE_CC_RETURN_TO")
# How the prompt begins with which the binary reports on a background command.
NOTIFICATION = "<task-notification>"
# The binary's ripgrep, as a command. A single file comes as a descriptor, which cannot pass the
# door and need not: the binary has opened the file and held it to the deny rules.
RIPGREP = """#!{python} -IS
import os, sys
if sys.argv[-1].startswith(("/proc/self/fd/", "/dev/fd/")):
    os.execv({binary!r}, ["rg", *sys.argv[1:]])
os.execv({shell!r}, ["bash", "-c", 'exec -a rg "$0" "$@"', {binary!r}, *sys.argv[1:]])
"""
# Where the binary puts a call's id in its request to an MCP server.
CALL_ID_KEY = "claudecode/toolUseId"
# A hook of the binary's that the Python SDK passes on but does not list.
AFTER_TOOLS = "PostToolBatch"
# With any other base URL the binary leaves out betas and the system prompt's shared cache mark.
AS_IF_FIRST_PARTY = {"_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1"}
# The gateway holds back even the headers until a reply is whole. The binary has several timers
# that end such a wait after three or five minutes, whatever API_TIMEOUT_MS says.
NO_IDLE_TIMERS = dict.fromkeys(
    ("API_FORCE_IDLE_TIMEOUT", "CLAUDE_ENABLE_STREAM_WATCHDOG", "CLAUDE_ENABLE_BYTE_WATCHDOG"), "0"
)
# CLAUDE_CODE_GATEWAY_HINT_HEADERS adds these. By default only Anthropic's own host gets them.
HINT_HEADERS = re.compile(r"x-claude-(1p-.*|code-(?!session-id|agent-id|parent-agent-id).*)")


def is_main_call(headers: Mapping[str, str]) -> bool:
    """Should this header go, no call is a main call, and every turn fails."""
    return headers.get("x-claude-code-request-class") == "main"


def check_hooks_are_on(info: Mapping[str, Any]) -> None:
    """Managed settings can change both. Only the start-up report shows it."""
    for name, value in {"current_permission_mode": PERMISSION_MODE, "hooks_applied": True}.items():
        if info.get(name) != value:
            raise UnsupportedTaskInputError(
                KIND,
                "permissions",
                f"Claude's binary reports {name}={info.get(name)!r}, not {value!r}. Install a "
                "supported version of claude-agent-sdk, and check the managed settings.",
            )


def process_id(client: Any) -> int:
    """The id that the binary reports is one of its own namespace."""
    return int(client._transport._process.pid)


def rejected_before_hook(output: str) -> bool:
    """Recognize the result for an unknown tool, for bad input or for a deny rule."""
    return output.startswith("<tool_use_error>")


def past_deny_rules(command: str) -> str:
    """The binary would hold a command to its rule for /proc, but a command has its own /proc."""
    return f"eval {shlex.quote(command)}" if "/proc" in command else command


def rounds_to(written: str, given: Mapping[str, Any]) -> bool:
    """Tell whether the binary, which holds every number as a float, reads a text as `given`."""
    with suppress(ValueError, RecursionError):
        first, second = (json.loads(text, parse_int=float) for text in (written, json.dumps(given)))
        return bool(first == second)
    return False

"""What leans on behaviour that Claude's binary (2.1) does not document.

`tests/adapters/claude/test_workarounds.py` runs the bare binary, and fails when one changes.
"""

import json
from collections.abc import Mapping
from typing import Any

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import EXACT_FLOATS

from .profile import KIND, PERMISSION_MODE

# Where the binary puts a call's id in its request to an MCP server.
CALL_ID_KEY = "claudecode/toolUseId"


def check_hooks_are_on(info: Mapping[str, Any]) -> None:
    """Variables and managed settings can turn the gate off. Only the start-up report shows it."""
    for name, value in {"current_permission_mode": PERMISSION_MODE, "hooks_applied": True}.items():
        if info.get(name) != value:
            raise UnsupportedTaskInputError(
                KIND,
                "permissions",
                f"Claude's binary reports {name}={info.get(name)!r}, not {value!r}. Install a "
                "supported version of claude-agent-sdk, and check the managed settings.",
            )


def rejected_before_hook(output: str) -> bool:
    """Recognize the result for an unknown tool, for bad input or for a deny rule."""
    return output.startswith("<tool_use_error>")


def would_be_rounded(arguments: Mapping[str, Any]) -> bool:
    """The binary holds every number as a float."""
    digits: list[str] = []
    json.loads(json.dumps(arguments), parse_int=digits.append)
    return any(abs(int(number)) > EXACT_FLOATS for number in digits)


def unexpanded(text: str) -> str:
    """The binary expands `${NAME}` in an MCP config: once in a URL, twice in a header."""
    return text.replace("${", "${AGENT_RUNTIME_UNSET:-$}{")

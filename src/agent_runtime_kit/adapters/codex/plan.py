"""Map a job to Codex's settings, as far as that needs no process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import READ_TOOL, SEARCH_TOOL, Job, Plan

from .login import CodexLogin
from .profile import PROFILE

# Each runs code outside the sandbox, makes a request that we do not meter, offers a tool that
# nobody has vetted, or lets one task's state reach the next.
_FEATURES_OFF = (
    *("shell_snapshot", "shell_snapshot_v2", "network_proxy"),
    *("exec_permission_approvals", "request_permissions_tool", "guardian_approval"),
    *("apps", "plugins", "remote_plugin", "tool_suggest", "skill_mcp_dependency_install"),
    *("goals", "memories", "chronicle", "multi_agent_v2", "unbounded_connection_retries"),
    *("browser_use", "computer_use", "image_generation", "sleep_tool", "artifact"),
    *("api_key_model_discovery", "instant_interrupt"),
    *("mcp_connection_sharing", "mcp_lazy_stdio_startup", "non_prefixed_mcp_tool_names"),
)
FIXED_FEATURES = {**dict.fromkeys(_FEATURES_OFF, False), "hooks": True}
READERS = {tool.name: tool for tool in (READ_TOOL, SEARCH_TOOL)}


@dataclass(frozen=True, kw_only=True)
class CodexPlan(Plan):
    login: CodexLogin
    features: Mapping[str, bool]
    """The thread's own feature switches."""
    settings: Mapping[str, Any] = field(repr=False)


def instructions(job: Job) -> str | None:
    return "\n\n".join(filter(None, (job.surroundings, job.system))) or None


def plan_job(job: Job) -> CodexPlan:
    login = job.login
    assert isinstance(login, CodexLogin)
    offered = {kind for name, kind in PROFILE.tools.items() if job.lists.permits(name, kind)}
    has_shell = ToolKind.SHELL in offered
    readers = () if has_shell else READERS.values()
    features = {"shell_tool": has_shell, "view_image": ToolKind.READ in offered}
    settings: dict[str, Any] = {
        **{f"features.{name}": enabled for name, enabled in features.items()},
        "web_search": "live" if ToolKind.WEB in offered and not job.needs_approval else "disabled",
        # Codex would trust the folder that a thread starts in, and save that trust.
        "projects": {"/": {"trust_level": "untrusted"}},
    }
    return CodexPlan(
        job=job,
        process_key=login,
        kit_tools=tuple(tool for tool in readers if job.lists.permits(tool.name, tool.kind)),
        login=login,
        features=features,
        settings=settings,
    )

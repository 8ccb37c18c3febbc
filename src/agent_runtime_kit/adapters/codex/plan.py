"""Map a job to Codex's settings, as far as that needs no process."""

from dataclasses import dataclass, field
from typing import Any

from agent_runtime_kit import ToolKind
from agent_runtime_kit.adapter import READ_TOOL, SEARCH_TOOL, Job, Plan

from .login import CodexLogin
from .profile import PROFILE

# Each runs code outside the sandbox, makes a request that we do not meter, offers a tool that
# nobody has vetted, lets one task's state reach the next, or hides a request from the gateway.
_FEATURES_OFF = (
    *("shell_snapshot", "shell_snapshot_v2", "network_proxy"),
    *("exec_permission_approvals", "request_permissions_tool", "guardian_approval"),
    *("apps", "plugins", "remote_plugin", "tool_suggest", "skill_mcp_dependency_install"),
    *("goals", "memories", "chronicle", "multi_agent_v2", "unbounded_connection_retries"),
    *("browser_use", "computer_use", "artifact"),
    *("api_key_model_discovery", "instant_interrupt"),
    *("mcp_connection_sharing", "non_prefixed_mcp_tool_names", "enable_request_compression"),
)
FIXED_FEATURES = {f"features.{name}": False for name in _FEATURES_OFF} | {"features.hooks": True}
FOREVER = 10**9
READERS = {tool.name: tool for tool in (READ_TOOL, SEARCH_TOOL)}


@dataclass(frozen=True, kw_only=True)
class CodexPlan(Plan):
    login: CodexLogin
    settings: dict[str, Any] = field(repr=False)


def instructions(job: Job) -> str | None:
    return "\n\n".join(filter(None, (job.surroundings, job.system))) or None


def plan_job(job: Job) -> CodexPlan:
    login = job.login
    assert isinstance(login, CodexLogin)
    offered = {name for name, kind in PROFILE.tools.items() if job.lists.permits(name, kind)}
    has_shell = "exec_command" in offered
    # A standalone search is a tool call. Any other runs inside a model call, past `approve`.
    can_ask = login.provider.get("supports_standalone_web_search")
    may_search = "web_search" in offered and (can_ask or not job.needs_approval)
    readers = () if has_shell else READERS.values()
    settings: dict[str, Any] = {
        "features.shell_tool": has_shell,
        "features.view_image": "view_image" in offered,
        "features.image_generation": "imagegen" in offered,
        "features.sleep_tool": job.lists.permits("read", ToolKind.READ),
        "features.standalone_web_search": bool(may_search and job.needs_approval),
        "web_search": "live" if may_search else "disabled",
        "agents.enabled": job.lists.permits("subagent", ToolKind.SUBAGENT),
        # Codex would trust the folder that a thread starts in, and save that trust.
        "projects": {"/": {"trust_level": "untrusted"}},
    }
    if job.compact_at:
        settings["model_auto_compact_token_limit"] = job.compact_at
    return CodexPlan(
        job=job,
        process_key=login,
        kit_tools=tuple(tool for tool in readers if job.lists.permits(tool.name, tool.kind)),
        login=login,
        settings=settings,
    )

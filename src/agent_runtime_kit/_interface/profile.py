"""What an adapter says about its vendor, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .._gateway.network import Network
from .._values.availability import AvailabilityReason
from .._values.base import EMPTY
from .._values.permissions import ToolKind

# The core keeps these on any adapter. It needs only that a conversation takes further turns.
CORE_FIELDS = frozenset(
    {
        *("goal", "task_id", "metadata", "project_instructions", "event_sink", "track_changes"),
        *("verify", "verify_command", "max_repairs", "timeout", "stall_timeout", "max_repeats"),
        *("checkpoint", "skills"),
    }
)
"""The task fields that the core handles on any adapter whose connection takes further turns."""
# These need the adapter's help, so it must claim them.
ADAPTER_FIELDS = frozenset(
    {
        *("system", "model", "reasoning_effort", "images", "working_directory"),
        *("permissions", "approve", "env", "tools", "mcp_servers", "output_type", "output_schema"),
        *("budget_usd", "budget_tokens", "max_turns", "shared_budget"),
        *("session_id", "fork_session"),
    }
)
"""The task fields that need the adapter's help, so its profile must claim them."""


@dataclass(frozen=True, kw_only=True)
class AdapterProfile:
    """What an adapter supports, as data. The core refuses tasks that ask for more."""

    kind: str
    """The runtime's name in events and errors. A third party's should begin with `x-`."""
    fields: frozenset[str]
    """The claimed `ADAPTER_FIELDS`, perhaps with `compact_at` and `isolated`. Others are refused.

    An adapter that does not claim `permissions` still has to enforce the default profile.
    """
    package: str | None = None
    """The SDK's distribution name."""
    versions: str = ""
    """The SDK's supported versions, such as `>=1.2,<1.3`."""
    provider: str | None = None
    """The provider's id in genai-prices."""
    tools: Mapping[str, ToolKind] = EMPTY
    """The vendor's own tool names, which tool lists may use."""
    reasoning_efforts: tuple[str, ...] = ()
    """The values that a task's `reasoning_effort` may have. Any other is refused."""
    strict_schema: bool = False
    """The model takes only closed objects whose properties are all required."""
    steering: bool = False
    """Whether `AgentRun.steer` is allowed, whose text goes to `Connection.steer`."""
    subagents: bool = False
    """Its subagents are confined, gated and metered. If not, they need the permissive mode."""
    runs_in_sandbox: bool = False
    """The agent itself runs in the sandbox, so even a task with no shell needs one."""
    kit_runs_mcp: bool = False
    """The core connects to the task's MCP servers, and adds their tools to `job.functions`."""
    max_tool_result: int | None = None
    """The bytes of a function's result that reach the model whole. A longer one goes to a file."""
    blocks_loop: bool = False
    """The SDK blocks its event loop, so each process gets a thread of its own."""
    reports_cost: bool = False
    """A call's `Usage` has its cost, or the call is free. A dollar budget then needs no price."""
    limitations: tuple[str, ...] = ()
    """Narrower cases of claimed fields, one sentence each, for the capability matrix."""


@dataclass(frozen=True, kw_only=True)
class Login:
    """How the vendor will authenticate, as far as files and variables show."""

    source: str | None
    """The login's name, never its value. None if there is none."""
    fix: str = ""
    """How to get a login."""
    environment: Mapping[str, str] = field(default=EMPTY, repr=False)
    """The variables for the vendor's process. Those with secret names are redacted by value."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Further values to redact."""
    data_dir: Path | None = None
    """Where sessions live. The core makes it, locks sessions in it and hides it from the agent."""
    private_paths: tuple[Path, ...] = ()
    """Further files and folders to hide from the agent."""
    network: Network | None = None
    """The vendor's proxy and certificates, for MCP servers with a URL. By default the caller's."""
    price_provider: str | None = None
    """The provider's id in genai-prices, if with this login it is not the profile's."""
    obstacle: tuple[AvailabilityReason, str] | None = None
    """Why the runtime is unavailable whatever its login, such as a program that is missing."""


class LoginProblem(ValueError):
    """A key or a vendor's settings file is unusable. The message gives the way out.

    Raised from `Adapter.login`, it makes the runtime unavailable, as `missing-credentials`.
    """

"""Send one task to any vendor's coding agent and get one result."""

from typing import TYPE_CHECKING

from ._lazy import lazy_exports

if TYPE_CHECKING:
    from ._core.fallback.runtime import FallbackRuntime
    from ._core.protocol import AgentRuntime
    from ._core.run import AgentRun
    from ._mcp_files import load_mcp_servers
    from ._registry import RuntimeRegistry, create_default_registry, get_runtime
    from ._values.availability import AgentCapabilities, AvailabilityReason, RuntimeAvailability
    from ._values.errors import (
        AgentRunError,
        AgentRuntimeError,
        AgentRuntimeUnavailableError,
        CheckpointError,
        RuntimeNotRegisteredError,
        UnsupportedTaskInputError,
        WorkspaceConflictError,
    )
    from ._values.events import (
        AgentEvent,
        Compacted,
        EventSink,
        OutputDelta,
        ReasoningDelta,
        Retrying,
        SessionOpened,
        TaskCompleted,
        TaskFailed,
        TaskStarted,
        ToolCompleted,
        ToolRequested,
        UsageUpdated,
        VendorTurn,
        Verified,
        event_from_json,
    )
    from ._values.images import ToolImage
    from ._values.kinds import AgentRuntimeKind, runtime_kind_value
    from ._values.mcp import McpServerConfig
    from ._values.permissions import (
        FilesystemAccess,
        PermissionMode,
        PermissionProfile,
        ToolCall,
        ToolKind,
    )
    from ._values.result import (
        AgentResult,
        ArtifactRef,
        ErrorKind,
        FileChange,
        FinishReason,
        Restored,
        ToolCallAudit,
        ToolStatus,
    )
    from ._values.task import AgentTask
    from ._values.usage import ModelPrice, SharedBudget, Usage
    from ._workspace.checkpoints.checkpoint import Checkpoint
    from ._workspace.checkpoints.records import CheckpointState
    from .adapters.fake import FakeAgentRuntime
    from .sinks.journal import JournalSink, read_journal
    from .sinks.otel import OpenTelemetrySink
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            "._core.fallback.runtime": "FallbackRuntime",
            "._core.protocol": "AgentRuntime",
            "._core.run": "AgentRun",
            "._mcp_files": "load_mcp_servers",
            "._registry": "RuntimeRegistry create_default_registry get_runtime",
            "._values.availability": "AgentCapabilities AvailabilityReason RuntimeAvailability",
            "._values.errors": "AgentRunError AgentRuntimeError AgentRuntimeUnavailableError "
            "CheckpointError RuntimeNotRegisteredError UnsupportedTaskInputError "
            "WorkspaceConflictError",
            "._values.events": "AgentEvent Compacted EventSink OutputDelta ReasoningDelta Retrying "
            "SessionOpened TaskCompleted TaskFailed TaskStarted "
            "ToolCompleted ToolRequested UsageUpdated VendorTurn "
            "Verified event_from_json",
            "._values.images": "ToolImage",
            "._values.kinds": "AgentRuntimeKind runtime_kind_value",
            "._values.mcp": "McpServerConfig",
            "._values.permissions": "FilesystemAccess PermissionMode PermissionProfile ToolCall "
            "ToolKind",
            "._values.result": "AgentResult ArtifactRef ErrorKind FileChange FinishReason "
            "Restored ToolCallAudit ToolStatus",
            "._values.task": "AgentTask",
            "._values.usage": "ModelPrice SharedBudget Usage",
            "._workspace.checkpoints.checkpoint": "Checkpoint",
            "._workspace.checkpoints.records": "CheckpointState",
            ".adapters.fake": "FakeAgentRuntime",
            ".sinks.journal": "JournalSink read_journal",
            ".sinks.otel": "OpenTelemetrySink",
        },
    )

__all__ = [
    "AgentCapabilities",
    "AgentEvent",
    "AgentResult",
    "AgentRun",
    "AgentRunError",
    "AgentRuntime",
    "AgentRuntimeError",
    "AgentRuntimeKind",
    "AgentRuntimeUnavailableError",
    "AgentTask",
    "ArtifactRef",
    "AvailabilityReason",
    "Checkpoint",
    "CheckpointError",
    "CheckpointState",
    "Compacted",
    "ErrorKind",
    "EventSink",
    "FakeAgentRuntime",
    "FallbackRuntime",
    "FileChange",
    "FilesystemAccess",
    "FinishReason",
    "JournalSink",
    "McpServerConfig",
    "ModelPrice",
    "OpenTelemetrySink",
    "OutputDelta",
    "PermissionMode",
    "PermissionProfile",
    "ReasoningDelta",
    "Restored",
    "Retrying",
    "RuntimeAvailability",
    "RuntimeNotRegisteredError",
    "RuntimeRegistry",
    "SessionOpened",
    "SharedBudget",
    "TaskCompleted",
    "TaskFailed",
    "TaskStarted",
    "ToolCall",
    "ToolCallAudit",
    "ToolCompleted",
    "ToolImage",
    "ToolKind",
    "ToolRequested",
    "ToolStatus",
    "UnsupportedTaskInputError",
    "Usage",
    "UsageUpdated",
    "VendorTurn",
    "Verified",
    "WorkspaceConflictError",
    "create_default_registry",
    "event_from_json",
    "get_runtime",
    "load_mcp_servers",
    "read_journal",
    "runtime_kind_value",
]

"""What Claude offers, as data."""

from agent_runtime_kit import AgentRuntimeKind, ToolKind
from agent_runtime_kit.adapter import ADAPTER_FIELDS, AdapterProfile

KIND = AgentRuntimeKind.CLAUDE_AGENT_SDK

OFFERED_TOOLS = {
    **dict.fromkeys(("Read", "Glob", "Grep"), ToolKind.READ),
    **dict.fromkeys(("Edit", "Write", "NotebookEdit"), ToolKind.EDIT),
    **dict.fromkeys(("WebFetch", "WebSearch"), ToolKind.WEB),
    **dict.fromkeys(("Bash", "Monitor", "TaskStop"), ToolKind.SHELL),
}
WITHHELD_TOOLS = dict.fromkeys(("Agent", "Task"), ToolKind.SUBAGENT)
ANSWER_TOOL = "StructuredOutput"
PERMISSION_MODE = "default"

# The SDK passes the schema as one argument, and Linux takes 128 KiB in one.
MAX_SCHEMA_BYTES = 130_000

PROFILE = AdapterProfile(
    kind=KIND,
    fields=ADAPTER_FIELDS | {"isolated"},
    package="claude-agent-sdk",
    versions=">=0.2.205,<0.3",
    provider="anthropic",
    tools=OFFERED_TOOLS | WITHHELD_TOOLS,
    reasoning_efforts=("low", "medium", "high", "xhigh", "max"),
    steering=True,
    limitations=(
        "Subagents are off in every mode.",
        "A background command is stopped after 30 minutes, unless the model asks for more.",
        "Monitor runs commands, but opens no WebSocket.",
        f"A schema is refused if its rewritten form is larger than {MAX_SCHEMA_BYTES:,} bytes.",
        "A request that gets HTTP 404 is sent once more, and one that gets 400 up to three more "
        "times with fewer API features, whatever max_retries says.",
        "After an overflow the binary tries to compact the conversation, with more model calls.",
        "A reasoning effort that the model lacks is refused.",
        "A call of an MCP server's tool with an integer past 2**53 gets a tool error.",
    ),
)

"""What Claude offers, as data."""

from agent_runtime_kit import AgentRuntimeKind, ToolKind
from agent_runtime_kit.adapter import ADAPTER_FIELDS, AdapterProfile

KIND = AgentRuntimeKind.CLAUDE_AGENT_SDK

TOOLS = {
    **dict.fromkeys(("Read", "Glob", "Grep"), ToolKind.READ),
    # These change nothing outside the conversation.
    **dict.fromkeys(("ToolSearch", "TaskCreate", "TaskGet", "TaskList"), ToolKind.READ),
    "TaskUpdate": ToolKind.READ,
    **dict.fromkeys(("Edit", "Write", "NotebookEdit"), ToolKind.EDIT),
    **dict.fromkeys(("WebFetch", "WebSearch"), ToolKind.WEB),
    **dict.fromkeys(("Bash", "Monitor", "TaskStop"), ToolKind.SHELL),
    **dict.fromkeys(("Agent", "Task", "SendMessage"), ToolKind.SUBAGENT),  # Task is Agent's alias.
}
ANSWER_TOOL = "StructuredOutput"
PERMISSION_MODE = "default"

# The SDK passes the schema as one argument, and Linux takes 128 KiB in one.
MAX_SCHEMA_BYTES = 130_000

PROFILE = AdapterProfile(
    kind=KIND,
    fields=ADAPTER_FIELDS | {"compact_at", "isolated"},
    package="claude-agent-sdk",
    versions=">=0.2.205,<0.3",
    provider="anthropic",
    tools=TOOLS,
    reasoning_efforts=("low", "medium", "high", "xhigh", "max"),
    steering=True,
    subagents=True,
    kit_runs_mcp=True,
    max_tool_result=32_000,
    limitations=(
        "A background command is stopped after 30 minutes, unless the model asks for more.",
        "Monitor runs commands, but opens no WebSocket.",
        f"A schema is refused if its rewritten form is larger than {MAX_SCHEMA_BYTES:,} bytes.",
        "A request that gets HTTP 404 is sent once more, and one that gets 400 up to three more "
        "times with fewer API features, whatever max_retries says.",
        "A reasoning effort that the model lacks is refused.",
        "A resumed session has lost its task list, and cannot continue an earlier subagent.",
        # How the agent differs from the bare SDK's. tests/adapters/claude/test_parity.py checks it.
        "Glob and Grep are added, so that a task with no shell can search.",
        "TaskCreate, TaskGet, TaskList and TaskUpdate are there for every model, because the kit "
        "names its tools. The bare SDK leaves them out for the newest models.",
        "There is no EnterWorktree, ExitWorktree or subagent isolation: the binary itself would "
        "run git outside the sandbox, or the agent in the cloud. Use isolated=True.",
        "There is no Workflow tool: the model's script would run in the binary, which has the "
        "login and network.",
        "There is no CronCreate, CronDelete, CronList, ScheduleWakeup, ListAgents or memory: they "
        "reach beyond the task. SendMessage reaches only its own subagents.",
        "The Skill tool, bundled skills and ReportFindings are off: the kit gives every vendor "
        "the same skills.",
        "The prompt has no git status or commit guide, which would triple a short task's overhead.",
        "The model is not told to add Claude's attribution to commits.",
    ),
)

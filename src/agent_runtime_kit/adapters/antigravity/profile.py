"""What Antigravity can do, as data."""

import re

from agent_runtime_kit import AgentRuntimeKind, ToolKind
from agent_runtime_kit.adapter import ADAPTER_FIELDS, AdapterProfile

KIND = AgentRuntimeKind.ANTIGRAVITY_AGENT_SDK.value
DEFAULT_MODEL = "gemini-3.8-flash"

# The vendor's tools that the model may get, by the SDK's names. All others stay off.
OFFERED_TOOLS = {
    "view_file": ToolKind.READ,
    "create_file": ToolKind.EDIT,
    "edit_file": ToolKind.EDIT,
    **dict.fromkeys(("read_url_content", "search_web", "generate_image"), ToolKind.WEB),
    "run_command": ToolKind.SHELL,
    **dict.fromkeys(("list_directory", "find_file", "search_directory"), ToolKind.READ),
    "invoke_subagent": ToolKind.SUBAGENT,
}
# The model knows some tools by other names than the SDK does.
SDK_NAMES = {
    "write_to_file": "create_file",
    "replace_file_content": "edit_file",
    "list_dir": "list_directory",
    "grep_search": "search_directory",
    "find_by_name": "find_file",
}
THINKING_LEVELS = {
    **{level: level for level in ("minimal", "low", "medium", "high")},
    **dict.fromkeys(("xhigh", "extra_high"), "extra_high"),
}
# Google's guide to Gemini 3.8 Flash lists only low, medium and high for these.
NO_MINIMAL_LEVEL = re.compile(r"(.*/)?gemini-3\.([78]-flash|1-pro)(-preview.*|-\d+)?")

PROFILE = AdapterProfile(
    kind=KIND,
    fields=ADAPTER_FIELDS | {"compact_at", "isolated"},
    package="google-antigravity",
    versions=">=0.1.22,<0.2",
    provider="google",
    tools={
        **OFFERED_TOOLS,
        **dict.fromkeys(("send_message", "manage_subagents", "define_subagent"), ToolKind.SUBAGENT),
        **dict.fromkeys(("schedule", "manage_task", "ask_question"), ToolKind.OTHER),
        "run_workflow": ToolKind.OTHER,
    },
    reasoning_efforts=tuple(THINKING_LEVELS),
    steering=True,
    subagents=True,
    kit_runs_mcp=True,
    max_tool_result=24_000,  # As JSON it may be twice as long, and the harness cuts at 49 KB.
    blocks_loop=True,
    limitations=(
        "run_workflow is off, since its scripts would run outside the sandbox and the permission "
        "checks.",
        "schedule is off, since waiting for a timer cannot be told from a stall.",
        "The only type of subagent is self, which uses the task's model. Others would bypass the "
        "permission checks or the sandbox.",
        "list_dir, find_by_name and grep_search are on, so that reading needs no shell.",
        "run_command has IsDaemon, and the prompt explains pauses, so that a server can stay up.",
        "A compact_at below about 34,000 is raised to that, since the longest tool result must "
        "fit.",
        "A file that is not UTF-8 is edited with the shell, since the edit tool would change its "
        "encoding.",
        "Function and MCP tools run one at a time for each agent, as on the bare SDK.",
        "A typed answer ends background commands at once, before any verify_command.",
        "An integer of 2**53 or more is accepted only as a string, which the model is told.",
        "A prompt above 128 KB, or with control characters, is sent as an attached text file.",
    ),
)

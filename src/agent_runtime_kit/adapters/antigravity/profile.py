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
    "read_url_content": ToolKind.WEB,
    "run_command": ToolKind.SHELL,
    "list_directory": ToolKind.READ,
    "find_file": ToolKind.READ,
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
    fields=ADAPTER_FIELDS | {"isolated"},
    package="google-antigravity",
    versions=">=0.1.22,<0.2",
    provider="google",
    tools={
        **OFFERED_TOOLS,
        "search_directory": ToolKind.READ,
        **dict.fromkeys(("search_web", "generate_image"), ToolKind.WEB),
        **dict.fromkeys(("invoke_subagent", "define_subagent", "run_workflow"), ToolKind.SUBAGENT),
        **dict.fromkeys(("schedule", "manage_task", "ask_question"), ToolKind.OTHER),
    },
    reasoning_efforts=tuple(THINKING_LEVELS),
    steering=True,
    blocks_loop=True,
    limitations=(
        "Subagents, web search and compaction are off, in the permissive mode too.",
        "A typed answer ends background commands at once, before any verify_command.",
        "The agent searches with the kit's search_files, which takes no regular expression.",
        "An integer of 2**53 or more is accepted only as a string, which the model is told.",
        "A prompt above 128 KB, or with control characters, is sent as an attached text file.",
    ),
)

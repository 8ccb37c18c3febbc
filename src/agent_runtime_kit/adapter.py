"""The interface for adapters. `AdapterRuntime(adapter)` makes a whole runtime of one."""

from ._core.options import RuntimeOptions
from ._core.runtime import AdapterRuntime
from ._interface.drift import vet_options
from ._interface.job import Image, Job, Limits, Plan, Prompt, stdio_command
from ._interface.lists import ToolLists
from ._interface.profile import ADAPTER_FIELDS, CORE_FIELDS, AdapterProfile, Login
from ._interface.protocols import Adapter, Connection, Host, Process, Session
from ._interface.tools import READ_TOOL, SEARCH_TOOL, SHELL_TOOL, ToolOutput, ToolSpec
from ._interface.updates import (
    Alive,
    Answer,
    ModelCall,
    Notice,
    Reasoning,
    SessionKnown,
    Text,
    ToolEnded,
    ToolStarted,
    Update,
    VendorError,
    VendorRetry,
    error_kind_of_status,
)
from ._sandbox.boundary import Access, Boundary
from ._sandbox.environment import cache_folder
from ._sandbox.scratch import Scratch
from ._values.mcp import KIT_SERVER

__all__ = [
    "ADAPTER_FIELDS",
    "CORE_FIELDS",
    "KIT_SERVER",
    "READ_TOOL",
    "SEARCH_TOOL",
    "SHELL_TOOL",
    "Access",
    "Adapter",
    "AdapterProfile",
    "AdapterRuntime",
    "Alive",
    "Answer",
    "Boundary",
    "Connection",
    "Host",
    "Image",
    "Job",
    "Limits",
    "Login",
    "ModelCall",
    "Notice",
    "Plan",
    "Process",
    "Prompt",
    "Reasoning",
    "RuntimeOptions",
    "Scratch",
    "Session",
    "SessionKnown",
    "Text",
    "ToolEnded",
    "ToolLists",
    "ToolOutput",
    "ToolSpec",
    "ToolStarted",
    "Update",
    "VendorError",
    "VendorRetry",
    "cache_folder",
    "error_kind_of_status",
    "stdio_command",
    "vet_options",
]

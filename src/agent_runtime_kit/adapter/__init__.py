"""The interface for adapters. `AdapterRuntime(adapter)` makes a whole runtime of one."""

from .._concurrency.blocking import in_thread
from .._concurrency.loading import import_in_thread
from .._concurrency.locks import FileLock
from .._concurrency.tasks import TaskOwner
from .._core.options import RuntimeOptions
from .._core.runtime import AdapterRuntime
from .._gateway.endpoint import Endpoint, HttpRequest, HttpResponse
from .._gateway.network import Network, direct_to_gateway
from .._gateway.relay import Amend, Rewrite
from .._gateway.route import Route
from .._gateway.wires import ModelReply, ToolUse, WireFormat
from .._interface.drift import vet_options
from .._interface.job import Image, Job, Limits, Plan, Prompt, stdio_command
from .._interface.lists import ToolLists
from .._interface.machine import Machine
from .._interface.profile import ADAPTER_FIELDS, CORE_FIELDS, AdapterProfile, Login, LoginProblem
from .._interface.protocols import Adapter, Connection, Host, Process, Session
from .._interface.tools import READ_TOOL, SEARCH_TOOL, SHELL_TOOL, ToolOutput, ToolSpec
from .._sandbox.boundary import Access, Boundary
from .._sandbox.commands import CommandResult
from .._sandbox.environment import cache_folder
from .._sandbox.layout import SandboxError, VendorAccess
from .._sandbox.sandbox import Sandbox
from .._sandbox.scratch import Scratch
from .._schema import encode_answer, sample_answer
from .._schema.decode import EXACT_FLOATS
from .._values.mcp import KIT_SERVER
from .._values.updates import (
    Alive,
    Answer,
    Billing,
    Compaction,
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
from ._options import VendorOptions, clean_key

__all__ = [
    "ADAPTER_FIELDS",
    "CORE_FIELDS",
    "EXACT_FLOATS",
    "KIT_SERVER",
    "READ_TOOL",
    "SEARCH_TOOL",
    "SHELL_TOOL",
    "Access",
    "Adapter",
    "AdapterProfile",
    "AdapterRuntime",
    "Alive",
    "Amend",
    "Answer",
    "Billing",
    "Boundary",
    "CommandResult",
    "Compaction",
    "Connection",
    "Endpoint",
    "FileLock",
    "Host",
    "HttpRequest",
    "HttpResponse",
    "Image",
    "Job",
    "Limits",
    "Login",
    "LoginProblem",
    "Machine",
    "ModelCall",
    "ModelReply",
    "Network",
    "Notice",
    "Plan",
    "Process",
    "Prompt",
    "Reasoning",
    "Rewrite",
    "Route",
    "RuntimeOptions",
    "Sandbox",
    "SandboxError",
    "Scratch",
    "Session",
    "SessionKnown",
    "TaskOwner",
    "Text",
    "ToolEnded",
    "ToolLists",
    "ToolOutput",
    "ToolSpec",
    "ToolStarted",
    "ToolUse",
    "Update",
    "VendorAccess",
    "VendorError",
    "VendorOptions",
    "VendorRetry",
    "WireFormat",
    "cache_folder",
    "clean_key",
    "direct_to_gateway",
    "encode_answer",
    "error_kind_of_status",
    "import_in_thread",
    "in_thread",
    "sample_answer",
    "stdio_command",
    "vet_options",
]

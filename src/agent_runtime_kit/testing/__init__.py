"""Test your code on a fake, or on a vendor's real binary with a scripted model."""

from typing import TYPE_CHECKING

from .._lazy import lazy_exports

if TYPE_CHECKING:
    from .._registry import override_runtime
    from ..adapters.fake import FakeAgentRuntime
    from ..adapters.fake.steps import (
        CallTool,
        Cut,
        Edit,
        Empty,
        Fail,
        FullWindow,
        Hang,
        ModelRequest,
        OutputLimit,
        Pause,
        Poll,
        Raw,
        Read,
        Reply,
        Script,
        Search,
        Shell,
        Step,
        Subagent,
        Together,
        Write,
    )
    from .recording import RecordingEventSink
    from .scripted_model import ScriptedModel
else:
    __getattr__, __dir__ = lazy_exports(
        __name__,
        {
            ".._registry": "override_runtime",
            "..adapters.fake": "FakeAgentRuntime",
            "..adapters.fake.steps": "CallTool Cut Edit Empty Fail FullWindow Hang ModelRequest "
            "OutputLimit Pause Poll Raw Read Reply Script Search Shell Step Subagent "
            "Together Write",
            ".recording": "RecordingEventSink",
            ".scripted_model": "ScriptedModel",
        },
    )

__all__ = [
    "CallTool",
    "Cut",
    "Edit",
    "Empty",
    "Fail",
    "FakeAgentRuntime",
    "FullWindow",
    "Hang",
    "ModelRequest",
    "OutputLimit",
    "Pause",
    "Poll",
    "Raw",
    "Read",
    "RecordingEventSink",
    "Reply",
    "Script",
    "ScriptedModel",
    "Search",
    "Shell",
    "Step",
    "Subagent",
    "Together",
    "Write",
    "override_runtime",
]

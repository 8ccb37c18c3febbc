"""Calls of the tools that run in the harness. It confines none of them, so these checks must."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agent_runtime_kit import ToolCall, ToolKind

from . import workarounds
from .profile import PROFILE

_PATH_ARGUMENTS = {
    "view_file": "AbsolutePath",
    "create_file": "TargetFile",
    "edit_file": "TargetFile",
}


class VendorCall:
    def __init__(
        self, call_id: str, name: str, arguments: Mapping[str, Any], app_folder: Path
    ) -> None:
        self._name = name
        self._app_folder = app_folder
        self.problem: str | None = None
        """Why the harness might read the arguments in another way than the boundary does."""
        self.pinned: dict[str, Any] | None = None
        """Arguments that name the very file that the boundary checks."""

        kind = PROFILE.tools.get(name, ToolKind.OTHER)
        paths: tuple[Path, ...] = ()
        if argument := _PATH_ARGUMENTS.get(name):
            given = str(arguments.get(argument, ""))
            target = "" if "\0" in given else os.path.realpath(given)
            if not (target and given.startswith("/")) or workarounds.is_misread(given + target):
                self.problem = "Give a plain absolute path with no backslash, or use the shell."
            self.pinned = {argument: target}
            # The harness sends the model to its own folder for the pages that it has fetched.
            own = given == target and Path(target).is_relative_to(app_folder)
            paths = () if own and kind is ToolKind.READ else (Path(given),)
        elif kind is ToolKind.WEB and not re.match("(?i)https?://", str(arguments.get("Url"))):
            self.problem = "Give an http or https URL."
        self.call = ToolCall(call_id, name, kind, arguments, paths=paths)

    def spoiled(self) -> dict[str, Any] | None:
        """Return arguments with which the tool fails and does nothing.

        After a plain denial the harness calls the model at once. After a failure it calls a hook
        first, where a budget can stop it.
        """
        spoiled: dict[str, dict[str, Any]] = {
            "view_file": {"AbsolutePath": str(self._app_folder / "denied")},
            "create_file": {"TargetFile": f"{os.devnull}/denied"},
            "edit_file": {"TargetFile": os.devnull, "TargetContent": "denied"},
            "read_url_content": {"Url": "denied:call"},
        }
        return spoiled.get(self._name)

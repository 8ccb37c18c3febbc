"""What a task's git commands did to the real repositories, and what they were not allowed to."""

import json
import os
from pathlib import Path


class Record:
    def __init__(self) -> None:
        self.journal: Path | None = None
        """A file that gets each change as a line of JSON, before it is made."""
        self.changes: list[dict[str, str | None]] = []
        self.kept_refs: list[str] = []
        """Those that the agent deleted or moved, with no effect outside."""
        self.saved_refs: list[str] = []
        """Those that were made to hold commits which no other ref leads to."""
        self.disarmed: list[str] = []
        """Files of new repositories that could have made git run the agent's code."""
        self.problem: str | None = None
        """Why some of the agent's work is not in the real repository. Set at the end."""

    def announce(
        self, git_dir: str, ref: str, old: str | None = None, new: str | None = None
    ) -> None:
        change = {"git_dir": git_dir, "ref": ref, "old": old, "new": new}
        if self.journal:
            file = os.open(self.journal, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            with open(file, "w", encoding="ascii") as journal:
                journal.write(f"{json.dumps(change)}\n")
        self.changes.append(change)

    def metadata(self) -> dict[str, list[str]]:
        found = {
            "kept_refs": self.kept_refs,
            "saved_refs": self.saved_refs,
            "disarmed": self.disarmed,
        }
        return {name: names for name, names in found.items() if names}

    def note_kept(self, ref: str) -> None:
        if ref not in self.kept_refs:
            self.kept_refs.append(ref)

"""Let a task read the images that it has generated, and no other task's.

Codex 0.173 saves them in its home, which the sandbox hides, and gives the model that path. So the
sandbox shows a folder of copies there.
"""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from agent_runtime_kit.adapter import Access, Job, Scratch


def showing_images(job: Job, scratch: Scratch) -> Job:
    has_mounts = job.runs_commands and sys.platform == "linux"
    if not has_mounts or job.boundary.access(saved := _folder(job)) is not Access.NONE:
        return job
    sources = {**job.boundary.sources, saved: scratch.child("images-").path}
    boundary = job.boundary.with_rules({saved: Access.READ})
    return replace(job, boundary=replace(boundary, sources=sources))


def copy_images(job: Job, thread_id: str, call_id: str | None = None) -> None:
    """Copy one call's image, or all of a thread's. This blocks."""
    name = "*" if call_id is None else re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
    if copies := job.boundary.sources.get(saved := _folder(job)):
        for image in (saved / thread_id).glob(f"{name}.png"):
            (copies / thread_id).mkdir(exist_ok=True)
            shutil.copy(image, copies / thread_id)


def _folder(job: Job) -> Path:
    return Path(job.login.environment["CODEX_HOME"]).resolve() / "generated_images"

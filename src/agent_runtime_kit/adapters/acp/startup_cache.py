"""What an agent would build anew at each start, such as compiled code or an unpacked copy.

It is filled once for each installation, by a start that has no task, model or network. Tasks get
it read-only, so none can change what a later one runs.
"""

import asyncio
import hashlib
import logging
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from agent_runtime_kit.adapter import Access, FileLock, Sandbox, SandboxError, Scratch, in_thread

from .plan import AcpPlan
from .templates import Values

logger = logging.getLogger("agent_runtime_kit")

_PATIENCE = 30.0
_UNUSED_SECONDS = 30 * 24 * 3600
_unfillable: set[Path] = set()


async def startup_cache(plan: AcpPlan, scratch: Scratch) -> Path | None:
    """Return the filled folder, or None if the agent has to do without."""
    if plan.preset.warm_up is None:
        return None
    folder = _folder(plan)
    is_filled = folder.with_suffix(".filled")
    if not is_filled.exists() and folder not in _unfillable:
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if lock := await FileLock.take(folder.parent, patience=_PATIENCE):
                with lock:
                    if not is_filled.exists():
                        await _fill(plan, folder, scratch)
                        is_filled.touch()
                        await in_thread(_remove_unused, plan.login.startup_caches)
        except (OSError, SandboxError):
            logger.debug("The start-up cache %s cannot be filled.", folder, exc_info=True)
            _unfillable.add(folder)
    with suppress(OSError):
        os.utime(is_filled)
    return folder if is_filled.exists() else None


def _remove_unused(caches: Path) -> None:
    """Those of an agent that is gone, or of an earlier preset, would stay for good."""
    for is_filled in list(caches.glob("*/*.filled")):
        with suppress(OSError):
            if time.time() - is_filled.stat().st_mtime > _UNUSED_SECONDS:
                is_filled.unlink()
                shutil.rmtree(is_filled.with_suffix(""))


def _folder(plan: AcpPlan) -> Path:
    """Its parent belongs to one installation, and its name to the release that is there now."""
    preset, program = plan.preset, plan.login.program
    assert program
    place = _digest(program.files, preset.warm_up, preset.environment, preset.files)
    release = _digest(program.version, [file.stat().st_mtime_ns for file in program.files])
    return plan.login.startup_caches / f"{preset.kind}-{place}" / release


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


async def _fill(plan: AcpPlan, folder: Path, scratch: Scratch) -> None:
    preset, program, own = plan.preset, plan.login.program, scratch.child("warm-up-").path
    assert program
    values = Values(
        url="http://127.0.0.1:9",  # Inside, nothing listens.
        key="none",
        model="none",
        home=own / "home",
        cache=folder,
        workspace=own / "empty",
    )

    def prepare() -> Sandbox:
        for old in folder.parent.iterdir():  # An earlier release's, or half of this one's.
            old.unlink() if old.is_file() else shutil.rmtree(old)
        folder.mkdir()
        values.workspace.mkdir()
        values.make_home(preset.files)
        shared = dict.fromkeys(program.installations, Access.READ)
        shared |= dict.fromkeys((values.home, folder), Access.WRITE)
        return plan.job.apart(values.workspace).sandbox(scratch, shared=shared)

    command = [*map(str, program.files), *map(values.filled, preset.warm_up or ())]
    variables = {name: values.filled(value) for name, value in preset.environment.items()}
    with Path(os.devnull).open("r+b") as nothing:
        async with (
            asyncio.timeout(_PATIENCE),
            await in_thread(prepare) as sandbox,
            sandbox.started(command, [nothing.fileno()] * 3, variables) as exited,
        ):
            if code := await exited():
                raise ChildProcessError(f"{command} has exited with {code}.")

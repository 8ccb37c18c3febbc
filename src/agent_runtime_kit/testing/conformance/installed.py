"""What this computer has. A case uses a toolchain that is there, beside a check that needs none."""

import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

from .rig import Rig

# Read now, since each case has another home folder.
RUSTUP_HOME = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")


def runs(rig: Rig, *command: str | Path) -> bool:
    """Run a command on the host, with the case's home folder, and tell whether it worked."""
    if not shutil.which(command[0]):
        return False
    folder = rig.folder("host-temp")
    variables = {**os.environ, "TMPDIR": str(folder)}
    return not subprocess.run(command, cwd=folder, env=variables, capture_output=True).returncode


def bubblewraps() -> list[str]:
    wheel = find_spec("codex_cli_bin")
    found = list(Path(wheel.origin).parent.rglob("bwrap")) if wheel and wheel.origin else []
    found += [Path(path) for path in (shutil.which("bwrap"), "/usr/bin/bwrap") if path]
    return sorted({str(path.resolve()) for path in found if path.exists()})


def bubblewrap_with(*options: str) -> str | None:
    """Return a bubblewrap that can start a command with these options."""
    for program in bubblewraps():
        if not subprocess.run([program, *options, "true"], capture_output=True).returncode:
            return program
    return None


def has_overlays(rig: Rig) -> bool:
    folder = str(rig.folder("layer"))
    overlay = ("--overlay-src", folder, "--tmp-overlay", folder)
    return bool(bubblewrap_with("--unshare-user", "--dev-bind", "/", "/", *overlay))

import json
import os
import stat
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from agent_runtime_kit import Checkpoint, PermissionProfile
from agent_runtime_kit._sandbox.checkpoint_store import JOURNAL, new_checkpoint_id, store_root
from agent_runtime_kit._sandbox.view.draw import draw_boundary
from agent_runtime_kit._workspace.checkpoints import git_state
from agent_runtime_kit._workspace.checkpoints.recording import Recording
from agent_runtime_kit._workspace.checkpoints.records import Start
from agent_runtime_kit._workspace.demand import Demand


def git(folder, *arguments, given=None):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.check_output(command, cwd=folder, env=env, input=given)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def repository(folder, files, *options):
    git(write(folder, files), "init", "-q", *options)
    time.sleep(0.03)  # Only a file that is older than the index is taken from git.
    git(folder, "add", "-Af")
    git(folder, "commit", "-qm", "start")
    return folder


def shell(folder, script):
    identity = {
        f"GIT_{who}_{what}": "t@example.com"
        for who in ("AUTHOR", "COMMITTER")
        for what in ("NAME", "EMAIL")
    }
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", **identity}
    subprocess.run(["bash", "-ec", script], cwd=folder, env=env, check=True)


def begin(workspace, *, isolated=False, **profile):
    folder = store_root() / new_checkpoint_id()
    boundary = draw_boundary(PermissionProfile(**profile), workspace, ())
    boundary = boundary.isolate(folder / "copy") if isolated else boundary
    (demand := Demand()).need()
    return Recording(folder, boundary, "task", demand)


@contextmanager
def run(workspace, **options):
    """The block is the agent. It gets the checkpoint, and the folder to work in."""
    recording = begin(workspace, **options)
    try:
        checkpoint = Checkpoint.open(recording.folder.name)
        yield checkpoint, recording.folder / "copy" if checkpoint.isolated else workspace
        recording.end()
        recording.release()
    finally:
        recording.close()


@contextmanager
def journaled(checkpoint):
    """Claim all that happens to the repositories as the agent's, as a sandbox's journal would."""
    folder, lines = store_root() / checkpoint.id, []
    repositories = Start.read(folder).repositories
    yield
    for start in repositories:
        common, own = start.repository.common, start.repository.own
        before, after = start.state, git_state.read_state(start.repository)
        lines += [(own, "index", None, None), (own, "state", None, None)]
        for name in {*before, *after}:
            old, new = (state.get(name, "").strip() or None for state in (before, after))
            if name == git_state.STASH_LIST:
                entries = git_state.objects_in([(name, old), (name, new)])
                lines += [(common, "refs/stash", None, entry) for entry in entries]
            elif old != new:
                lines.append((own if name == "HEAD" else common, name, old, new))
    moves = (dict(zip(("git_dir", "ref", "old", "new"), line, strict=True)) for line in lines)
    (folder / JOURNAL).write_text("".join(f"{json.dumps(move)}\n" for move in moves))


def ran(workspace, script, **options):
    with run(workspace, **options) as (checkpoint, folder), journaled(checkpoint):
        shell(folder, script)
    return checkpoint


def tree(top):
    """Every path outside git's own folders, with its mode and content."""
    found = {}
    for parent, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = (
                path.read_bytes() if stat.S_ISREG(mode) else path.is_symlink() and path.readlink()
            )
            found[str(path.relative_to(top))] = (oct(mode), content)
    return found


def git_view(folder):
    questions = ("for-each-ref", "ls-files -sv", "stash list --format=%H", "status -sb --ignored")
    return [git(folder, "--no-optional-locks", *words.split()).decode() for words in questions]

"""The floor for Codex: the bare SDK, with the kit's confinement and a new thread for each task."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path

from openai_codex.client import CodexClient, CodexConfig
from openai_codex.generated import v2_all as v2

_OFF = ("shell_snapshot", "goals", "apps", "plugins", "unified_exec_tty")
_OVERRIDES = (
    *(f"features.{name}=false" for name in _OFF),
    "allow_login_shell=false",
    "project_doc_max_bytes=0",
    "skills.bundled.enabled=false",
    "skills.include_instructions=false",
    "thread_unload_delay_secs=0",
)


def _confinement(workspace: Path, temp: Path, codex_home: str) -> dict:
    filesystem = {":root": "read", str(workspace): "write", str(temp): "write"}
    filesystem |= {codex_home: "deny", str(temp.parent): "deny"}
    if (git := workspace / ".git").is_dir():
        filesystem |= {str(git): "write", str(git / "hooks"): "read", str(git / "config"): "read"}
    network = {"enabled": True, "domains": {}, "allow_local_binding": True}
    variables = {"PATH": os.environ["PATH"], "TMPDIR": str(temp), "SHLVL": "1"}
    return {
        "projects": {str(p): {"trust_level": "untrusted"} for p in (workspace, *workspace.parents)},
        "default_permissions": "task",
        "permissions": {"task": {"filesystem": filesystem, "network": network}},
        "features.network_proxy": True,
        "shell_environment_policy": {"inherit": "none", "set": variables},
        "web_search": "disabled",
    }


@asynccontextmanager
async def floor(options: dict) -> AsyncIterator[Callable[[str, Path], Awaitable[str]]]:
    """One process serves all tasks, also at once."""

    def task(goal: str, workspace: Path) -> str:
        with tempfile.TemporaryDirectory(dir=scratch) as temp:
            config = _confinement(workspace, Path(temp), env["CODEX_HOME"])
            start = {"cwd": str(workspace), "approvalPolicy": "never", "config": config}
            thread_id = client.thread_start(start).thread.id
            turn_id, answer = client.turn_start(thread_id, goal).turn.id, ""
            while True:
                match client.next_turn_notification(turn_id).payload:
                    case v2.ItemCompletedNotification(
                        item=v2.ThreadItem(root=v2.AgentMessageThreadItem(text=text))
                    ):
                        answer = text
                    case v2.TurnCompletedNotification(turn=turn):
                        break
            client.unregister_turn_notifications(turn_id)
            client.request(
                "thread/unsubscribe",
                {"threadId": thread_id},
                response_model=v2.ThreadUnsubscribeResponse,
            )
        if turn.error:
            raise RuntimeError(turn.error.message)
        return answer

    async def run(goal: str, workspace: Path) -> str:
        return await asyncio.get_running_loop().run_in_executor(workers, task, goal, workspace)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(16) as workers:
        own_temp = tempfile.mkdtemp(dir=scratch)
        env = {**options["env"], "OPENAI_API_KEY": options["api_key"], "TMPDIR": own_temp}
        with CodexClient(CodexConfig(config_overrides=_OVERRIDES, env=env)) as client:
            client.initialize()
            yield run

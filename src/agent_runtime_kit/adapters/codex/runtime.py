"""The Codex runtime and its adapter. Nothing here imports the SDK before `load`."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from pathlib import Path
from typing import Unpack

from agent_runtime_kit.adapter import AdapterRuntime, Job, Login, Process, RuntimeOptions, Scratch

from .login import find_login
from .plan import CodexPlan, plan_job
from .profile import PROFILE


class CodexAgentRuntime(AdapterRuntime):
    """Runs tasks on OpenAI Codex.

    `data_dir` becomes the `CODEX_HOME` of Codex's process, and `env` adds to its variables.
    """

    def __init__(
        self,
        *,
        api_key: str | None = None,
        data_dir: str | Path | None = None,
        env: Mapping[str, str] | None = None,
        **options: Unpack[RuntimeOptions],
    ) -> None:
        super().__init__(CodexAdapter(api_key, data_dir, env or {}), **options)


class CodexAdapter:
    profile = PROFILE

    def __init__(
        self, api_key: str | None, data_dir: str | Path | None, env: Mapping[str, str]
    ) -> None:
        self._api_key = api_key
        self._data_dir = None if data_dir is None else Path(data_dir).expanduser().absolute()
        self._env = dict(env)

    def login(self) -> Login:
        return find_login(self._api_key, self._data_dir, self._env)

    def plan(self, job: Job) -> CodexPlan:
        return plan_job(job)

    def load(self) -> None:
        import_module(".process", __package__)

    def launch(
        self, plan: CodexPlan, scratch: Scratch
    ) -> AbstractAsyncContextManager[Process[CodexPlan]]:
        from .process import launch

        return launch(plan, scratch)

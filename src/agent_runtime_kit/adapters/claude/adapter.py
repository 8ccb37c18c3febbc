"""The part of the adapter that works without the SDK, and the way to the rest."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from pathlib import Path

from agent_runtime_kit.adapter import Job, Login, Process, Scratch

from .login import find_login
from .plan import ClaudePlan, make_plan
from .profile import PROFILE


class ClaudeAdapter:
    profile = PROFILE

    def __init__(
        self, api_key: str | None, data_dir: str | Path | None, env: Mapping[str, str]
    ) -> None:
        if api_key is not None and not api_key.strip():
            raise ValueError("api_key is blank. Give a key, or None to use Claude's own login.")
        self._api_key = api_key and api_key.strip()
        self._data_dir = None if data_dir is None else Path(data_dir).expanduser().absolute()
        self._env = dict(env)

    def login(self) -> Login:
        return find_login(self._api_key, self._data_dir, self._env)

    def plan(self, job: Job) -> ClaudePlan:
        return make_plan(job)

    def load(self) -> None:
        import_module(".process", __package__)

    def launch(
        self, plan: ClaudePlan, scratch: Scratch
    ) -> AbstractAsyncContextManager[Process[ClaudePlan]]:
        from .process import launch

        return launch(plan, scratch)

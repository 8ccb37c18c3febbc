"""The part of the adapter that works without the SDK, and the way to the rest."""

from contextlib import AbstractAsyncContextManager
from importlib import import_module

from agent_runtime_kit.adapter import Job, Login, Process, Scratch, VendorOptions

from .login import find_login
from .plan import ClaudePlan, make_plan
from .profile import PROFILE


class ClaudeAdapter:
    profile = PROFILE

    def __init__(self, options: VendorOptions) -> None:
        self._options = options

    def login(self) -> Login:
        return find_login(self._options)

    def plan(self, job: Job) -> ClaudePlan:
        return make_plan(job)

    def load(self) -> None:
        import_module(".process", __package__)

    def launch(
        self, plan: ClaudePlan, scratch: Scratch
    ) -> AbstractAsyncContextManager[Process[ClaudePlan]]:
        from .process import launch

        return launch(plan, scratch)

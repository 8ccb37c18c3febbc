"""The adapter. Nothing here loads the SDK before `load`."""

from contextlib import AbstractAsyncContextManager, nullcontext
from importlib import import_module

from agent_runtime_kit.adapter import Job, Login, Process, Scratch

from .login import LoginOptions
from .plan import AntigravityPlan, make_plan
from .profile import PROFILE


class AntigravityAdapter:
    profile = PROFILE

    def __init__(self, login: LoginOptions) -> None:
        self._login = login

    def login(self) -> Login:
        return self._login.find()

    def plan(self, job: Job) -> AntigravityPlan:
        return make_plan(job)

    def load(self) -> None:
        import_module(".process", __package__)

    def launch(
        self, plan: AntigravityPlan, scratch: Scratch
    ) -> AbstractAsyncContextManager[Process[AntigravityPlan]]:
        from .process import AntigravityProcess

        return nullcontext(AntigravityProcess(scratch))

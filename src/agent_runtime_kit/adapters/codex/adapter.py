"""The Codex adapter. Nothing here imports the SDK before `load`."""

from contextlib import AbstractAsyncContextManager
from importlib import import_module

from agent_runtime_kit.adapter import Job, Login, LoginProblem, Process, Scratch, VendorOptions

from .login import find_login
from .plan import CodexPlan, plan_job
from .profile import PROFILE


class CodexAdapter:
    profile = PROFILE

    def __init__(self, options: VendorOptions) -> None:
        self._options = options

    def login(self) -> Login:
        try:
            return find_login(self._options)
        except (AttributeError, KeyError, TypeError) as error:
            problem = f"A setting in Codex's config.toml or auth.json has the wrong form: {error}."
            raise LoginProblem(f"{problem} Repair it.") from error

    def plan(self, job: Job) -> CodexPlan:
        return plan_job(job)

    def load(self) -> None:
        import_module(".process", __package__)

    def launch(
        self, plan: CodexPlan, scratch: Scratch
    ) -> AbstractAsyncContextManager[Process[CodexPlan]]:
        from .process import launch

        return launch(plan, scratch)

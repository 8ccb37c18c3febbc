"""The adapter. Nothing here loads the SDK before `load`."""

from contextlib import AbstractAsyncContextManager, nullcontext
from importlib import import_module

from agent_runtime_kit.adapter import Job, Process, Scratch, VendorOptions

from .login import AcpLogin, find_login
from .plan import AcpPlan, make_plan
from .preset import Preset
from .profile import profile_of


class AcpAdapter:
    def __init__(self, preset: Preset, given: VendorOptions, base_url: str | None) -> None:
        self.profile = profile_of(preset)
        self._preset, self._given, self._base_url = preset, given, base_url

    def login(self) -> AcpLogin:
        return find_login(self._preset, self._given, self._base_url)

    def plan(self, job: Job) -> AcpPlan:
        return make_plan(job, self._preset)

    def load(self) -> None:
        import_module(".process", __package__)

    def launch(
        self, plan: AcpPlan, scratch: Scratch
    ) -> AbstractAsyncContextManager[Process[AcpPlan]]:
        from .process import AcpProcess

        return nullcontext(AcpProcess(scratch))

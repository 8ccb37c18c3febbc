"""Hold what the SDK takes, and what Codex reports, against what the task needs."""

from collections.abc import Mapping
from typing import NoReturn

from openai_codex import client
from openai_codex.generated import v2_all as v2
from pydantic import BaseModel, Field

from agent_runtime_kit import UnsupportedTaskInputError
from agent_runtime_kit.adapter import Access, Job, vet_options

from .client import AppServer
from .profile import KIND
from .sandbox import ROOT, Rules


class _Profile(BaseModel):
    id: str


class OpenedThread(v2.ThreadStartResponse):
    """The reply to a start, a resume or a fork. The SDK's model lacks this experimental field."""

    profile: _Profile | None = Field(default=None, alias="activePermissionProfile")


def vet_client() -> None:
    needed = {"config_overrides": "permissions", "env": "permissions", "cwd": "permissions"}
    vet_options(KIND, client.CodexConfig, needed=needed)
    vet_options(KIND, client.CodexClient, needed={"approval_handler": "permissions"})


def vet_thread(job: Job) -> tuple[str, ...]:
    """Return the harmless options that the SDK lacks. Codex ignores an option that it lost."""

    def used(**options: tuple[str, object]) -> dict[str, str]:
        return {option: field for option, (field, value) in options.items() if value is not None}

    turn = {"cwd": "working_directory", **used(outputSchema=("output_schema", job.schema))}
    turn |= used(effort=("reasoning_effort", job.reasoning_effort))
    vet_options(KIND, v2.TurnStartParams, needed=turn)

    needed = {"config": "permissions", "approvalPolicy": "permissions", "cwd": "permissions"}
    needed |= used(developerInstructions=("system", job.system), model=("model", job.model))
    if job.session_id is None:
        return vet_options(KIND, v2.ThreadStartParams, needed=needed)
    target = v2.ThreadForkParams if job.fork_session else v2.ThreadResumeParams
    return vet_options(KIND, target, needed=needed, harmless=["excludeTurns"])


def check_thread(thread: OpenedThread, job: Job, profile: str, rules: Rules) -> str:
    """Refuse unless the thread is as we asked. Return its posture."""
    sandbox = thread.sandbox.root
    if (policy := thread.approval_policy.root) is not v2.AskForApprovalValue.never:
        _refuse("permissions", f"the approval policy {policy}")
    if (thread.profile and thread.profile.id) != profile:
        _refuse("permissions", f"another permission profile than the task's ({thread.profile})")
    if rules.get(ROOT) is Access.READ:
        if not isinstance(sandbox, v2.WorkspaceWriteSandboxPolicy | v2.ReadOnlySandboxPolicy):
            _refuse("permissions", f"the sandbox {sandbox.type}")
        roots = (
            sandbox.writable_roots if isinstance(sandbox, v2.WorkspaceWriteSandboxPolicy) else []
        )
        if wider := {root.root for root in roots or ()} - set(map(str, rules)):
            _refuse("permissions", f"{min(wider)} as writable")
    if thread.cwd.root != str(ROOT):
        _refuse("permissions", f"the starting folder {thread.cwd.root}")
    if job.model and thread.model != job.model:
        _refuse("model", f"the model {thread.model}")
    return f"{'permission profile' if rules else sandbox.type}, approval never"


async def check_features(server: AppServer, thread_id: str, asked: Mapping[str, bool]) -> None:
    listing = await server.request(
        "experimentalFeature/list", {"threadId": thread_id}, v2.ExperimentalFeatureListResponse
    )
    enabled = {feature.name for feature in listing.data if feature.enabled}
    for name, wanted in asked.items():
        if (name in enabled) != wanted:
            _refuse("permissions", f"the feature {name} as {'off' if wanted else 'on'}")


async def check_effort(server: AppServer, model: str, effort: str) -> None:
    """A model that Codex does not know gets the effort as it is."""
    for known in (await server.call(lambda codex: codex.model_list(include_hidden=True))).data:
        levels = [option.reasoning_effort.value for option in known.supported_reasoning_efforts]
        if known.model == model and effort not in levels:
            raise UnsupportedTaskInputError(
                KIND, "reasoning_effort", f"{model} has no {effort!r}. Use {', '.join(levels)}."
            )


def _refuse(field: str, found: str) -> NoReturn:
    raise UnsupportedTaskInputError(
        KIND,
        field,
        f"Codex reports {found}, which is not what was asked. Check Codex's managed "
        "requirements, and install a supported version of openai-codex.",
    )

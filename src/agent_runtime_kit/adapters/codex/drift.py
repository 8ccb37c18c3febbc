"""Hold what the SDK takes, and what Codex reports and does, against what the task needs."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, NoReturn

from openai_codex import client
from openai_codex.errors import JsonRpcError
from openai_codex.generated import v2_all as v2
from pydantic import Field

from agent_runtime_kit import AgentRuntimeUnavailableError, UnsupportedTaskInputError
from agent_runtime_kit.adapter import Access, Job, sandbox_probe, vet_options

from .client import AppServer
from .plan import CodexPlan
from .profile import KIND
from .sandbox import ROOT, Rules

_WAYS_OUT = (
    "Install bubblewrap and allow user namespaces; or deny what needs it, with "
    "disallowed_tools=['shell', 'edit']; or, if a container is your boundary, state "
    "filesystem='full-access' with network=True."
)
_proven: set[str | None] = set()  # By PATH, where Codex looks for bubblewrap first.


class OpenedThread(v2.ThreadStartResponse):
    """The reply to a start, a resume or a fork. The SDK's model lacks this experimental field."""

    profile: dict[str, Any] | None = Field(default=None, alias="activePermissionProfile")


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


def check_thread(thread: OpenedThread, job: Job, provider: str, profile: str, rules: Rules) -> str:
    """Refuse unless the thread is as we asked. Return its posture."""
    sandbox = thread.sandbox.root
    if (policy := thread.approval_policy.root) is not v2.AskForApprovalValue.never:
        refuse("permissions", f"the approval policy {policy}")
    if (thread.profile and thread.profile.get("id")) != profile:
        refuse("permissions", f"another permission profile than the task's ({thread.profile})")
    if rules.get(ROOT) is Access.READ:
        if not isinstance(sandbox, v2.WorkspaceWriteSandboxPolicy | v2.ReadOnlySandboxPolicy):
            refuse("permissions", f"the sandbox {sandbox.type}")
        roots = getattr(sandbox, "writable_roots", None) or ()
        if wider := {root.root for root in roots} - set(map(str, rules)):
            refuse("permissions", f"{min(wider)} as writable")
    if thread.cwd.root != str(ROOT):
        refuse("permissions", f"the starting folder {thread.cwd.root}")
    if thread.model_provider != provider:
        refuse("model", f"the provider {thread.model_provider}, past the kit's gateway")
    if job.model and thread.model != job.model:
        refuse("model", f"the model {thread.model}")
    return f"{'permission profile' if rules else sandbox.type}, approval never"


async def check_features(server: AppServer, thread_id: str, asked: Mapping[str, bool]) -> None:
    reply = v2.ExperimentalFeatureListResponse
    listing = await server.request("experimentalFeature/list", {"threadId": thread_id}, reply)
    enabled = {feature.name for feature in listing.data if feature.enabled}
    for name, wanted in asked.items():
        if (name in enabled) != wanted:
            refuse("permissions", f"the feature {name} as {'off' if wanted else 'on'}")


async def check_effort(server: AppServer, model: str, effort: str) -> None:
    """A model that Codex does not know gets the effort as it is."""
    for known in (await server.call(lambda codex: codex.model_list(include_hidden=True))).data:
        levels = [option.reasoning_effort.value for option in known.supported_reasoning_efforts]
        if known.model == model and effort not in levels:
            problem = f"{model} has no {effort!r}. Use {', '.join(levels)}."
            raise UnsupportedTaskInputError(KIND, "reasoning_effort", problem)


@asynccontextmanager
async def proving_sandbox(server: AppServer, plan: CodexPlan) -> AsyncIterator[None]:
    """Before its first use, test the sandbox beside the block, and raise after it if that failed.

    Without a working one Codex 0.173 fails each command, yet reports the turn as completed.
    """
    path = plan.login.environment.get("PATH")
    if not plan.needs_sandbox or path in _proven:
        yield
        return
    proof = asyncio.create_task(_find_problem(server))
    try:
        yield
        await asyncio.wait([proof])
    finally:
        proof.cancel()
        await asyncio.gather(proof, return_exceptions=True)
    if problem := proof.result():
        raise AgentRuntimeUnavailableError(
            KIND, f"Codex's sandbox failed its self-test: {problem}. {_WAYS_OUT}"
        )
    _proven.add(path)


async def _find_problem(server: AppServer) -> str | None:
    with sandbox_probe() as trial:
        params = {
            "command": ["/bin/bash", "-c", trial.command],
            "cwd": str(trial.boundary.workspace),
            "timeoutMs": 20_000,
            "sandboxPolicy": {
                "type": "workspaceWrite",
                "writableRoots": [str(trial.boundary.workspace)],
                "networkAccess": False,
                "excludeSlashTmp": True,
                "excludeTmpdirEnvVar": True,
            },
        }
        try:
            output = (await server.request("command/exec", params, v2.CommandExecResponse)).stderr
        except JsonRpcError as error:
            output = error.message
        return trial.problem(output)


def refuse(field: str, found: str) -> NoReturn:
    raise UnsupportedTaskInputError(
        KIND,
        field,
        f"Codex reports {found}, which is not what was asked. Check Codex's managed "
        "requirements, and install a supported version of openai-codex.",
    )

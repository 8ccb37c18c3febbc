"""Hold what the SDK takes, and what Codex reports and does, against what the task needs."""

from collections.abc import Mapping
from typing import Any, NoReturn

from openai_codex import client
from openai_codex.generated import v2_all as v2

from agent_runtime_kit import AgentRuntimeUnavailableError, UnsupportedTaskInputError
from agent_runtime_kit.adapter import Job, vet_options

from .client import AppServer
from .profile import KIND


def vet_client() -> None:
    needed = {"config_overrides": "permissions", "env": "permissions", "cwd": "permissions"}
    vet_options(KIND, client.CodexConfig, needed=needed)
    vet_options(KIND, client.CodexClient, needed={"approval_handler": "permissions"})


def vet_thread(job: Job) -> tuple[str, ...]:
    """Return the harmless options that the SDK lacks. Codex ignores an option that it lost."""

    def used(**options: tuple[str, object]) -> dict[str, str]:
        return {option: field for option, (field, value) in options.items() if value is not None}

    turn = {"sandboxPolicy": "permissions", **used(outputSchema=("output_schema", job.schema))}
    turn |= used(effort=("reasoning_effort", job.reasoning_effort))
    vet_options(KIND, v2.TurnStartParams, needed=turn)

    needed = {"config": "permissions", "approvalPolicy": "permissions", "cwd": "permissions"}
    needed |= used(developerInstructions=("system", job.system), model=("model", job.model))
    if job.session_id is None:
        return vet_options(KIND, v2.ThreadStartParams, needed=needed)
    target = v2.ThreadForkParams if job.fork_session else v2.ThreadResumeParams
    return vet_options(KIND, target, needed=needed, harmless=["excludeTurns"])


async def check_no_local_environment(server: AppServer, job: Job) -> None:
    """With one, a thread that loses its executor's name would run commands on the host."""
    if (await server.ask("environment/status", environmentId="local")).get("status") != "unknown":
        raise AgentRuntimeUnavailableError(
            KIND,
            "Codex could run commands outside the sandbox, as it does with an environments.toml "
            f"in {job.login.data_dir}. Remove that file, or give the runtime another data_dir.",
        )


def check_thread(thread: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    for name in ("approvalsReviewer", "cwd", "modelProvider", "model"):
        if asked[name] and thread[name] != asked[name]:
            refuse("model" if "model" in name else "permissions", f"{name} as {thread[name]}")


async def check_features(server: AppServer, thread_id: str, asked: Mapping[str, Any]) -> None:
    listing = await server.ask("experimentalFeature/list", threadId=thread_id)
    enabled = {f"features.{feature['name']}" for feature in listing["data"] if feature["enabled"]}
    for name, wanted in asked.items():
        if name.startswith("features.") and (name in enabled) != wanted:
            refuse("permissions", f"{name} as {'off' if wanted else 'on'}")


async def check_effort(server: AppServer, model: str, effort: str) -> None:
    """A model that Codex does not know gets the effort as it is."""
    for known in (await server.ask("model/list", includeHidden=True))["data"]:
        levels = [option["reasoningEffort"] for option in known["supportedReasoningEfforts"]]
        if known["model"] == model and effort not in levels:
            problem = f"{model} has no level {effort!r}. Use {', '.join(levels)}."
            raise UnsupportedTaskInputError(KIND, "reasoning_effort", problem)


def refuse(field: str, found: str) -> NoReturn:
    raise UnsupportedTaskInputError(
        KIND,
        field,
        f"Codex reports {found}, which is not what the kit asked for. Check Codex's managed "
        "requirements, and install a supported version of openai-codex.",
    )

"""The SDK's options for a plan."""

import os
from collections.abc import Callable
from pathlib import Path

from google import antigravity
from google.antigravity import models, types
from google.antigravity.hooks import policy

from agent_runtime_kit import AgentRuntimeUnavailableError
from agent_runtime_kit.adapter import Job, Route, Scratch, direct_to_gateway, vet_options

from . import workarounds
from .gate import Gate
from .names import ANSWER_TOOL
from .plan import AntigravityPlan
from .profile import KIND, THINKING_LEVELS
from .sessions import SessionFiles

POSTURE = "allow_all, behind the kit's pre-tool hook"
_HARNESS = "ANTIGRAVITY_HARNESS_PATH"
_NEVER = 2**31 - 1
_ANSWER_RULE = f"Give your final answer by calling {ANSWER_TOOL}, never as a message."
# A short-lived Go process starts far sooner if it does not collect garbage on the way.
_GO_SETTINGS = {"GOGC": "400"}

# Each option that we pass, with the task field that it carries.
NEEDED: dict[Callable[..., object], dict[str, str]] = {
    antigravity.LocalAgentConfig: {
        **dict.fromkeys(("capabilities", "policies", "hooks", "env"), "permissions"),
        **dict.fromkeys(("app_data_dir", "tools"), "permissions"),
        **dict.fromkeys(("conversation_id", "session_continuation_mode", "save_dir"), "session_id"),
        **dict.fromkeys(("retry_config", "compaction_config"), "max_turns"),
        "models": "model",
        "workspaces": "working_directory",
        "system_instructions": "system",
    },
    types.CapabilitiesConfig: dict.fromkeys(("enabled_tools", "enable_subagents"), "permissions"),
    types.HookResult: dict.fromkeys(("allow", "message", "modified_args"), "permissions"),
    types.RetryConfig: dict.fromkeys(("api_retry", "model_output_retry"), "max_turns"),
    types.ModelAPIRetryConfig: {"max_retries": "max_turns"},
    types.ModelOutputRetryConfig: {"max_retries": "max_turns"},
    types.CompactionConfig: {"token_threshold": "max_turns"},
    types.ModelTarget: dict.fromkeys(("name", "types", "endpoint"), "model"),
    types.GeminiAPIEndpoint: {
        **dict.fromkeys(("base_url", "api_key"), "model"),
        "options": "reasoning_effort",
    },
    types.VertexEndpoint: {
        **dict.fromkeys(("base_url", "api_key", "project", "location"), "model"),
        "options": "reasoning_effort",
    },
    types.GeminiModelOptions: {"thinking_level": "reasoning_effort"},
}


def check_installation(job: Job) -> None:
    for target, needed in NEEDED.items():
        vet_options(KIND, target, needed=needed)
    if not os.access(harness := _harness(job), os.X_OK):
        raise AgentRuntimeUnavailableError(
            KIND, f"{harness} is no program. Reinstall google-antigravity, or correct {_HARNESS}."
        )


def app_folder(scratch: Scratch) -> Path:
    """Where the harness keeps fetched pages and long outputs. No shell can plant a link in it."""
    return scratch.path / "app"


def agent_config(
    plan: AntigravityPlan, scratch: Scratch, session: SessionFiles, route: Route, gate: Gate
) -> antigravity.LocalAgentConfig:
    job, endpoint = plan.job, _endpoint(plan, route)
    system = [job.system, _ANSWER_RULE if job.schema is not None else None]
    # The SDK would add an image model, unused here, with an endpoint that skips the gateway.
    images = models.DEFAULT_IMAGE_GENERATION_MODEL
    return antigravity.LocalAgentConfig(
        models=[
            types.ModelTarget(name=plan.model, endpoint=endpoint),
            types.ModelTarget(name=images, types=[types.ModelType.IMAGE], endpoint=endpoint),
        ],
        system_instructions="\n\n".join(filter(None, system)) or None,
        workspaces=[str(job.workspace)],
        capabilities=types.CapabilitiesConfig(
            enabled_tools=[types.BuiltinTools(name) for name in plan.vendor_tools],
            enable_subagents=False,
        ),
        # The vendor's containment forbids reads that the profile allows, so the hook decides.
        policies=[policy.allow_all()],
        hooks=list(gate.hooks()),
        tools=list(gate.declared_tools()),
        conversation_id=session.conversation_id,
        session_continuation_mode=types.SessionContinuationMode.CREATE_OR_RESUME,
        save_dir=str(session.folder),
        app_data_dir=str(app_folder(scratch)),
        env=_environment(job, scratch),
        retry_config=types.RetryConfig(
            api_retry=types.ModelAPIRetryConfig(max_retries=0),
            # The harness forbids tool calls on the last attempt, which with 0 is every attempt.
            model_output_retry=types.ModelOutputRetryConfig(max_retries=job.limits.repeats),
        ),
        compaction_config=types.CompactionConfig(token_threshold=_NEVER),
    )


def _endpoint(plan: AntigravityPlan, route: Route) -> types.ModelEndpoint:
    login, effort = plan.login, plan.job.reasoning_effort
    options = types.GeminiModelOptions(
        thinking_level=types.ThinkingLevel(THINKING_LEVELS[effort]) if effort else None
    )
    if not login.vertex:
        return types.GeminiAPIEndpoint(base_url=route.url, api_key=route.key, options=options)
    return types.VertexEndpoint(
        base_url=route.url,
        api_key=None if login.project else route.key,
        project=login.project,
        location=login.location,
        options=options,
    )


def _harness(job: Job) -> str:
    # Naming the bundled program spares the SDK a search through its list of files.
    bundled = Path(antigravity.__file__).with_name("bin") / "localharness"
    return job.login.environment.get(_HARNESS) or os.environ.get(_HARNESS) or str(bundled)


def _environment(job: Job, scratch: Scratch) -> dict[str, str]:
    workarounds.block_settings_folder(scratch.path)
    return {
        **_GO_SETTINGS,
        **job.login.environment,
        **direct_to_gateway({**os.environ, **job.login.environment}),
        **dict.fromkeys(("HOME", "TMPDIR"), str(scratch.path)),
        _HARNESS: _harness(job),
        **scratch.mark,
    }

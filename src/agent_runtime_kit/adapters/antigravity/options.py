"""The SDK's options for a plan."""

from collections.abc import Callable

from google import antigravity
from google.antigravity import models, types
from google.antigravity.hooks import policy
from google.antigravity.tools.tool_runner import ToolWithSchema

from agent_runtime_kit.adapter import Route, ToolSpec

from . import calls, commands, workarounds
from .confinement import Confinement
from .failures import ToolFailed
from .gate import Gate
from .names import ANSWER_TOOL, rename_parameters
from .plan import AntigravityPlan
from .profile import THINKING_LEVELS

_DAY = 86_400
_RULES = {
    "run_command": commands.RULE,
    "invoke_subagent": calls.ONLY_SELF,
    ANSWER_TOOL: f"Give your final answer by calling {ANSWER_TOOL}, never as a message.",
}
_ENDPOINT = {"base_url": "model", "api_key": "model", "options": "reasoning_effort"}

# Each option that we pass, with the task field that it carries.
NEEDED: dict[Callable[..., object], dict[str, str]] = {
    antigravity.LocalAgentConfig: {
        **dict.fromkeys(("capabilities", "policies", "hooks", "env"), "permissions"),
        **dict.fromkeys(("app_data_dir", "tools"), "permissions"),
        **dict.fromkeys(("conversation_id", "session_continuation_mode", "save_dir"), "session_id"),
        **{"retry_config": "max_turns", "compaction_config": "compact_at"},
        **{"models": "model", "workspaces": "working_directory", "system_instructions": "system"},
    },
    types.CapabilitiesConfig: dict.fromkeys(
        ("enabled_tools", "enable_subagents", "run_command_config"), "permissions"
    ),
    types.RunCommandConfig: dict.fromkeys(("enable_daemons", "timeout_seconds"), "permissions"),
    types.HookResult: dict.fromkeys(("allow", "message", "modified_args"), "permissions"),
    types.RetryConfig: dict.fromkeys(("api_retry", "model_output_retry"), "max_turns"),
    types.ModelAPIRetryConfig: {"max_retries": "max_turns"},
    types.ModelOutputRetryConfig: {"max_retries": "max_turns"},
    types.CompactionConfig: {"token_threshold": "compact_at"},
    types.ModelTarget: dict.fromkeys(("name", "types", "endpoint"), "model"),
    types.GeminiAPIEndpoint: _ENDPOINT,
    types.VertexEndpoint: {**_ENDPOINT, "project": "model", "location": "model"},
    types.GeminiModelOptions: {"thinking_level": "reasoning_effort"},
}


def agent_config(
    plan: AntigravityPlan, place: Confinement, route: Route, gate: Gate
) -> antigravity.LocalAgentConfig:
    job, endpoint = plan.job, _endpoint(plan, route)
    offered = {*plan.vendor_tools, *(tool.name for tool in plan.tools)}
    rules = [rule for tool, rule in _RULES.items() if tool in offered]
    system = "\n\n".join(filter(None, [job.system, job.surroundings, *rules]))
    # The SDK's own image model has an endpoint that skips the gateway.
    images = models.DEFAULT_IMAGE_GENERATION_MODEL
    return antigravity.LocalAgentConfig(
        models=[
            types.ModelTarget(name=plan.model, endpoint=endpoint),
            types.ModelTarget(name=images, types=[types.ModelType.IMAGE], endpoint=endpoint),
        ],
        system_instructions=system or None,
        workspaces=[str(job.workspace)],
        capabilities=types.CapabilitiesConfig(
            enabled_tools=[types.BuiltinTools(name) for name in plan.vendor_tools],
            enable_subagents="invoke_subagent" in plan.vendor_tools,
            # The default timeout would end a server after ten minutes.
            run_command_config=types.RunCommandConfig(enable_daemons=True, timeout_seconds=_DAY),
        ),
        # The vendor's containment forbids reads that the profile allows, so the hook decides.
        policies=[policy.allow_all()],
        hooks=gate.hooks(),
        tools=[_declare(tool, gate) for tool in plan.tools],
        conversation_id=place.session.conversation_id,
        session_continuation_mode=types.SessionContinuationMode.CREATE_OR_RESUME,
        save_dir=str(place.session.folder),
        app_data_dir=str(place.app_folder),
        env=place.environment,
        retry_config=types.RetryConfig(
            api_retry=types.ModelAPIRetryConfig(max_retries=0),
            # The harness forbids tool calls on the last attempt, which with 0 is every attempt.
            model_output_retry=types.ModelOutputRetryConfig(max_retries=job.limits.repeats),
        ),
        compaction_config=types.CompactionConfig(token_threshold=workarounds.token_threshold(job)),
    )


def _declare(spec: ToolSpec, gate: Gate) -> ToolWithSchema:
    async def tool(**_: object) -> object:
        output = gate.output
        images = [types.Image(data=each.data, mime_type=each.media_type) for each in output.images]
        if output.is_error and not images:  # An error has no room for them.
            raise ToolFailed(output.text)
        return [f"{'Error: ' * output.is_error}{output.text}", *images] if images else output.text

    tool.__name__, tool.__doc__ = spec.name, spec.description
    return ToolWithSchema(tool, rename_parameters(spec.schema, to_wire=True))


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

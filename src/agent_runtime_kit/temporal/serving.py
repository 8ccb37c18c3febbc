"""The parts of the `worker` command that need Temporal and the core."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from importlib import import_module
from pathlib import Path

import platformdirs
from temporalio.client import Client
from temporalio.envconfig import ClientConfigProfile, ClientConnectConfig
from temporalio.worker import Worker

from .. import AgentRuntimeError, AgentRuntimeKind, AgentRuntimeUnavailableError, get_runtime
from ..adapter import AdapterRuntime
from .ceiling import Ceiling
from .plugin import AgentPlugin


class UnavailableError(AgentRuntimeError):
    """A runtime or the server cannot be used, through no fault in the flags."""


def usable_runtimes(names: Sequence[str], max_tasks: int) -> dict[str, AdapterRuntime]:
    """Return the named runtimes, which must all be available, or else the vendors that are."""
    vendors = [kind.short_name for kind in AgentRuntimeKind if kind is not AgentRuntimeKind.FAKE]
    runtimes, problems = {}, []
    for entry in names or vendors:
        name, colon, model = entry.partition(":")
        if (colon and not model) or (model and name in runtimes):
            raise ValueError(f"--runtime {entry}: write NAME or NAME:MODEL, once for each runtime.")
        runtime = get_runtime(name, max_processes=max_tasks, default_model=model or None)
        if (state := runtime.availability()).available:
            runtimes[name] = runtime
        else:
            problems.append(str(AgentRuntimeUnavailableError(state.kind, state.message)))
    if not runtimes or (names and problems):
        raise UnavailableError("\n".join(problems))
    return runtimes


def connection(
    address: str | None, namespace: str | None, profile: str | None
) -> ClientConnectConfig:
    config = _settings(profile).to_client_connect_config()
    config["target_host"] = address or config.get("target_host") or "localhost:7233"
    config["namespace"] = namespace or config.get("namespace") or "default"
    return config


def credential_files(profile: str | None) -> Iterator[Path]:
    """Yield the files that hold the worker's own key to Temporal."""
    tls = _settings(profile).tls
    usual = platformdirs.user_config_path("temporalio")
    for source in (usual, os.environ.get("TEMPORAL_CONFIG_FILE"), tls and tls.client_private_key):
        if source and isinstance(source, str | Path) and os.path.exists(source):  # noqa: PTH110
            yield Path(source)


def _settings(profile: str | None) -> ClientConfigProfile:
    try:
        return ClientConfigProfile.load(profile)
    except RuntimeError as error:
        raise AgentRuntimeError(f"Temporal's client settings did not load: {error}") from None


def load_workflows(files: Sequence[Path], ceiling: Ceiling) -> list[type]:
    found: list[type] = []
    for file in (file.resolve() for file in files):
        # Temporal imports the file again for every workflow, and its neighbours when it asks.
        if ceiling.holds(file.parent, extra=ceiling.permissions.writable_paths):
            raise ValueError(
                f"Tasks may write to {file.parent}, so an agent could change the code that this "
                "worker runs. Keep the workspaces in a folder of their own, and pass --folder."
            )
        sys.path.append(str(file.parent))
        module = import_module(file.stem) if file.suffix == ".py" else None
        if module is None or Path(module.__file__ or "").resolve() != file:
            raise ValueError(f"{file} does not import as {file.stem!r}. Give it another .py name.")
        classes = [value for value in vars(module).values() if isinstance(value, type)]
        if not (defined := [c for c in classes if "__temporal_workflow_definition" in vars(c)]):
            raise ValueError(f"{file} holds no workflow. Mark a class with @workflow.defn.")
        found += defined
    return list(dict.fromkeys(found))


async def serve(
    plugin: AgentPlugin,
    config: ClientConnectConfig,
    *,
    task_queue: str,
    workflows: Sequence[type],
    max_tasks: int,
    grace: float,
    on_ready: Callable[[], None],
) -> None:
    config["plugins"] = [plugin]
    try:
        client = await Client.connect(**config)
    except RuntimeError as error:
        raise UnavailableError(
            f"Temporal at {config['target_host']} did not answer. Start it, or check --address "
            f"and the client settings. {error}"
        ) from None
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with Worker(
        client,
        task_queue=task_queue,
        workflows=workflows,
        max_concurrent_activities=max_tasks,
        graceful_shutdown_timeout=timedelta(seconds=grace),
    ):
        on_ready()
        await stop.wait()

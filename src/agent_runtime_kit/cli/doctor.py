"""`agent-runtime doctor`: whether each runtime can run here, and what to do if not."""

import asyncio
import dataclasses
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from .._concurrency.engine import engine
from .._core.admission.diagnostics import explain
from .._core.runtime import AdapterRuntime
from .._registry import RuntimeRegistry, create_default_registry
from .._sandbox.layout import SandboxError
from .._sandbox.proof import proven_backend
from .._values.availability import AvailabilityReason, RuntimeAvailability
from .._values.errors import AgentRuntimeUnavailableError
from .._values.task import AgentTask
from . import wording
from .errors import in_flags, show_warnings
from .exits import Exit
from .terminal import open_console, print_hanging, printable, write_data

_NO_SDK = (AvailabilityReason.MISSING_PACKAGE, AvailabilityReason.UNSUPPORTED_VERSION)
_BEFORE_START = (*_NO_SDK, AvailabilityReason.MISSING_CREDENTIALS)
_ANY_MODEL = "any-model"


def examine(names: Sequence[str], *, as_json: bool) -> Exit:
    registry, status = create_default_registry(), open_console(stderr=True)
    show_warnings(status)
    with status.status("Starting each binary. No model is called."):
        states = asyncio.run(_check_all(registry, names or registry.kinds()))
    if as_json:
        write_data(json.dumps(list(map(dataclasses.asdict, states)), indent=2, default=str))
    else:
        _print(open_console(), states, all_in_full=bool(names))
    ready = all(state.available for state in states)
    return Exit.DONE if ready or not names else Exit.UNAVAILABLE


async def _check_all(registry: RuntimeRegistry, kinds: Sequence[str]) -> list[RuntimeAvailability]:
    states = [registry.availability_for(kind) for kind in kinds]
    # A start keeps a core busy for seconds, and a check that is starved of one times out.
    cores = asyncio.Semaphore(min(os.cpu_count() or 1, 4))

    async def check(state: RuntimeAvailability) -> RuntimeAvailability:
        if state.available and isinstance(runtime := registry.resolve(state.kind), AdapterRuntime):
            async with cores:
                return await _start(runtime)
        return state

    states = await asyncio.gather(*map(check, states))
    return [await _with_sandbox(state, registry) for state in states]


async def _start(runtime: AdapterRuntime) -> RuntimeAvailability:
    """An agent that has no default model is still ready, for tasks that name one."""
    with tempfile.TemporaryDirectory() as empty:
        task = AgentTask("Check the runtime.", working_directory=empty)
        if not any(refusal.field == "model" for refusal in runtime.validate(task)):
            return await runtime.check(task)
        state = await runtime.check(dataclasses.replace(task, model=_ANY_MODEL))
    found = {"model": None, "needs_model": True}
    return dataclasses.replace(state, metadata={**state.metadata, **found})


async def _with_sandbox(
    state: RuntimeAvailability, registry: RuntimeRegistry
) -> RuntimeAvailability:
    """`check` stops at a missing package or login. Say now if the sandbox would stop it next."""
    if state.reason not in _BEFORE_START:
        return state
    found: dict[str, object]
    try:
        backend = await engine().call(proven_backend())
        found = {"sandbox": backend.program, "sandbox_shortcomings": list(backend.shortcomings)}
    except SandboxError as error:
        message = str(error)
        with suppress(AgentRuntimeUnavailableError):  # A plugin's factory may raise it.
            if isinstance(runtime := registry.resolve(state.kind), AdapterRuntime):
                message = explain(error, runtime.adapter.profile)
        found = {"sandbox": None, "sandbox_error": message}
    return dataclasses.replace(state, metadata={**state.metadata, **found})


def _print(console: Console, states: Sequence[RuntimeAvailability], *, all_in_full: bool) -> None:
    # Few people want every agent, so one that is not installed is no fault.
    absent = [
        s for s in states if s.reason is AvailabilityReason.MISSING_PACKAGE and not all_in_full
    ]
    for number, state in enumerate(state for state in states if state not in absent):
        verdict = ("ready", "green") if state.available else ("not ready", "red")
        name = (wording.short_name(state.kind), "bold")
        console.print(Text.assemble("\n" * bool(number), name, " ", verdict))
        for good, part, text in _findings(state):
            prefix = Text.assemble("  ", wording.GOOD if good else wording.BAD, f"{part:9}")
            print_hanging(console, prefix, Text(printable(in_flags(text))))
    if absent:
        console.print(Text("\nNot installed", "bold"))
        width = max(len(wording.short_name(state.kind)) for state in absent)
        for state in absent:
            label = f"  {wording.short_name(state.kind):{width}}  "
            print_hanging(console, label, Text(printable(state.message), "dim"))


def _findings(state: RuntimeAvailability) -> Iterator[tuple[bool, str, str]]:
    facts = state.metadata
    if state.reason in _NO_SDK:
        yield False, "package", state.message
    elif state.package:
        yield True, "package", f"{state.package} {state.version}"
    if program := facts.get("program"):
        version = facts.get("program_version") or "version unknown"
        yield True, "program", f"{program} ({version})"
    if state.reason is AvailabilityReason.MISSING_CREDENTIALS:
        yield False, "login", state.message
    elif facts.get("auth_source"):
        yield True, "login", str(facts["auth_source"])
    if facts.get("sandbox") or facts.get("sandbox_error"):
        yield bool(facts["sandbox"]), "sandbox", str(facts["sandbox"] or facts["sandbox_error"])
    for shortcoming in facts.get("sandbox_shortcomings", ()):
        yield False, "sandbox", shortcoming
    if facts.get("model"):
        yield True, "model", str(facts["model"])
    elif state.available and facts.get("needs_model"):
        yield True, "model", f"No default. Name one, as in {wording.short_name(state.kind)}:MODEL."
    if not state.available and state.reason not in _BEFORE_START:
        yield False, "start", state.message.removesuffix(" Run `agent-runtime doctor`.")

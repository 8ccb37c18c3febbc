"""Finds a runtime by its kind: the built-ins, entry points, and what a program registers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar, cast

from ._core.protocol import AgentRuntime
from ._core.runtime import AdapterRuntime
from ._values.availability import AgentCapabilities, AvailabilityReason, RuntimeAvailability
from ._values.errors import AgentRuntimeUnavailableError, RuntimeNotRegisteredError
from ._values.kinds import AgentRuntimeKind, runtime_kind_value

ENTRY_POINT_GROUP = "agent_runtime_kit.runtimes"

RuntimeT = TypeVar("RuntimeT", bound=AgentRuntime)
RuntimeFactory = Callable[..., AgentRuntime]

_overrides: dict[str, AgentRuntime] = {}


class RuntimeRegistry:
    """Maps names to factories of runtimes. `create_default_registry` gives one with the built-ins.

    A new one is empty. With `entry_points=True` it also finds those of installed packages. An
    unknown name raises `RuntimeNotRegisteredError`.
    """

    def __init__(self, *, entry_points: bool = False) -> None:
        self._factories: dict[str, RuntimeFactory] = {}
        self._unscanned = entry_points

    def register(self, kind: str, factory: RuntimeFactory, *, replace: bool = False) -> None:
        """Add a factory that takes keyword options. A name that is taken needs `replace=True`."""
        name = runtime_kind_value(kind)
        if name in self._factories and not replace:
            raise ValueError(f"{name!r} is already registered. Pass replace=True to replace it.")
        self._factories[name] = factory

    def unregister(self, kind: str) -> None:
        """Remove a name from this registry. Runtimes that were made from it keep working."""
        self._factory(kind)
        self._scan()
        del self._factories[runtime_kind_value(kind)]

    def kinds(self) -> tuple[AgentRuntimeKind | str, ...]:
        """Return the full name of each registered runtime, whether or not it is available."""
        self._scan()
        return tuple(map(AgentRuntimeKind.coerce, self._factories))

    def resolve(self, kind: str, **options: Any) -> AgentRuntime:
        """Return a new runtime of this kind, made with these keyword options."""
        return self._factory(kind)(**options)

    def capabilities_for(self, kind: str) -> AgentCapabilities:
        """Return what a runtime of this kind supports. It needs neither the SDK nor a login."""
        return self.resolve(kind).capabilities

    def availability_for(self, kind: str) -> RuntimeAvailability:
        """Tell whether this kind can run with its default options.

        A factory that fails is reported as `setup-failed`, and does not raise.
        """
        factory = self._factory(kind)
        try:
            return factory().availability()
        except AgentRuntimeUnavailableError as error:
            reason, message = error.reason, error.message
        except Exception as error:
            reason = AvailabilityReason.SETUP_FAILED
            message = f"Its factory failed ({error!r}). Repair or remove the package that adds it."
        return RuntimeAvailability(runtime_kind_value(kind), False, reason, message)

    def _factory(self, kind: str) -> RuntimeFactory:
        name = runtime_kind_value(kind) if kind.strip() else kind
        if name not in self._factories:
            self._scan()
        if name not in self._factories:
            known = [k.short_name if isinstance(k, AgentRuntimeKind) else k for k in self.kinds()]
            raise RuntimeNotRegisteredError(name, known)
        return self._factories[name]

    def _scan(self) -> None:
        if self._unscanned:
            from importlib.metadata import entry_points

            for entry in entry_points(group=ENTRY_POINT_GROUP):
                name = runtime_kind_value(entry.name)
                self._factories.setdefault(name, partial(_from_entry_point, entry))
            self._unscanned = False


def _from_entry_point(entry: Any, /, **options: Any) -> AgentRuntime:
    try:
        factory: RuntimeFactory = entry.load()
    except Exception as error:
        raise AgentRuntimeUnavailableError(
            entry.name,
            f"its entry point {entry.value} did not load ({error!r}). Repair its package.",
        ) from error
    return factory(**options)


def _built_in(kind: AgentRuntimeKind, /, **options: Any) -> AgentRuntime:
    name = kind.adapter_name
    module = import_module(f"{__package__}.adapters.{name}")
    factory: RuntimeFactory = getattr(module, f"{name.capitalize()}AgentRuntime")
    return factory(preset=kind.value, **options) if name == "acp" else factory(**options)


def create_default_registry() -> RuntimeRegistry:
    """Return a new registry with the built-ins and the entry points.

    What you register in it has no effect on `get_runtime`.
    """
    registry = RuntimeRegistry(entry_points=True)
    for kind in AgentRuntimeKind:
        registry.register(kind, partial(_built_in, kind))
    return registry


_default_registry = cache(create_default_registry)


def get_runtime(kind: str, **options: Any) -> AdapterRuntime:
    """Return a new runtime: a built-in, such as `claude` or `gemini-cli`, or an entry point's.

    `options` are the `RuntimeOptions` and the runtime's own, such as `api_key`, `data_dir` and
    `env`. Nothing starts yet. An unknown name raises `RuntimeNotRegisteredError`.
    """
    override = _overrides.get(runtime_kind_value(kind)) if kind.strip() else None
    return cast(AdapterRuntime, override or _default_registry().resolve(kind, **options))


@contextmanager
def override_runtime(kind: str, runtime: RuntimeT) -> Iterator[RuntimeT]:
    """Make `get_runtime(kind)` return this runtime, on every thread, inside the block."""
    name = runtime_kind_value(kind)
    outer = _overrides.get(name)
    _overrides[name] = runtime
    try:
        yield runtime
    finally:
        if outer is None:
            del _overrides[name]
        else:
            _overrides[name] = outer

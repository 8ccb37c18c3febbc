"""Hold the options that an adapter passes against the SDK that is installed."""

import inspect
from collections.abc import Callable, Iterable, Mapping

from .._values.errors import UnsupportedTaskInputError


def vet_options(
    kind: str,
    target: Callable[..., object],
    *,
    needed: Mapping[str, str],
    harmless: Iterable[str] = (),
) -> tuple[str, ...]:
    """Refuse if `target` lacks a needed option, and return the harmless ones that it lacks.

    `needed` maps each option to the task field that it carries. Only a named parameter counts:
    `**kwargs` would accept an option and ignore it.
    """
    parameters = inspect.signature(target).parameters.values()
    real = {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    for option, field in needed.items():
        if option not in real:
            raise UnsupportedTaskInputError(
                kind,
                field,
                f"the installed SDK's {target.__name__} has no option {option!r}. "
                "Install a supported version of the SDK.",
            )
    return tuple(option for option in harmless if option not in real)

"""The names under which a model sees MCP tools and their parameters. Every vendor takes these."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial

# Vendors allow 64 characters, and put up to 12 in front. One of them turns "-" into "_".
_MAX_TOOL = 52
_MAX_PARAMETER = 64
_PARAMETER = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def tool_names(tools: Iterable[str], taken: Collection[str]) -> dict[str, str]:
    """Return the wire name of each `server/tool`."""
    return _distinct(tools, taken, _plain_tool, _MAX_TOOL)


def parameter_names(names: Collection[str]) -> dict[str, str]:
    """Return a wire name for each parameter that cannot keep its own."""
    odd = [name for name in names if not _PARAMETER.fullmatch(name)]
    return _distinct(odd, names, _plain_parameter, _MAX_PARAMETER)


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return a name for one of the kit's own functions, which gives way to the caller's."""
    while name in taken:
        name += "_"
    return name


def find_tool(tool: str, offered: Iterable[str]) -> str:
    """Return the wire name of `server/tool`, given the tools of a model's request."""
    plain = _plain_tool(tool)
    marked = _marked(tool, plain, _MAX_TOOL)
    is_marked = len(plain) > _MAX_TOOL or any(name.endswith(marked) for name in offered)
    return marked if is_marked else plain


def _distinct(
    names: Iterable[str], taken: Collection[str], simplify: Callable[[str], str], limit: int
) -> dict[str, str]:
    """All names of a clash are marked, so that none depends on the order of the list."""
    plain = {name: simplify(name) for name in names}
    uses = Counter([*plain.values(), *taken])
    mark = partial(_marked, limit=limit)
    return {
        name: wire if uses[wire] == 1 and 0 < len(wire) <= limit else mark(name, wire)
        for name, wire in plain.items()
    }


def _plain_tool(tool: str) -> str:
    plain = re.sub(r"\W", "_", tool.replace("/", "__", 1), flags=re.ASCII)
    return plain if plain[0].isalpha() else f"mcp_{plain}"


def _plain_parameter(name: str) -> str:
    return "_".join(re.findall(r"\w+", name, flags=re.ASCII))


def _marked(name: str, plain: str, limit: int) -> str:
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{plain[: limit - 9]}_{digest[:8]}"

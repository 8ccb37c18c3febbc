"""Credentials that a program of the user's prints. It runs on the host, outside any sandbox."""

import json
import os
import signal
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import ClassVar

from ..._gateway.endpoint import Endpoint, HttpRequest
from ..._values.result import ErrorKind
from ..._values.updates import VendorError
from ._cache import cache_of

Command = str | tuple[str, ...]
"""A line for the shell, or a program and its arguments."""

_SECONDS_FOR_A_COMMAND = 180  # It may wait for its user to log in.


@dataclass(frozen=True)
class _Key:
    text: str = field(repr=False)
    expires: datetime


@dataclass(frozen=True, kw_only=True)
class CommandEndpoint(Endpoint):
    """An endpoint that puts the key which a command prints in place of `DUMMY`, in each header."""

    DUMMY: ClassVar = "key-that-the-gateway-replaces"
    """The placeholder to give to the vendor's binary as its key."""

    name: str
    """What errors call the command."""
    command: Command = field(repr=False)
    """A shell line, or a program and its arguments. It runs on the host, outside the sandbox."""
    variables: Mapping[str, str] = field(repr=False, hash=False)
    """The whole environment of the command."""
    json_field: str | None = None
    """Where the key is, if the command prints a JSON object."""
    lifetime: float = 300.0
    """The seconds for which a key is used at most."""

    async def prepare(self, request: HttpRequest) -> HttpRequest:
        """Put the real key into the headers. Raises `VendorError` if the command gives none."""
        if not any(self.DUMMY in value for value in request.headers.values()):
            return request
        key = await cache_of(self).get(self._find_key)
        headers = {name: v.replace(self.DUMMY, key.text) for name, v in request.headers.items()}
        return replace(request, headers=headers)

    def rejected(self) -> None:
        """Forget the cached key, so that the next call runs the command again."""
        cache_of(self).reject()

    def _find_key(self) -> _Key:
        printed = run_command(self.name, self.command, self.variables, _no_key)
        with suppress(ValueError, LookupError, TypeError):
            text = str(
                json.loads(printed)[self.json_field] if self.json_field else printed.decode()
            )
            if (key := text.strip()) and key.isascii() and key.isprintable():
                return _Key(key, datetime.now(UTC) + timedelta(seconds=self.lifetime))
        raise _no_key(f"{self.name} printed something else")


def run_command(
    what: str,
    command: Command,
    variables: Mapping[str, str],
    failure: Callable[[str], VendorError],
    output: int = subprocess.PIPE,
) -> bytes:
    """Return a command's output. No error quotes that, since it may hold a key."""
    try:
        process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError as error:
        raise failure(f"{what} could not start ({error})") from None
    with process:
        try:
            printed, _ = process.communicate(timeout=_SECONDS_FOR_A_COMMAND)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            raise failure(f"{what} did not end within {_SECONDS_FOR_A_COMMAND} s") from None
    if process.returncode:
        raise failure(f"{what} exited with {process.returncode}")
    return printed


def run_refresh(
    command: Command, variables: Mapping[str, str], failure: Callable[[str], VendorError]
) -> None:
    # Without a pipe, which a browser that the command opens would keep open.
    run_command("the refresh command", command, variables, failure, subprocess.DEVNULL)


def _no_key(problem: str) -> VendorError:
    return VendorError(
        ErrorKind.AUTHENTICATION, f"There is no key: {problem}. Run it yourself to see why."
    )

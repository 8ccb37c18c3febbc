"""Whether a runtime can run, as far as that shows without a process or an SDK import."""

import os
from functools import cache

from ..._interface.machine import Machine
from ..._interface.profile import AdapterProfile, Login
from ..._sandbox.proof import NoSandboxError
from ..._values.availability import AvailabilityReason, RuntimeAvailability
from ..._values.errors import AgentRuntimeUnavailableError
from ..._values.kinds import AgentRuntimeKind
from ..processes.sessions import lock_folder
from ..shortages import require_room


def installed_version(package: str | None) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package) if package else None
    except metadata.PackageNotFoundError:
        return None


def diagnose(
    profile: AdapterProfile, version: str | None, login: Login, machine: Machine
) -> RuntimeAvailability:
    reason, message = _obstacle(profile, version, login, machine) or (
        AvailabilityReason.AVAILABLE,
        "Ready.",
    )
    return RuntimeAvailability(
        kind=profile.kind,
        available=reason is AvailabilityReason.AVAILABLE,
        reason=reason,
        message=message,
        package=profile.package,
        version=version,
        metadata={"auth_source": login.source},
    )


def make_data_dir(kind: str, login: Login) -> None:
    if login.data_dir is None:
        return
    try:
        login.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock_folder(login.data_dir).mkdir(mode=0o700, exist_ok=True)
        if not os.access(login.data_dir, os.W_OK):
            raise PermissionError("it is read-only")
        require_room(lock_folder(login.data_dir))
    except OSError as error:
        raise AgentRuntimeUnavailableError(
            kind,
            f"sessions cannot be stored in {str(login.data_dir)!r} ({error}). "
            "Make it writable, make room on its disk, or pass another data_dir.",
        ) from error


def explain(error: Exception, profile: AdapterProfile) -> str:
    """Return an error's message. A missing sandbox has one more way out on some agents."""
    if isinstance(error, NoSandboxError) and not profile.runs_in_sandbox:
        return (
            f"{error} Or deny the shell with disallowed_tools=['shell'], and set no verify_command."
        )
    return str(error)


def _obstacle(
    profile: AdapterProfile, version: str | None, login: Login, machine: Machine
) -> tuple[AvailabilityReason, str] | None:
    install = f"pip install '{profile.package}{profile.versions}'"
    if profile.package and version is None:
        kind = AgentRuntimeKind.coerce(profile.kind)
        extra = (
            f"this package's [{kind.adapter_name}] extra"
            if isinstance(kind, AgentRuntimeKind)
            else ""
        )
        fix = f"Install {extra}, or run: {install}" if extra else f"Run: {install}"
        return AvailabilityReason.MISSING_PACKAGE, f"{profile.package} is not installed. {fix}"
    if version and not _within(version, profile.versions):
        found = f"{profile.package} {version} is outside the tested range."
        return AvailabilityReason.UNSUPPORTED_VERSION, f"{found} Run: {install}"
    if obstacle := machine.obstacle():
        return AvailabilityReason.SETUP_FAILED, obstacle
    if login.obstacle:
        return login.obstacle
    if login.source is None:
        return AvailabilityReason.MISSING_CREDENTIALS, f"No login was found. {login.fix}"
    return None


@cache
def _within(version: str, versions: str) -> bool:
    from packaging.specifiers import SpecifierSet

    return SpecifierSet(versions).contains(version, prereleases=True)

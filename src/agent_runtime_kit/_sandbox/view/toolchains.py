"""The user's compilers, interpreters and tools, which a task may run but not change."""

import os
import re
import stat
from collections.abc import Iterable
from os.path import basename, dirname

from .survey import Survey

# The variable that moves each toolchain, if it has one, and its usual places.
_TOOLCHAINS: tuple[tuple[str, ...], ...] = (
    ("PYENV_ROOT", "~/.pyenv"),
    ("UV_PYTHON_INSTALL_DIR", "$XDG_DATA_HOME/uv/python"),
    ("UV_TOOL_DIR", "$XDG_DATA_HOME/uv/tools"),
    ("PIPX_HOME", "$XDG_DATA_HOME/pipx", "~/.local/pipx"),
    ("POETRY_HOME", "$XDG_DATA_HOME/pypoetry"),
    ("POETRY_VIRTUALENVS_PATH", "$XDG_CACHE_HOME/pypoetry/virtualenvs"),
    ("", "~/Library/Caches/pypoetry/virtualenvs", "~/Library/Python", "~/.local/lib"),
    ("WORKON_HOME", "~/.virtualenvs", "$XDG_DATA_HOME/virtualenvs"),
    ("", "$XDG_DATA_HOME/hatch/env", "$XDG_DATA_HOME/pdm/venvs", "$XDG_DATA_HOME/pdm/python"),
    ("", "~/miniconda3", "~/anaconda3", "~/miniforge3", "~/mambaforge", "/opt/conda"),
    ("MAMBA_ROOT_PREFIX", "~/micromamba", "$XDG_DATA_HOME/mamba"),
    ("CONDA_ENVS_PATH", "~/.conda/envs"),
    ("CONDA_PREFIX",),
    ("", "~/.pixi/envs"),
    ("NVM_DIR", "~/.nvm", "$XDG_CONFIG_HOME/nvm"),
    ("VOLTA_HOME", "~/.volta"),
    ("FNM_DIR", "$XDG_DATA_HOME/fnm", "~/.fnm"),
    ("NODENV_ROOT", "~/.nodenv"),
    ("PNPM_HOME", "$XDG_DATA_HOME/pnpm", "~/Library/pnpm"),
    ("GOROOT",),
    ("GOENV_ROOT", "~/.goenv"),
    ("JAVA_HOME",),
    ("MAVEN_HOME",),
    ("GRADLE_HOME",),
    ("ANDROID_HOME",),
    ("SDKMAN_DIR", "~/.sdkman"),
    ("", "~/.jdks", "~/.jenv"),
    ("RBENV_ROOT", "~/.rbenv"),
    ("GEM_HOME", "~/.rvm", "~/.gem/ruby", "$XDG_DATA_HOME/gem/ruby"),
    ("DOTNET_ROOT",),
    ("", "~/.ghcup", "~/.opam", "~/.elan"),
    ("ASDF_DIR",),
    ("ASDF_DATA_DIR", "~/.asdf"),
    ("MISE_DATA_DIR", "$XDG_DATA_HOME/mise"),
    ("", "~/.tool-versions", "~/.python-version", "~/.nvmrc"),
    ("HOMEBREW_PREFIX", "/opt/homebrew", "/home/linuxbrew/.linuxbrew", "~/.linuxbrew"),
    ("", "~/.nix-profile", "/run/current-system/sw", "/opt/local", "/opt/rh"),
    ("PLAYWRIGHT_BROWSERS_PATH", "$XDG_CACHE_HOME/ms-playwright"),
)
# A version in one of these folders may be a link to an installation elsewhere.
_LINKED_VERSIONS = (
    ("RUSTUP_HOME", "~/.rustup", "toolchains"),
    ("PYENV_ROOT", "~/.pyenv", "versions"),
)
# These choose among the installed versions.
_VERSIONS = ("PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "CONDA_DEFAULT_ENV")
VARIABLES = (*(variable for variable, *_ in _TOOLCHAINS if variable), *_VERSIONS)

_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin", ".bin")
# A folder with one of these is an installation and nothing else, unless it is also a project.
_SIGNS_OF_AN_INSTALLATION = (
    *("pyvenv.cfg", "conda-meta", "lib/node_modules", "lib/rustlib", "lib/jvm.cfg"),
    *("pkg/tool", "bin/m2.conf"),
)
_SIGNS_OF_A_PROJECT = (".git", ".env", "pyproject.toml", "setup.py", "requirements.txt")
_PARTS = ("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_MAX_SINGLE_PROGRAMS = 32


def add_toolchains(survey: Survey, path: Iterable[str], interpreters: Iterable[str]) -> None:
    for variable, *places in _TOOLCHAINS:
        if (named := survey.named(variable)) and survey.show(named):
            survey.variables[variable] = named
        for place in places:
            survey.show(place)
    survey.variables |= {v: survey.environment[v] for v in _VERSIONS if v in survey.environment}
    for variable, usual, versions in _LINKED_VERSIONS:
        _add_linked_versions(survey, f"{survey.named(variable) or usual}/{versions}")
    for python in interpreters:
        _add_program(survey, python)
        _add_programs(survey, dirname(python))
    for folder in path:
        _add_programs(survey, folder)


def add_environment(survey: Survey, venv: str) -> None:
    """Add what a project's virtual environment leads to.

    An agent may have written it, so only a real environment and a real Python count.
    """
    disk = survey.disk
    folder = disk.follow(venv)
    if not disk.exists(f"{folder}/pyvenv.cfg"):
        return
    if folder != venv and not _is_project(survey, folder):
        survey.show(disk.follow(venv, survey.links))
    python = disk.follow(f"{venv}/bin/python")
    settings = os.fsdecode(disk.read(f"{folder}/pyvenv.cfg") or b"")
    homes = re.findall(r"(?m)^home *= *(/.*?)\s*$", settings)
    for programs in (dirname(python), *homes):
        prefix = dirname(disk.follow(programs))
        if basename(programs) == "bin" and _is_python(survey, prefix):
            disk.follow(f"{venv}/bin/python", survey.links)
            survey.show(programs)
            _add_installation(survey, prefix)


def _add_linked_versions(survey: Survey, place: str) -> None:
    folder = survey.find(place)
    for version in survey.disk.entries(folder) if folder else ():
        if version.is_symlink():
            _add_programs(survey, f"{version.path}/bin")


def _add_programs(survey: Survey, given: str) -> None:
    folder = survey.find(given)
    if folder is None or folder in survey.too_wide:
        return
    entries = survey.disk.entries(folder)
    if basename(folder) in _PROGRAM_FOLDERS:
        _add_program_folder(survey, folder)
    elif not survey.shows(folder):  # It may be a data folder, so only its programs are taken.
        programs = [e for e in entries if not e.is_symlink() and _is_program(e.path)]
        for program in programs[:_MAX_SINGLE_PROGRAMS]:
            survey.show(program.path)
        if programs:
            _add_installation(survey, folder)
    for entry in entries:
        if (
            entry.is_symlink()
            and not _stays_in_view(survey, entry.path)
            and _is_program(entry.path)
        ):
            _add_program(survey, entry.path)


def _add_program(survey: Survey, given: str) -> None:
    if program := survey.find(given):
        if survey.shows(program):
            return
        if basename(dirname(program)) in _PROGRAM_FOLDERS or "/node_modules/" in program:
            _add_program_folder(survey, dirname(program))
        elif package := re.match("/opt/[^/]+(?=/)", program):
            _add_installation(survey, package[0])
        survey.show(program)


def _add_program_folder(survey: Survey, folder: str) -> None:
    add_environment(survey, dirname(folder))
    if survey.shows(folder):
        return
    if modules := re.match(".*?/node_modules(?=/|$)", folder):
        survey.show(modules[0])
        return
    _add_installation(survey, dirname(folder))
    survey.show(folder)


def _add_installation(survey: Survey, prefix: str) -> None:
    """Add the files that belong to the programs in a prefix, and no one's data beside them."""
    if prefix in survey.too_wide or survey.shows(prefix):
        return
    is_installation = (
        dirname(prefix) == "/opt"
        or _is_python(survey, prefix)
        or any(survey.disk.exists(f"{prefix}/{sign}") for sign in _SIGNS_OF_AN_INSTALLATION)
    )
    if is_installation and not _is_project(survey, prefix):
        survey.show(prefix)
    else:
        for part in _PARTS:
            if survey.disk.exists(f"{prefix}/{part}"):
                survey.show(f"{prefix}/{part}")


def _stays_in_view(survey: Survey, link: str) -> bool:
    """Follow a link without taking notes, since the system has hundreds."""
    try:
        for _ in range(8):
            target = os.path.join(dirname(link), os.readlink(link))
            link = f"{survey.disk.follow(dirname(target))}/{basename(target)}"
            if not survey.shows(link):
                break
    except OSError:
        return True
    return False


def _is_program(path: str) -> bool:
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return stat.S_ISREG(mode) and bool(mode & 0o111)


def _is_project(survey: Survey, folder: str) -> bool:
    return any(survey.disk.mode(f"{folder}/{sign}") for sign in _SIGNS_OF_A_PROJECT)


def _is_python(survey: Survey, prefix: str) -> bool:
    return any(
        entry.name.startswith(("python", "pypy")) and survey.disk.mode(f"{entry.path}/os.py")
        for entry in survey.disk.entries(f"{prefix}/lib")
    )

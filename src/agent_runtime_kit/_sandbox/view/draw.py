"""Turns a profile into a boundary: what the task names, then what the computer offers around it."""

import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from ..._values.base import FrozenDict
from ..._values.permissions import FilesystemAccess, PermissionProfile
from ..boundary import Access, Boundary, Repository, lookup
from ..git import GitLayout, find_git_layout
from ..ignore import exclusions
from ..paths import nearest, upwards, within
from . import java, refusals, repository, secrets, settings, stores, system, toolchains
from .clones import Clones, find_clones
from .disk import Disk, remembered
from .patterns import HiddenPaths
from .survey import BASES, Shown, Survey

_VARIABLES = frozenset(
    name
    for part in (system, toolchains, stores, settings, secrets)
    for name in (*part.VARIABLES, *BASES)
)
# Programs make their own folders in these, so they stay writable with a workspace below them.
_SHARED_FOLDERS = (".cache", ".config", ".local", "share", "state", "go")
_SHARED_PREFIX = "pytest-of-"
_path = lru_cache(maxsize=4096)(Path)


def draw_boundary(
    profile: PermissionProfile, workspace: Path, private_paths: tuple[Path, ...] = ()
) -> Boundary:
    """`workspace` is absolute, as the caller spelled it. `private_paths` are hidden by default."""
    view = _View(profile, workspace)
    if profile.effective_filesystem is FilesystemAccess.FULL_ACCESS:
        view.show_everything()
    else:
        view.show_the_work(private_paths)
    return view.boundary()


class _View:
    def __init__(self, profile: PermissionProfile, workspace: Path) -> None:
        self._profile = profile
        self._disk = Disk()
        self._links: dict[str, str] = {}
        self._workspace = self._disk.follow(str(workspace), self._links)
        self._hidden = HiddenPaths(profile.hidden_paths, self._workspace)
        self._writable = self._named("writable_paths", profile.writable_paths)
        self._readable = self._named("readable_paths", profile.readable_paths)
        self._writes = profile.effective_filesystem is not FilesystemAccess.READ_ONLY
        if self._writable and not self._writes:
            problem = "the task is read-only. Remove it, or use workspace-write"
            raise refusals.path_refusal("writable_paths", profile.writable_paths[0], problem)
        self._survey = self._survey_for([str(workspace), self._workspace, *self._writable])
        self._rules = {"/": Access.NONE}
        self._work: dict[str, Access] = {}
        """What the task names, itself or by its workspace. It outranks a hidden folder above."""
        self._private: set[str] = set()
        self._overlaid: dict[str, Shown] = {}
        self._rewritten: dict[str, bytes] = {}
        self._variables = dict(self._survey.variables)
        self._repositories: list[Repository] = []
        self._reserved: dict[str, bool] = {}
        self._pinned_links: dict[str, str] = {}

    def show_everything(self) -> None:
        self._work = dict.fromkeys(("/", self._workspace, *self._writable), Access.WRITE)
        self._rules |= self._work
        self._variables.pop("HOME")
        self._hide_as_asked()

    def show_the_work(self, private_paths: tuple[Path, ...]) -> None:
        survey, workspace = self._survey, self._workspace
        refusals.check_workspace(workspace, survey.home)
        around = find_git_layout(_path(workspace))
        git = around if around and repository.counts(around, workspace, survey) else None
        top = str(git.top) if git else workspace
        self._add_work(git)
        self._add_offers(survey)
        for venv in dict.fromkeys((f"{workspace}/.venv", f"{workspace}/venv", f"{top}/.venv")):
            if self._disk.mode(venv):
                self._add_offers(_survey_environment(venv, survey))

        self._rewritten = {
            file: content
            for file, content in survey.copies.items()
            if file not in self._work
            if file in survey.secrets or lookup(self._rules, file) is Access.NONE
        }
        env_files = repository.env_files(self._disk, workspace, git)
        by_default = {*survey.secrets, *env_files, *secrets.own_stores(private_paths)}
        self._hide(by_default.difference(self._work) | secrets.scratch_roots())
        clones = self._find_clones(git)
        self._take_tokens_out_of_git(around, clones)
        self._hide_as_asked()

        self._guard(clones)
        self._let_lfs_write(git)
        self._keep_masks_out_of_git(top, git)
        for path in (top, *self._work):
            self._fence(path)
        self._trust_other_owners(top)
        self._variables["UV_LINK_MODE"] = "copy"  # It would warn that it cannot link across mounts.

    def boundary(self) -> Boundary:
        def overlaid(how: Shown) -> tuple[Path, ...]:
            return _paths(path for path, shown in self._overlaid.items() if shown is how)

        rules = self._rules
        links = {at: to for at, to in self._links.items() if lookup(rules, at) is Access.NONE}
        return Boundary(
            workspace=_path(self._workspace),
            filesystem=self._profile.effective_filesystem,
            network=self._profile.network,
            rules=(),
            repositories=tuple(self._repositories),
            reserved=FrozenDict({_path(path): kind for path, kind in self._reserved.items()}),
            pinned_links=FrozenDict({_path(link): to for link, to in self._pinned_links.items()}),
            hidden_patterns=tuple(self._hidden.patterns),
            private=_paths(self._private),
            stores=overlaid(Shown.STORE),
            caches=overlaid(Shown.CACHE),
            rewritten=FrozenDict({_path(p): self._rewritten[p] for p in sorted(self._rewritten)}),
            links=FrozenDict({_path(link): links[link] for link in sorted(links)}),
            variables=FrozenDict(self._variables),
        ).with_rules({_path(path): access for path, access in rules.items()})

    def _named(self, field: str, paths: Iterable[Path]) -> list[str]:
        return [
            refusals.named_path(self._disk, field, path, self._workspace, self._links)
            for path in paths
        ]

    def _survey_for(self, writable: list[str]) -> Survey:
        named = sorted((name, os.environ[name]) for name in _VARIABLES.intersection(os.environ))
        path = tuple(folder for folder in os.get_exec_path() if folder.startswith("/"))
        interpreters = (sys.executable, getattr(sys, "_base_executable", sys.executable))
        # Tasks share one survey, unless it leads into what they can write.
        leads = "\0".join((*path, *interpreters, *(value for _, value in named)))
        return _survey_computer(
            (("HOME", os.path.abspath(os.path.expanduser("~"))), *named),
            path,
            interpreters,
            tuple(writable) if any(folder in leads for folder in writable) else (),
            network=self._profile.network,
            online=self._profile.network or bool(self._profile.allowed_hosts),
        )

    def _add_work(self, git: GitLayout | None) -> None:
        own = [self._workspace, *map(str, git.folders[:1] if git else ())]
        refusals.check_owners([*own, *self._writable], writes=self._writes)
        self._work = dict.fromkeys(own, Access.WRITE if self._writes else Access.READ)
        self._work |= dict.fromkeys(self._writable, Access.WRITE)
        # To name a path as readable takes nothing away.
        self._work |= {
            path: Access.WRITE if lookup(self._work, path) is Access.WRITE else Access.READ
            for path in self._readable
        }
        if git and not nearest(self._work, str(git.top)):
            self._rules[str(git.top)] = Access.READ
        self._rules |= self._work

    def _add_offers(self, survey: Survey) -> None:
        def is_work(path: str) -> bool:
            return lookup(self._work, path) is Access.WRITE or within(path, self._workspace)

        self._links |= survey.links
        for folder in survey.private:
            if not nearest(self._work, folder):
                self._private.add(folder)
                self._rules[folder] = Access.NONE
            elif not is_work(folder):
                self._overlaid[folder] = Shown.STORE
                self._rules[folder] = Access.READ
        for path in sorted(survey.shown):
            how = survey.shown[path]
            if how is not Shown.READ_ONLY and not is_work(path):
                self._overlaid[path] = how
                self._rules[path] = Access.READ
            elif lookup(self._rules, path) is Access.NONE and path not in self._private:
                self._rules[path] = Access.READ

    def _find_clones(self, git: GitLayout | None) -> Clones:
        if not self._writes:
            return Clones()
        configs = tuple(text for text in self._survey.copies.values() if b"[core]" in text.lower())
        return find_clones(git, (self._workspace, *self._writable), configs)

    def _guard(self, clones: Clones) -> None:
        """Make the real git folders read-only, and all else that git would run."""

        def is_writable(path: str) -> bool:
            return lookup(self._rules, path) is Access.WRITE

        # A private folder would show what the task hides in the real one.
        hidden = [
            p for p, a in self._rules.items() if a is Access.NONE and p not in self._rewritten
        ]
        for found in clones.repositories:
            common = str(found.common)
            if is_writable(common) and not any(within(path, common) for path in hidden):
                self._repositories.append(found)
        self._rules |= dict.fromkeys(filter(is_writable, map(str, clones.others)), Access.READ)
        for path in sorted(clones.guarded):
            if is_writable(path):
                self._rules[path] = Access.READ
                if path in clones.reserved:
                    self._reserved[path] = clones.reserved[path]
                for named in self._work:
                    if (
                        within(named, path)
                        and not within(self._workspace, path)
                        and is_writable(named)
                    ):
                        self._rules[named] = Access.READ
        self._pinned_links = {at: to for at, to in clones.links.items() if is_writable(at)}

    def _let_lfs_write(self, git: GitLayout | None) -> None:
        """Git LFS makes temporary files even for `git status`."""
        if git and git.folders and not self._writes:
            folder = f"{git.folders[0]}/lfs"
            if self._disk.is_folder(folder) and lookup(self._rules, folder) is Access.READ:
                self._rules[folder] = Access.READ
                self._overlaid[folder] = Shown.CACHE

    def _take_tokens_out_of_git(self, git: GitLayout | None, clones: Clones) -> None:
        others = clones.repositories
        configs = repository.configs_without_tokens(self._disk, self._workspace, git, others)
        for file, content in configs.items():
            # A config may include any file, and one that is hidden must not come back as a copy.
            if lookup(self._rules, file) is not Access.NONE and file not in self._work:
                self._rules[file] = Access.NONE
                self._rewritten[file] = content

    def _hide(self, paths: set[str]) -> None:
        """Hide paths, and all below them that the task did not name."""
        for path, access in list(self._rules.items()):
            if access is not Access.NONE and path not in self._work and self._covers(paths, path):
                del self._rules[path]
                self._overlaid.pop(path, None)
        for path in sorted(paths):
            if path != "/" and lookup(self._rules, path) is not Access.NONE:
                self._rules[path] = Access.NONE
                self._overlaid.pop(path, None)

    def _hide_as_asked(self) -> None:
        hidden = self._hidden.plain
        if not (hidden or self._hidden.patterns):
            return
        self._hide(hidden)
        if self._hidden.patterns:
            copies = dict.fromkeys(self._rewritten, Access.READ)
            hidden = hidden | self._hidden.matches(self._rules | copies)
            self._hide(hidden)
        self._rewritten = {f: c for f, c in self._rewritten.items() if not self._covers(hidden, f)}

    def _covers(self, hidden: set[str], path: str) -> bool:
        above = nearest(hidden, path)
        return above is not None and len(above) >= len(nearest(self._work, path) or "")

    def _keep_masks_out_of_git(self, top: str, git: GitLayout | None) -> None:
        masks = [
            path
            for path, access in self._rules.items()
            if access is Access.NONE and within(path, top) and "/.git/" not in path
            if self._disk.mode(path)
        ]
        if not masks or any(git and r.common in git.folders for r in self._repositories):
            return  # A private git folder has its own rules for them.
        file = f"{git.folders[0]}/info/exclude" if git and git.folders else ""
        can_replace = sys.platform == "linux" and bool(file)
        if can_replace and lookup(self._rules, file) is not Access.NONE and self._disk.exists(file):
            content = self._disk.read(file)
        else:  # The user's own rules also hold in a repository that the agent starts.
            file = self._disk.follow(self._survey.expand(settings.users_ignore_file(self._survey)))
            content = self._survey.copies.get(file)
        self._rewritten[file] = (content or b"") + exclusions(m[len(top) + 1 :] for m in masks)

    def _fence(self, path: str) -> None:
        """Make a write beside the work fail, where it would go to a folder that is thrown away."""
        way = list(upwards(path))[1:]
        above = nearest(self._rules, way[0]) if way else None
        if above and (above in self._private or above in self._overlaid):
            for folder in reversed(way[: way.index(above)]):
                name = os.path.basename(folder)
                if name.startswith(".") and path in self._readable:
                    return  # It is a tool's own folder, such as ~/.cargo around its credentials.
                if name not in _SHARED_FOLDERS and not name.startswith(_SHARED_PREFIX):
                    self._rules[folder] = self._rules[above]
                    return

    def _trust_other_owners(self, top: str) -> None:
        """Git distrusts a repository of another user's, whose config might run programs."""
        if sys.platform == "linux" and os.stat(top).st_uid != os.geteuid():
            file = self._disk.follow(f"{self._survey.home}/.gitconfig")
            if lookup(self._rules, file) is Access.NONE:
                self._rewritten[file] = (
                    self._rewritten.get(file, b"") + b"\n[safe]\ndirectory = *\n"
                )


@remembered
def _survey_computer(
    disk: Disk,
    environment: tuple[tuple[str, str], ...],
    path: tuple[str, ...],
    interpreters: tuple[str, ...],
    writable: tuple[str, ...],
    *,
    network: bool,
    online: bool,
) -> Survey:
    survey = Survey(disk, dict(environment), writable)
    system.add_system(survey, online=online)
    stores.add_stores(survey, online=online)
    toolchains.add_toolchains(survey, path, interpreters)
    settings.add_settings(survey, network=network)
    java.add_java_folders(survey, network=network, online=online)
    survey.secrets |= secrets.credential_stores(disk, dict(environment))
    return survey


@remembered
def _survey_environment(disk: Disk, venv: str, computer: Survey) -> Survey:
    survey = Survey(disk, computer.environment)
    toolchains.add_environment(survey, venv)
    return survey


def _paths(paths: Iterable[str]) -> tuple[Path, ...]:
    return tuple(map(_path, sorted(paths)))

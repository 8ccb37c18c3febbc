"""A folder that a command may change at any moment: no link is followed, and no pipe is read.

`sweep.py` takes this file along when it runs as a script, so it imports nothing of ours.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader, BufferedWriter

_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.ENAMETOOLONG)
_MAX_BYTES = 2**24
_MAX_DEPTH = 40


class Folder:
    def __init__(self, root: str | os.PathLike[str], below: str = "") -> None:
        """Only `root` is trusted. Names are relative paths with no `..` in them."""
        self._root, self._below = os.fspath(root), below
        self.path = os.path.normpath(os.path.join(self._root, below))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self._root, f"{self._below}/{name}".strip("/"))

    def status(self, name: str) -> os.stat_result | None:
        with _if_present(), self._parent(name) as (parent, last):
            return os.stat(last, dir_fd=parent, follow_symlinks=False)
        return None

    def entries(self) -> dict[str, int]:
        """Return the names in it, each with its type as in `stat.S_IFMT`, or 0 for an odd one."""
        with _if_present(), self.descriptor() as folder, os.scandir(folder) as found:
            return {entry.name: _kind(entry) for entry in found}
        return {}

    def walk(self, name: str, kind: int = stat.S_IFREG) -> Iterator[str]:
        """Yield the name of each entry of this type below a folder."""
        for last, found in (self / name).entries().items():
            below = f"{name}/{last}".lstrip("/")
            if found == kind:
                yield below
            if found == stat.S_IFDIR and below.count("/") < _MAX_DEPTH:
                yield from self.walk(below, kind)

    def is_hollow(self) -> bool:
        """Tell whether it is a folder with no file below it."""
        with _if_present(), self.descriptor():
            return not any(self.walk(""))
        return False

    def open(self, name: str) -> BufferedReader | None:
        with _if_present(), self._parent(name) as (parent, last):
            file = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            if stat.S_ISREG(os.fstat(file).st_mode):
                return open(file, "rb")
            os.close(file)
        return None

    def read(self, name: str, limit: int = _MAX_BYTES) -> bytes | None:
        """Return a regular file's content, unless it is longer than `limit`."""
        if (file := self.open(name)) is None:
            return None
        with file:
            size = os.fstat(file.fileno()).st_size
            return file.read(size) if size <= limit else None

    def text(self, name: str) -> str:
        return os.fsdecode(self.read(name) or b"").strip()

    def write(self, name: str, content: bytes, mode: int = 0o666) -> None:
        with self.replacing(name, mode) as file:
            file.write(content)

    @contextmanager
    def replacing(
        self, name: str, mode: int = 0o666, unless: Callable[[], bool] | None = None
    ) -> Iterator[BufferedWriter]:
        """Replace a file under git's own lock. Raise `FileExistsError` if another holds that.

        `unless` is asked under the lock, and has the same effect.
        """
        with self._parent(name, create=True) as (parent, last):
            lock = f"{last}.lock"
            made = os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)
            try:
                with open(made, "wb") as file:
                    if unless and unless():
                        raise FileExistsError(f"{self.path}/{name} keeps changing")
                    yield file
                os.rename(lock, last, src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException:
                with suppress(OSError):
                    os.unlink(lock, dir_fd=parent)
                raise

    def make(self, name: str = "") -> None:
        with (self / name).descriptor(create=True):
            pass

    def remove(self, name: str) -> None:
        with _if_present(), self._parent(name) as (parent, last):
            if stat.S_ISDIR(os.stat(last, dir_fd=parent, follow_symlinks=False).st_mode):
                shutil.rmtree(last, dir_fd=parent)
            else:
                os.unlink(last, dir_fd=parent)

    def rename(self, name: str, new_last: str) -> None:
        with self._parent(name) as (parent, last):
            os.rename(last, new_last, src_dir_fd=parent, dst_dir_fd=parent)

    def target(self, name: str) -> str:
        with self._parent(name) as (parent, last):
            return os.readlink(last, dir_fd=parent)

    def symlink(self, name: str, target: str) -> None:
        with self._parent(name, create=True) as (parent, last):
            os.symlink(target, last, dir_fd=parent)

    def hardlink(self, name: str, place: str) -> None:
        """Give a regular file a second name, at a place that no command can reach."""
        with _if_present(), self._parent(name) as (parent, last):
            os.link(last, f"{place}.new", src_dir_fd=parent, follow_symlinks=False)
            if stat.S_ISREG(os.lstat(f"{place}.new").st_mode):
                os.rename(f"{place}.new", place)
            else:
                os.unlink(f"{place}.new")

    @contextmanager
    def descriptor(self, *, create: bool = False) -> Iterator[int]:
        folder = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for step in filter(None, self._below.split("/")):
                if step == "..":
                    raise FileNotFoundError(errno.ENOENT, "The name leaves its folder", self.path)
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(step, dir_fd=folder)
                above = folder
                folder = os.open(step, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
                os.close(above)
            yield folder
        finally:
            os.close(folder)

    @contextmanager
    def _parent(self, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        way, _, last = name.rpartition("/")
        with (self / way).descriptor(create=create) as parent:
            yield parent, last


@contextmanager
def _if_present() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _ABSENT:
            raise


def _kind(entry: os.DirEntry[str]) -> int:
    if entry.is_symlink():
        return stat.S_IFLNK
    return stat.S_IFDIR if entry.is_dir() else stat.S_IFREG if entry.is_file() else 0

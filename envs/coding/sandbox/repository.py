"""A task's starting files.

They are checked out once, as a git repository with one commit and no later history.
"""

import hashlib
import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from agentgym_eval import InputError
from agentgym_eval.sandbox import Folder, holds_credentials

from .._guest.confine import NOBODY
from .._guest.files import LEFTOVERS, record_of
from .shelf import Shelf

Record = dict[str, Any]
Files = dict[str, Record | None]
"""Changes by path: `text` or `base64`, perhaps `executable`, or None for a deleted file."""

MAX_FILES = 500_000
KEPT_CHECKOUTS = 64
WORKSPACE = "/testbed"

# No setting of the user's applies, and the one commit always gets the same id.
_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"} | {
    f"GIT_{who}_{field}": value
    for who in ["AUTHOR", "COMMITTER"]
    for field, value in {
        "NAME": "dev",
        "EMAIL": "dev@localhost",
        "DATE": "2026-01-01T00:00:00Z",
    }.items()
}


@dataclass(frozen=True)
class Repository:
    """A folder, a git commit or an image's `/testbed`, with `files` laid over it."""

    path: Path | None
    version: str
    """The commit, the hash of the folder's content, or the image's name."""
    is_commit: bool = False
    files: tuple[tuple[str, str | None], ...] = ()
    image_copier: Callable[[str, Path], None] | None = None
    """Copies an image's files into a folder. It is needed when there is no `path`."""

    @classmethod
    def at(cls, path: Path, commit: str | None = None) -> "Repository":
        if not path.is_dir():
            raise InputError(f"there is no folder {path}")
        if commit:
            return cls(path, resolve(path, commit), is_commit=True)
        marks = []
        for name in _listing(path):
            status = (path / name).lstat()
            marks.append((name, status.st_ctime_ns, status.st_size))
        return cls(path, _content_hash(path, tuple(marks)))

    def checkout(self) -> Folder:
        """Return the checkout that all episodes share and none writes to.

        It may be deleted once nothing refers to the result.
        """
        return _checkouts(os.getpid()).of(self)

    def original(self, path: str) -> Record | None:
        """Return a file as the episode found it.

        The path may be the agent's, so no link is followed.
        """
        base = self.checkout()
        file = base.path / path
        if os.path.realpath(file) != str(file) or not file.is_file():
            return None
        return record_of(file.read_bytes(), bool(file.stat().st_mode & 0o100))

    def text(self, path: str) -> str:
        """Return a file's text, which is empty if it is missing or binary."""
        return text_of(self.original(path))

    def copy_to(self, target: Path) -> None:
        """Copy the files into a folder. For an image, `image_copier` does it."""
        if self.path is None:
            assert self.image_copier
            self.image_copier(self.version, target)
        elif self.is_commit:  # unlike an archive, an index leaves out no file
            index = Folder("indexes")
            git(self.path, "read-tree", self.version, GIT_INDEX_FILE=str(index.path / "index"))
            place = [
                f"--git-dir={git(self.path, 'rev-parse', '--absolute-git-dir').strip()}",
                f"--work-tree={target}",
            ]
            git(target, *place, "checkout-index", "--all", GIT_INDEX_FILE=str(index.path / "index"))
        else:
            for name in _listing(self.path):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.path / name, target / name, follow_symlinks=False)


def text_of(record: Record | None) -> str:
    """Return a record's text, which is empty if the file is deleted or binary."""
    return str((record or {}).get("text", ""))


class _Checkouts:
    """A cache with one checkout for each repository that is in use or was used lately."""

    def __init__(self) -> None:
        self._recent = Shelf[Folder](KEPT_CHECKOUTS)
        self._alive = WeakValueDictionary[Repository, Folder]()
        self._building = WeakValueDictionary[Repository, "threading.Lock"]()
        self._lock = threading.Lock()

    def of(self, repository: Repository) -> Folder:
        with self._lock:
            building = self._building.setdefault(repository, threading.Lock())
        with building:
            base = (
                self._recent.take(repository)
                or self._alive.get(repository)
                or _check_out(repository)
            )
            self._alive[repository] = base
            self._recent.put(repository, base)
        return base


@cache
def _checkouts(process_id: int) -> _Checkouts:
    """Return this process's checkouts. A fork makes its own, since its parent may remove these."""
    return _Checkouts()


def _check_out(repository: Repository) -> Folder:
    base = Folder("bases")
    repository.copy_to(base.path)
    for name, text in repository.files:
        file = base.path / name
        if os.path.realpath(file) != str(file):
            raise InputError(f"{name} leads through a link")
        if text is None:
            file.unlink(missing_ok=True)
        else:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
    git(base.path, "init", "--quiet", "--template=", "--initial-branch=main")
    git(base.path, "add", "--all")
    git(
        base.path,
        "-c",
        "gc.auto=0",
        "commit",
        "--quiet",
        "--allow-empty",
        "--message=Initial commit",
    )
    for path in [base.path, *base.path.rglob("*")]:
        if not path.is_symlink():
            # Writable whatever the source was, and readable by a container's user.
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
        if os.getuid() == 0:  # root's sandboxes run as nobody
            os.lchown(path, NOBODY, NOBODY)
    return base


def git(folder: Path, *arguments: str, **environment: str) -> str:
    """Run git on the host. It is never pointed at an agent's workspace."""
    environment |= _GIT | {"PATH": os.environ.get("PATH", os.defpath)}
    command = ["git", "-C", str(folder), "-c", "core.quotePath=false", *arguments]
    try:
        done = subprocess.run(
            command, capture_output=True, env=environment, stdin=subprocess.DEVNULL
        )
    except FileNotFoundError:
        raise InputError("the coding environment needs git; install it") from None
    if done.returncode:
        raise InputError(f"git in {folder}: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout)


def resolve(path: Path, commit: str) -> str:
    if git(path, "rev-parse", "--show-prefix").strip():
        raise InputError(f"{path} is not the root of a git repository")
    try:
        return git(
            path, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}"
        ).strip()
    except InputError:
        raise InputError(
            f"{path} has no commit {commit}; is it a full clone of the right repository?"
        ) from None


def _listing(folder: Path) -> list[str]:
    """List the files to copy.

    Credentials are left out unless git tracks them. So is whatever git ignores, since such files
    often hold keys.
    """
    if (folder / ".git").exists():
        untracked = git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
        known = git(folder, "ls-files", "-z", "--cached").split("\0")
        known += [name for name in untracked if not holds_credentials(folder, name)]
        return sorted(
            {name for name in known if (folder / name).is_file() or (folder / name).is_symlink()}
        )
    names = list(islice(_walk(folder, ""), MAX_FILES + 1))
    if len(names) > MAX_FILES:
        raise InputError(f"{folder} holds more than the limit of {MAX_FILES:,} files")
    return sorted(name for name in names if not holds_credentials(folder, name))


def _walk(folder: Path, prefix: str) -> Iterator[str]:
    for entry in list(os.scandir(folder)):
        if entry.name in LEFTOVERS or entry.name == ".env":
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/")
        elif entry.is_symlink() or entry.is_file():
            yield prefix + entry.name


@lru_cache(maxsize=64)
def _content_hash(folder: Path, marks: tuple[tuple[str, int, int], ...]) -> str:
    digest = hashlib.sha256()
    for name, _, size in marks:
        file = folder / name
        digest.update(os.fsencode(f"{name}\0{size}\0"))
        digest.update(os.fsencode(file.readlink()) if file.is_symlink() else file.read_bytes())
    return digest.hexdigest()

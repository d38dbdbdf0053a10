"""Temporary folders that do not outlive the process, however it ends."""

import os
import shutil
import subprocess
import tempfile
import threading
import weakref
from functools import cache
from pathlib import Path

# The janitor waits on a pipe that only we and our forks hold, which the kernel closes even after
# kill -9.
_JANITOR = 'exec 3<&0; (read _ <&3; chmod -R u+rwX "$0"; rm -rf "$0") &'

_lock = threading.Lock()


class Folder:
    """A new folder, which is removed with the last reference to this object."""

    def __init__(self, kind: str) -> None:
        self.path = Path(tempfile.mkdtemp(dir=scratch_home(kind)))
        self.path.chmod(0o755)
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())


def scratch_home(kind: str) -> Path:
    """Return the parent of all folders of one kind.

    Other users cannot reach it, but a sandbox that is given it can read it.
    """
    with _lock:
        folder = _root() / kind
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    return folder


@cache
def _root() -> Path:
    root = Path(tempfile.mkdtemp(prefix="agentgym-sandbox-")).resolve()
    waiting, _held_until_we_end = os.pipe()
    quiet = subprocess.DEVNULL
    command = ["/bin/sh", "-c", _JANITOR, str(root)]
    environment = {"PATH": os.defpath}
    subprocess.run(
        command, stdin=waiting, stdout=quiet, stderr=quiet, env=environment, start_new_session=True
    )
    os.close(waiting)
    return root


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)

"""Pythons that are too old for the guest.

The guest then runs on a newer one, and starts the old one for the tests and the agent's commands.
"""

import subprocess
from functools import cache

from agentgym_eval import InputError

OLDEST_FOR_GUEST = (3, 8)

# SWE-bench's images have the first.
_OTHERS_IN_AN_IMAGE = ["/opt/miniconda3/bin/python", "/usr/local/bin/python3", "/usr/bin/python3"]
_DESCRIBE = "import sys; print(sys.version_info[0], sys.version_info[1], sys.executable)"


def is_old(python: str | None) -> bool:
    """Whether a Python on the host is too old."""
    found = python and _describe(python)
    return bool(found and found[0] < OLDEST_FOR_GUEST)


def pythons_in_image(run: list[str], image: str, python: str) -> tuple[str, str | None]:
    """Return the guest's Python, and the task's own if that is another. `run` starts containers."""
    own = _describe(*run, f"--entrypoint={python}", image)
    if not own or own[0] >= OLDEST_FOR_GUEST:
        return python, None
    for other in _OTHERS_IN_AN_IMAGE:
        found = _describe(*run, f"--entrypoint={other}", image)
        if found and found[0] >= OLDEST_FOR_GUEST:
            return other, own[1]
    raise InputError(
        f"{python} in {image} is older than Python 3.8, so the sandbox needs a newer one beside "
        f"it, as one of: {', '.join(_OTHERS_IN_AN_IMAGE)}"
    )


@cache
def _describe(*command: str) -> tuple[tuple[int, int], str] | None:
    """A Python's version and path, or None if it does not start."""
    done = subprocess.run(
        [*command, "-I", "-S", "-c", _DESCRIBE],
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    if done.returncode:
        return None
    major, minor, path = done.stdout.strip().split(" ", 2)
    return (int(major), int(minor)), path

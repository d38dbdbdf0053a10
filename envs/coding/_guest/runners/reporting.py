"""The tests' end of the pipe."""

import json
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

RUNNER = "runner"
"""The id under which a runner that reported no test sends its last words."""

# References taken at import, since the repository's tests may patch os and json.
_write, _dumps = os.write, json.dumps


class Report:
    """Sends `[id, status, message]` for each test, and `null` at the end."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self.has_sent = False

    def send(self, test: str, status: str, message: str = "") -> None:
        self.has_sent = True
        _write(self._pipe, _dumps([test, status, message]).encode() + b"\n")

    def send_by_names(self, results: "Iterable[tuple[list[str], str, str]]") -> None:
        """Send each result under all its names.

        A name that tests share stands for the last of them that ran, as in SWE-bench's lists.
        """
        by_name = {}
        for names, status, message in results:
            for name in names:
                by_name[name] = status, message
        for name, (status, message) in by_name.items():
            self.send(name, status, message)

    def end(self) -> None:
        _write(self._pipe, b"null\n")


def gist(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:  # the code under test defines it
        text = ""
    return "{}: {}".format(type(error).__name__, text)[:300]


def run_script(path: str, arguments: "list[str]") -> None:
    """Run one of the repository's scripts in this process, as `python PATH` would."""
    import runpy

    sys.argv = [os.path.abspath(path), *arguments]
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")

"""Run a repository's tests in a fresh sandbox."""

import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import orjson

from .backends import choose, packages_in
from .process import Sandbox, SandboxDied
from .repository import Files
from .setting import Setting
from .shelf import Shelf


@dataclass
class Results:
    statuses: dict[str, str] = field(default_factory=dict)
    """By id: passed, failed, skipped, xfailed, xpassed, or error for a file that did not load."""
    messages: dict[str, str] = field(default_factory=dict)
    timed_out: bool = False

    def having(self, status: str) -> list[str]:
        return [test for test, found in self.statuses.items() if found == status]


class _Warm:
    """Sandboxes that have imported pytest and wait to fork.

    Tests are timed, so only one runs for each core.
    """

    def __init__(self) -> None:
        cores = os.cpu_count() or 1
        self.cores = threading.Semaphore(cores)
        self.idle = Shelf[Sandbox](2 * cores)  # so that two kinds can take turns


@cache
def _warm(process_id: int) -> _Warm:
    return _Warm()


def run_tests(
    setting: Setting,
    layers: Sequence[Files],
    tests: Iterable[str] | None = None,
    options: Sequence[str] = (),
) -> Results:
    """Lay these changes over the repository, in order, and run the named tests or else all."""
    backend = choose(setting.image, setting.python)
    base = setting.repository.checkout()
    warm = _warm(os.getpid())
    wanted = None
    if tests is not None:
        wanted = [test.partition("[")[0] for test in tests]
    request = {
        "base": backend.inside(base),
        "layers": layers,
        "targets": list({test.partition("::")[0]: None for test in wanted or ()}),
        "wanted": wanted,
        "options": options,
        "seconds": setting.limits.test_seconds,
    }
    # A warm sandbox can be reused if it started with the same limits and the same Python.
    limits = setting.limits.model_dump(include={"memory_mb", "processes", "disk_mb"})
    kind = backend, limits, setting.python and (setting.python, packages_in(base.path))
    with warm.cores:
        sandbox = warm.idle.take(kind)
        if not (sandbox and sandbox.usable):
            sandbox = backend.start("tests", setting, base)
            try:
                sandbox.greet()
            except SandboxDied as error:
                raise SandboxDied(f"pytest does not start in the sandbox: {error}") from None
        reply = sandbox.ask(request, setting.limits.test_seconds)
        if backend.nested:
            warm.idle.put(kind, sandbox)
        else:
            sandbox.close()
    return _results(reply["lines"], reply["timed_out"])


def _results(lines: str, timed_out: bool) -> Results:
    results = Results(timed_out=timed_out)
    for line in lines.split("\n"):
        with suppress(ValueError, TypeError):  # the code under test can write anything here
            test, status, message = map(str, orjson.loads(line))
            # A later report never turns a failure into a pass.
            if results.statuses.get(test, "passed") == "passed":
                results.statuses[test], results.messages[test] = status, message
    return results

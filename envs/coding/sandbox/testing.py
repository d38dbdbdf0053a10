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


@dataclass
class Results:
    statuses: dict[str, str] = field(default_factory=dict)
    """By id: passed, failed, skipped, xfailed, xpassed, or error for a file that could not be collected."""
    messages: dict[str, str] = field(default_factory=dict)
    timed_out: bool = False

    def having(self, status: str) -> list[str]:
        return [test for test, found in self.statuses.items() if found == status]


class _Warm:
    """Sandboxes that have imported pytest and wait to fork. Tests are timed, so only one runs for each core."""

    def __init__(self) -> None:
        self.idle: dict[object, list[Sandbox]] = {}
        self.cores = threading.Semaphore(os.cpu_count() or 1)


@cache
def _warm(process_id: int) -> _Warm:
    return _Warm()


def run_tests(
    setting: Setting, layers: Sequence[Files], tests: Iterable[str] | None = None, options: Sequence[str] = ()
) -> Results:
    """Lay these changes over the repository, in order, and run the named tests or else all."""
    backend, base, warm = choose(setting.image, setting.python), setting.repository.checkout(), _warm(os.getpid())
    wanted = None if tests is None else [test.partition("[")[0] for test in tests]
    request = {
        "base": backend.inside(base),
        "layers": layers,
        "targets": list({test.partition("::")[0]: None for test in wanted or ()}),
        "wanted": wanted,
        "options": options,
        "seconds": setting.limits.test_seconds,
    }
    kind = backend, setting.limits, setting.python and (setting.python, packages_in(base.path))
    with warm.cores:
        idle, sandbox = warm.idle.setdefault(kind, []), None
        with suppress(IndexError):
            sandbox = idle.pop()
        if not (sandbox and sandbox.usable):
            sandbox = backend.start("tests", setting, base)
            try:
                sandbox.greet()
            except SandboxDied as error:
                raise SandboxDied(f"pytest does not start in the sandbox: {error}") from None
        reply = sandbox.ask(request, setting.limits.test_seconds)
        if backend.nested:
            idle.append(sandbox)
        else:
            sandbox.close()
    results = Results(timed_out=reply["timed_out"])
    for line in reply["lines"].split("\n"):
        with suppress(ValueError, TypeError):  # the code under test can write anything here
            test, status, message = map(str, orjson.loads(line))
            if results.statuses.get(test, "passed") == "passed":  # a later word never makes a failure good
                results.statuses[test], results.messages[test] = status, message
    return results

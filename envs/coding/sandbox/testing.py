"""Run a repository's tests in a fresh sandbox."""

import os
import secrets
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import orjson

from .backends import choose, packages_in
from .process import Sandbox, SandboxDied
from .repository import Files
from .setting import Runner, Setting
from .shelf import Shelf

_CANARY = "def {0}():\n    assert 1 == 2\n"
_DJANGO_CANARY = """from django.test import TestCase

class Canary(TestCase):
    databases = set()

    def {0}(self):
        self.assertEqual(1, 2)
"""


@dataclass
class Results:
    statuses: dict[str, str] = field(default_factory=dict)
    """By id: passed, failed, skipped, xfailed, xpassed, or error for a file that did not load."""
    messages: dict[str, str] = field(default_factory=dict)
    timed_out: bool = False
    canary: str | None = None
    """The canary's status, if there was one and it ran."""

    def having(self, status: str) -> list[str]:
        return [test for test, found in self.statuses.items() if found == status]


class _Warm:
    """Sandboxes that are ready, with pytest imported, and wait to fork.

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
    canary: bool = False,
) -> Results:
    """Lay these changes over the repository, in order, and run the named tests or else all.

    Django's and SymPy's runners cannot pick tests by name, and run the modules in `options`.
    A `canary` is an extra test that runs last and must fail. That shows that the results are not
    all forged, and that the run was not cut short.
    """
    backend = choose(setting.image, setting.python)
    base = setting.repository.checkout()
    warm = _warm(os.getpid())
    wanted = None
    if tests is not None:
        wanted = list(map(function_of, tests))
    canary_path = canary_id = None
    if canary:
        canary_path, text, canary_id = _canary(setting.runner)
        layers = [*layers, {canary_path: {"text": text}}]
        if wanted is not None and setting.runner.endswith("pytest"):
            wanted.append(canary_id)
    request = {
        "base": backend.inside(base),
        "layers": layers,
        "wanted": wanted,
        "canary": canary_path,
        "options": options,
        "seconds": setting.limits.test_seconds,
    }
    # A warm sandbox can be reused if it started with the same limits, runner and Python.
    limits = setting.limits.model_dump(include={"memory_mb", "processes", "disk_mb"})
    python = setting.python and (setting.python, packages_in(base.path))
    kind = backend, limits, setting.runner, python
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
    results = _results(reply["lines"], reply["timed_out"])
    if canary_id:
        results.canary = results.statuses.pop(canary_id, None)
    return results


def function_of(test: str) -> str:
    """Return a test's id without its parameters."""
    return test.partition("[")[0]


def _canary(runner: Runner) -> tuple[str, str, str]:
    """The path, text and id of a test that must fail, under a name that nobody can foresee."""
    name = f"test_{secrets.token_hex(6)}"
    if runner == "django":
        return f"tests/{name}.py", _DJANGO_CANARY.format(name), f"{name} ({name}.Canary)"
    path = f"{name}.py"
    if runner == "sympy":
        path = f"sympy/zz/tests/{path}"  # it runs its files in the order of their paths
    return path, _CANARY.format(name), f"{path}::{name}"


def _results(lines: str, timed_out: bool) -> Results:
    results = Results(timed_out=timed_out)
    for line in lines.split("\n"):
        with suppress(ValueError, TypeError):  # the code under test can write anything here
            test, status, message = map(str, orjson.loads(line))
            # A later report never turns a failure into a pass.
            if results.statuses.get(test, "passed") == "passed":
                results.statuses[test], results.messages[test] = status, message
    return results

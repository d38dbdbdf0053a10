"""A grading sandbox: run pytest on the given files, and report each test's status.

The verdict is the host's.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import pdb  # noqa: F401  (if pytest imported it later, the repository could replace it)
import select
import shlex
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

from . import confine, files
from .messages import receive, send

MAX_REPORTED = 64 << 20

_CONFIGURATIONS = {
    "pytest.toml": b"",
    ".pytest.toml": b"",
    "pytest.ini": b"",
    ".pytest.ini": b"",
    "pyproject.toml": b"[tool.pytest",
    "tox.ini": b"[pytest]",
    "setup.cfg": b"[tool:pytest]",
}
_OPTIONS = ["--assert=plain", "--tb=no", "-qq", "--continue-on-collection-errors", "-o", "addopts="]
_OPTIONS += [f"-pno:{name}" for name in ["cacheprovider", "stepwise", "pastebin", "faulthandler"]]
_SELECTING = {"-m", "-k", "--ignore", "--ignore-glob", "--deselect"}
_SETTINGS_OF_DISABLED_PLUGINS = [
    "cache_dir",
    "faulthandler_timeout",
    "faulthandler_exit_on_timeout",
]


def serve(settings: dict[str, Any]) -> None:
    """Import pytest once. If sandboxes can be nested, fork a fresh one for each request."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sys.path += settings["libraries"]
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    import pytest

    if settings["nested"]:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            pytest.main(
                [*_OPTIONS, "-s", "-c", os.devnull, "--rootdir", settings["root"], settings["root"]]
            )
    gc.freeze()
    send({})
    # This process never reads a request, so no fork can find another's tests in its memory.
    while settings["nested"]:
        supervisor = os.fork()
        if not supervisor:
            break
        if os.waitpid(supervisor, 0)[1]:
            os._exit(0)
    try:
        request = receive()
        if request:
            send(_supervise(settings, request))
            os._exit(0)
    except Exception:
        traceback.print_exc()
    os._exit(1)


def _supervise(settings: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    results, reporting = os.pipe()
    process = confine.fork(settings)
    if not process:
        try:
            os.close(results)
            _run_tests(settings, request, reporting)
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.close(reporting)
    lines = bytearray()
    timed_out = False
    deadline = time.monotonic() + request["seconds"]
    while len(lines) < MAX_REPORTED and not lines.endswith(b"\nnull\n"):
        ready = select.select([0, results], [], [], max(0, deadline - time.monotonic()))[0]
        timed_out = time.monotonic() > deadline
        if timed_out or 0 in ready:
            break
        chunk = os.read(results, 1 << 16)
        if not chunk:
            break
        lines += chunk
    os.kill(process, signal.SIGKILL)
    if not settings["nested"]:
        confine.kill(process)
    os.waitpid(process, 0)
    if not (lines or timed_out):
        raise RuntimeError("the tests could not be started")
    return {"lines": lines.decode(errors="replace"), "timed_out": timed_out}


def _run_tests(settings: dict[str, Any], request: dict[str, Any], reporting: int) -> None:
    os.setsid()
    confine.enter(settings, request["base"])
    root = settings["root"]
    send("started", reporting)  # whatever goes wrong from here on may be the submission's doing
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    for layer in request["layers"]:
        files.apply(layer)
    # After the standard library, which the repository must not replace, but before any installed
    # copy of itself.
    installed = (
        i for i, path in enumerate(sys.path) if "-packages" in path or path in settings["libraries"]
    )
    position = next(installed, len(sys.path))
    sys.path[position:position] = [f"{root}/src", root]
    sys.path_importer_cache.clear()
    fitting = (
        name
        for name, mark in _CONFIGURATIONS.items()
        if os.path.isfile(name) and mark in files.read(name)
    )
    configuration = next(fitting, os.devnull)
    places = ["-c", configuration, "--rootdir", root, "--confcutdir", root]
    targets = [f"./{path}" for path in request["targets"] if os.path.exists(path)]
    reporter = _Reporter(reporting, request["wanted"])
    if request["wanted"] is None:
        _run_all(configuration, [*places, *request["options"]], reporter)
    else:
        _run_pytest([*places, *request["options"], *targets], reporter)
    send(None, reporting)


def _run_pytest(arguments: list[str], reporter: _Reporter) -> None:
    import pytest

    pytest.main([*_OPTIONS, *arguments], [reporter])


def _run_all(configuration: str, arguments: list[str], reporter: _Reporter) -> None:
    """Run the tests that the project selects. If none is reported, send what pytest said."""
    with tempfile.TemporaryFile() as printed:
        for stream in (1, 2):
            os.dup2(printed.fileno(), stream)
        try:
            _run_pytest([*_selection(configuration), *arguments], reporter)
        except Exception:
            traceback.print_exc()
        if not reporter.has_sent:
            sys.stdout.flush()
            sys.stderr.flush()
            printed.seek(0)
            lines = printed.read().decode(errors="replace").strip().splitlines()
            reporter.send("pytest", "error", " ".join(" ".join(lines[-4:]).split())[-600:])


def _selection(configuration: str) -> list[str]:
    """The options in a project's `addopts` that choose tests. The rest may need absent plugins."""
    from _pytest.config import findpaths

    if not hasattr(findpaths, "load_config_dict_from_file"):  # before pytest 6
        return []
    settings = findpaths.load_config_dict_from_file(Path(configuration).absolute()) or {}
    addopts: Any = settings.get("addopts", [])
    addopts = getattr(addopts, "value", addopts)  # pytest 9 wraps it
    words = iter(shlex.split(addopts) if isinstance(addopts, str) else addopts)
    kept = []
    for word in words:
        if word in _SELECTING:
            kept += [word, next(words, "")]
        elif word.partition("=")[0] in _SELECTING or word[:2] in _SELECTING:
            kept.append(word)
    return kept


class _Reporter:
    """A pytest plugin that sends `[id, status, message]` for each test."""

    def __init__(self, pipe: int, wanted: list[str] | None) -> None:
        self._pipe = pipe
        self._wanted = set(wanted or ())
        self._status, self._message = "passed", ""
        self.has_sent = False

    def pytest_addoption(self, parser: Any) -> None:
        # A strict project makes an error of any setting that pytest does not know.
        for name in _SETTINGS_OF_DISABLED_PLUGINS:
            parser.addini(name, "has no effect")

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self._wanted:
            items[:] = [item for item in items if item.nodeid.partition("[")[0] in self._wanted]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.send(report.nodeid, "error", _gist(report))

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed and self._status != "failed":
            self._status, self._message = "failed", _gist(report)
        elif hasattr(report, "wasxfail") and self._status == "passed":
            self._status = "xfailed" if report.skipped else "xpassed"
        elif report.skipped and self._status == "passed":
            self._status = "skipped"

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.send(nodeid, self._status, self._message)
        self._status, self._message = "passed", ""

    def send(self, *fields: str) -> None:
        self.has_sent = True
        # Through references taken at import, since the repository's tests may patch os and json.
        _write(self._pipe, _dumps(fields).encode() + b"\n")


_write, _dumps = os.write, json.dumps


def _gist(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return str(crash.message)[:300]
    last_line = str(report.longrepr).strip().rpartition("\n")[2]
    return last_line[:300]

"""A grading sandbox: run the tests on the given files, and report each one's status.

The verdict is the host's.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from typing import Any

from . import confine, files
from .messages import receive, send
from .runners import pytest_tests, running

MAX_REPORTED = 64 << 20

_START_RUNNER = (
    "import sys; sys.path.insert(0, sys.argv[1]); from _guest.runners.running import main; "
    "del sys.path[0]; main()"
)
_KIT = os.path.dirname(os.path.dirname(__file__))


def serve(settings: dict[str, Any]) -> None:
    """Get ready once. If sandboxes can be nested, fork a fresh one for each request."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if settings["runner"] == "pytest":
        _prepare_pytest(settings)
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


def _prepare_pytest(settings: dict[str, Any]) -> None:
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    if settings["old_python"]:
        subprocess.run([settings["old_python"], "-I", "-B", "-c", "import pytest"], check=True)
        return
    sys.path += settings["libraries"]
    pytest_tests.load()
    if settings["nested"]:  # an empty run warms it up for every fork
        import pytest

        root = settings["root"]
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
            pytest.main([*pytest_tests.OPTIONS, "-s", "-c", os.devnull, "--rootdir", root, root])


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
    tests_pytest = os.path.isdir("src/_pytest")  # asked before the submission has a say
    send("started", reporting)  # whatever goes wrong from here on may be the submission's doing
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    for layer in request["layers"]:
        files.apply(layer)
    job = {name: request[name] for name in ["wanted", "options", "canary"]}
    job.update({name: settings[name] for name in ["runner", "root", "libraries"]})
    job.update(pipe=reporting, tests_pytest=tests_pytest)
    if settings["runner"] == "pytest" and not settings["old_python"]:
        running.run(job)
    else:
        _become(settings["old_python"] or sys.executable, job)


def _become(python: str, job: dict[str, Any]) -> None:
    """Replace this process with a fresh Python that does the job."""
    with tempfile.TemporaryFile("w+") as file:  # a list of tests can be too long for an argument
        json.dump(job, file)
        file.seek(0)
        for descriptor in [file.fileno(), job["pipe"]]:
            os.set_inheritable(descriptor, True)
        os.execv(python, [python, "-I", "-B", "-c", _START_RUNNER, _KIT, str(file.fileno())])

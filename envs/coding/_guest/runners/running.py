"""Run the tests of one request in this process, whose working directory is the repository."""

import contextlib
import json
import os
import sys
import tempfile
import traceback

from . import django_tests, pytest_tests, sympy_tests
from .reporting import RUNNER, Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO, Any

_RUNNERS = {
    "pytest": pytest_tests.run_alone,
    "project-pytest": pytest_tests.run_as_configured,
    "django": django_tests.run,
    "sympy": sympy_tests.run,
}


def main() -> None:
    """The start of a fresh Python, which is given the job as an open file."""
    with open(int(sys.argv.pop())) as file:
        job = json.load(file)
    os.set_inheritable(job["pipe"], False)
    sys.path += job["libraries"]
    if job["runner"] != "pytest":
        # Python's default, which pytest's own tests rely on.
        sys.dont_write_bytecode = False
        del os.environ["PYTHONDONTWRITEBYTECODE"]
    if job["runner"].endswith("pytest") and not job["tests_pytest"]:
        with contextlib.suppress(ImportError):  # the run meets it again, and reports it
            pytest_tests.load()
    run(job)
    os._exit(0)


def run(job: "dict[str, Any]") -> None:
    _add_repository(job["root"], job["libraries"])
    report = Report(job["pipe"])
    if job["runner"] == "pytest" and job["wanted"] is not None:
        pytest_tests.run_alone(job, report)
    else:
        _run_explaining(job, report)
    report.end()


def _add_repository(root: str, libraries: "list[str]") -> None:
    """Put it after the standard library, which it must not replace, but before any installed copy
    of itself."""
    installed = (i for i, path in enumerate(sys.path) if "-packages" in path or path in libraries)
    position = next(installed, len(sys.path))
    sys.path[position:position] = [root + "/src", root]
    sys.path_importer_cache.clear()


def _run_explaining(job: "dict[str, Any]", report: Report) -> None:
    """Run the tests. If none is reported, send what the runner said."""
    with tempfile.TemporaryFile() as printed:
        for stream in (1, 2):
            os.dup2(printed.fileno(), stream)
        try:
            with contextlib.suppress(SystemExit):
                _RUNNERS[job["runner"]](job, report)
        except Exception:
            traceback.print_exc()
        if not report.has_sent:
            name = "pytest" if job["runner"] == "pytest" else RUNNER
            report.send(name, "error", _last_words(printed))


def _last_words(printed: "IO[bytes]") -> str:
    sys.stdout.flush()
    sys.stderr.flush()
    printed.seek(0)
    lines = printed.read().decode(errors="replace").strip().splitlines()
    return " ".join(" ".join(lines[-4:]).split())[-600:]

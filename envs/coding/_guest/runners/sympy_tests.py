"""SymPy's `bin/test`, followed from its reporter."""

import os
import warnings
from importlib import import_module

from .reporting import Report, gist, run_script

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def run(job: "dict[str, Any]", report: Report) -> None:
    # As SWE-bench has them. The cache is set up on import, which `bin/test -C` would come after.
    os.environ["SYMPY_USE_CACHE"] = "no"
    warnings.simplefilter("ignore", UserWarning)
    warnings.simplefilter("ignore", SyntaxWarning)
    # It moved in SymPy 1.6.
    package = "testing" if os.path.exists("sympy/testing/runtests.py") else "utilities"
    runtests = import_module("sympy.{}.runtests".format(package))
    vars(runtests)["PyTestReporter"] = _reporting(runtests.PyTestReporter, job["root"], report)
    paths = job["options"]
    if job["canary"] and (paths or job["wanted"] == []):
        paths = [*paths, job["canary"]]
    run_script("bin/test", ["-C", "--verbose", "--no-subprocess", *paths])


def _reporting(base: "Any", root: str, report: Report) -> "Any":
    """A class of SymPy's reporters that also reports to us.

    As in SWE-bench, a test that is skipped or expected to fail does not go by its short name.
    """
    outcomes = []

    class Reporter(base):  # type: ignore[misc]
        _file = _test = ""

        def _note(self, status: str, message: str = "") -> None:
            if self._test:  # or it is a file that did not load
                outcomes.append(([self._test, self._file + "::" + self._test], status, message))

        def _excuse(self, status: str) -> None:
            if self._test:
                outcomes.append(([self._file + "::" + self._test], status, ""))

        def entering_filename(self, filename: str, count: int) -> None:
            self._file = os.path.relpath(filename, root)
            super().entering_filename(filename, count)

        def leaving_filename(self) -> None:
            self._test = ""
            super().leaving_filename()

        def entering_test(self, function: "Any") -> None:
            self._test = function.__name__
            super().entering_test(function)

        def test_pass(self, *arguments: "Any") -> None:
            self._note("passed")
            super().test_pass(*arguments)

        def test_fail(self, error: "Any") -> None:
            self._note("failed", gist(error[1]))
            super().test_fail(error)

        def test_exception(self, error: "Any") -> None:
            self._note("failed", gist(error[1]))
            super().test_exception(error)

        def test_skip(self, *arguments: "Any", **named: "Any") -> None:
            self._excuse("skipped")
            super().test_skip(*arguments, **named)

        def test_xfail(self) -> None:
            self._excuse("xfailed")
            super().test_xfail()

        def test_xpass(self, *arguments: "Any") -> None:
            self._excuse("xfailed")  # it is an exception too, which any code can raise
            super().test_xpass(*arguments)

        def finish(self) -> "Any":
            report.send_by_names(outcomes)
            return super().finish()

    return Reporter

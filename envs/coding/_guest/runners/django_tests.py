"""Django's `tests/runtests.py`, followed from the unittest runner that it ends up in."""

from pathlib import Path

from .reporting import Report, gist, run_script

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SCRIPT = "tests/runtests.py"


def run(job: "dict[str, Any]", report: Report) -> None:
    import unittest

    canary = job["canary"] and Path(job["canary"]).stem
    unhooked = unittest.TextTestRunner.run

    def hooked(runner: "Any", suite: "Any") -> "Any":
        # Django's tests of its runner start runs of their own, which are none of our business.
        unittest.TextTestRunner.run = unhooked  # type: ignore[method-assign]
        if canary:
            suite = unittest.TestSuite([suite, unittest.TestLoader().loadTestsFromName(canary)])
        runner.resultclass = _reporting(runner.resultclass, report)
        return unhooked(runner, suite)

    unittest.TextTestRunner.run = hooked  # type: ignore[method-assign, assignment]
    arguments = ["--verbosity", "2", "--settings=test_sqlite"]
    if b"--parallel" in Path(_SCRIPT).read_bytes():  # since Django 1.9
        arguments += ["--parallel", "1"]
    run_script(_SCRIPT, arguments + ([canary] if job["wanted"] == [] else job["options"]))


def _reporting(base: "Any", report: Report) -> "Any":
    """A class of unittest results that also reports."""
    outcomes = []  # type: list[tuple[Any, str, str]]

    def note(test: "Any", status: str, message: str = "") -> None:
        test = getattr(test, "test_case", test)  # a subtest counts for its test
        if outcomes and outcomes[-1][0] is test:
            if outcomes[-1][1] == "failed":
                return
            outcomes.pop()
        outcomes.append((test, status, message))

    class Result(base):  # type: ignore[misc]
        def addSuccess(self, test: "Any") -> None:
            note(test, "passed")
            super().addSuccess(test)

        def addFailure(self, test: "Any", error: "Any") -> None:
            note(test, "failed", gist(error[1]))
            super().addFailure(test, error)

        def addError(self, test: "Any", error: "Any") -> None:
            note(test, "failed", gist(error[1]))
            super().addError(test, error)

        def addSubTest(self, test: "Any", subtest: "Any", error: "Any") -> None:
            if error:
                note(test, "failed", gist(error[1]))
            super().addSubTest(test, subtest, error)

        def addSkip(self, test: "Any", reason: str) -> None:
            note(test, "skipped")
            super().addSkip(test, reason)

        def stopTestRun(self) -> None:
            report.send_by_names((_names(test), status, why) for test, status, why in outcomes)
            super().stopTestRun()

    return Result


def _names(test: "Any") -> "list[str]":
    """What any Python's unittest prints for a test: its id, or its docstring's first line."""
    place, _, method = test.id().rpartition(".")
    names = [str(test), "{} ({})".format(method, place), "{} ({})".format(method, test.id())]
    docstring = getattr(test, "_testMethodDoc", None) or ""
    names += [docstring.strip().partition("\n")[0], test.shortDescription() or ""]
    return [name.strip() for name in names if name.strip()]

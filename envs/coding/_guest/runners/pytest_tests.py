"""pytest, either by itself or with the project's own options and plugins."""

import os
import re
import shlex
from pathlib import Path

from .reporting import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONFIGURATIONS = [
    ("pytest.toml", b""),
    (".pytest.toml", b""),
    ("pytest.ini", b""),
    (".pytest.ini", b""),
    ("pyproject.toml", b"[tool.pytest"),
    ("tox.ini", b"[pytest]"),
    ("setup.cfg", b"[tool:pytest]"),
]
OPTIONS = ["--assert=plain", "--tb=no", "-qq", "--continue-on-collection-errors", "-o", "addopts="]
OPTIONS += ["-pno:" + name for name in ["cacheprovider", "stepwise", "pastebin", "faulthandler"]]
_SELECTING = {"-m", "-k", "--ignore", "--ignore-glob", "--deselect"}
_SETTINGS_OF_DISABLED_PLUGINS = [
    "cache_dir",
    "faulthandler_timeout",
    "faulthandler_exit_on_timeout",
]


def load() -> None:
    """Import pytest while the repository cannot yet replace any of it."""
    import pdb  # noqa: F401

    import pytest  # noqa: F401


def run_alone(job: "dict[str, Any]", report: Report) -> None:
    """Run the wanted tests, or else those that the project selects, with no plugin."""
    import pytest

    fitting = (
        name
        for name, mark in _CONFIGURATIONS
        if os.path.isfile(name) and mark in Path(name).read_bytes()
    )
    configuration = next(fitting, os.devnull)
    arguments = ["-c", configuration, "--rootdir", job["root"], "--confcutdir", job["root"]]
    if job["wanted"] is None:
        arguments += _selection(configuration)
    plugins = [_Reporter(report), _Alone(job["wanted"])]
    pytest.main([*OPTIONS, *arguments, *job["options"], *_files(job)], plugins)


def run_as_configured(job: "dict[str, Any]", report: Report) -> None:
    """Run the whole of each wanted test's file, as `pytest FILES` would."""
    import pytest

    arguments = ["--continue-on-collection-errors", *job["options"], *_files(job)]
    pytest.main(arguments, [_ReporterOfLoggedNames(report)])


def _files(job: "dict[str, Any]") -> "list[str]":
    paths = [test.partition("::")[0] for test in job["wanted"] or ()]
    return ["./" + path for path in sorted(set(paths), key=paths.index) if os.path.exists(path)]


def _selection(configuration: str) -> "list[str]":
    """The options in a project's `addopts` that choose tests. The rest may need absent plugins."""
    from _pytest.config import findpaths

    if not hasattr(findpaths, "load_config_dict_from_file"):  # before pytest 6
        return []
    settings = findpaths.load_config_dict_from_file(Path(configuration).absolute()) or {}
    words = iter(_words(settings.get("addopts", [])))
    kept = []
    for word in words:
        if word in _SELECTING:
            kept += [word, next(words, "")]
        elif word.partition("=")[0] in _SELECTING or word[:2] in _SELECTING:
            kept.append(word)
    return kept


def _words(setting: "Any") -> "list[str]":
    setting = getattr(setting, "value", setting)  # pytest 9 wraps it
    return shlex.split(setting) if isinstance(setting, str) else list(setting)


class _Alone:
    """A plugin that keeps only the wanted tests, and stands in for the plugins that are off."""

    def __init__(self, wanted: "list[str] | None") -> None:
        self._wanted = set(wanted or ())

    def pytest_addoption(self, parser: "Any") -> None:
        # A strict project makes an error of any setting that pytest does not know.
        for name in _SETTINGS_OF_DISABLED_PLUGINS:
            parser.addini(name, "has no effect")

    def pytest_collection_modifyitems(self, items: "list[Any]") -> None:
        if self._wanted:
            items[:] = [item for item in items if _id(item).partition("[")[0] in self._wanted]


class _Reporter:
    """A plugin that reports each test once it is torn down."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._status, self._message = "passed", ""

    def pytest_collectreport(self, report: "Any") -> None:
        if report.failed:
            self._report.send(report.nodeid, "error", _gist(report))

    def pytest_runtest_logreport(self, report: "Any") -> None:
        if report.failed and self._status != "failed":
            self._status, self._message = "failed", _gist(report)
        elif hasattr(report, "wasxfail") and self._status == "passed":
            self._status = "xfailed" if report.skipped else "xpassed"
        elif report.skipped and self._status == "passed":
            self._status = "skipped"
        if report.when == "teardown":
            for name in self._names(_id(report)):
                self._report.send(name, self._status, self._message)
            self._status, self._message = "passed", ""

    def _names(self, test: str) -> "set[str]":
        return {test}


class _ReporterOfLoggedNames(_Reporter):
    """Also reports a test by the names that SWE-bench's log parsers would give it."""

    def pytest_configure(self, config: "Any") -> None:
        if hasattr(config.option, "dist"):  # xdist's workers would report out of turn
            config.option.dist, config.option.numprocesses, config.option.tx = "no", 0, []

    def _names(self, test: str) -> "set[str]":
        if self._status not in ("passed", "failed"):  # it must not decide a name that is shared
            return {test}
        cut = test.split()[0]
        last_of_path = re.sub(r"^([^[]*)\[/(?!/)[^*]*(/[^/*]*)\][^\]]*$", r"\1[\2]", cut)
        numbered = cut.replace("MouseButton.LEFT", "1").replace("MouseButton.RIGHT", "3")
        return {test, cut, last_of_path, numbered}


def _id(node: "Any") -> str:
    return str(node.nodeid).replace("::()::", "::")  # before pytest 4, a class's instance


def _gist(report: "Any") -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return str(crash.message)[:300]
    last_line = str(report.longrepr).strip().rpartition("\n")[2]
    return last_line[:300]

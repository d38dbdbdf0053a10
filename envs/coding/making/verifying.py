"""Decide whether one commit of a history makes a sound task, trying the cheapest checks first."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from agentgym_eval import InputError, Model, ToolError

from ..cheats import signs_of_tampering
from ..layout import is_named_as_test, may_be_test
from ..patches import calls_that_apply, files_after
from ..sandbox.process import SandboxDied
from ..sandbox.repository import Files, Repository
from ..sandbox.setting import Limits, Setting
from ..sandbox.testing import Results, run_tests
from .commits import message_of, patches_of
from .environments import BuildFailed, environment
from .fairness import leaked_lines, needed_names, not_given
from .interface import interface
from .issues import own_words, says_too_little, written_by
from .project import project_at
from .readying import ready_for_tests

MOST_LINES = 300
TOUCHED_SECONDS = 10
OTHER_SECONDS = 120
"""The rest of the suite must end in this time, or a patch could break what was left out."""
GRADING_SECONDS = 600

NO_ENVIRONMENT = "its environment cannot be built"
NO_PYTEST = "pytest does not start"
SAYS_TOO_LITTLE = "the issue says too little"
LACKS_NAMES = "the tests need a name that the issue does not give"
LEAKS = "the issue gives the fix away"


class Rejected(Exception):
    """A commit makes no task. The reason is one of a few, and the detail is the commit's own."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else reason)
        self.reason, self.detail = reason, detail


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str
    time: datetime
    lines: dict[str, int]
    """The number of changed lines in each file."""


def task_of(repo: Path, commit: Commit, folder: Path, writer: Model | None) -> dict[str, Any]:
    """Return a task's fields apart from its id and split, or raise `Rejected`."""
    code = [path for path in commit.lines if path.endswith(".py") and not is_named_as_test(path)]
    if not code:
        raise Rejected("it changes no code")
    if not any(map(may_be_test, commit.lines)):
        raise Rejected("it changes no tests")
    size = sum(commit.lines[path] for path in code)
    if size > MOST_LINES:
        raise Rejected("it is too large", f"{size} lines of code")
    parent = Repository(repo, commit.parent, is_commit=True)
    try:
        fix_patch, test_patch = patches_of(parent, commit.id)
    except InputError as error:
        raise Rejected("it cannot be applied", str(error)) from None
    if not test_patch:
        raise Rejected("it changes no tests")
    issue = own_words(message_of(repo, commit.id), fix_patch)
    if not writer and says_too_little(issue):
        raise Rejected(SAYS_TOO_LITTLE, issue)

    setting, options = _setting(parent, commit, folder)
    try:
        fix, tests = files_after(setting, fix_patch), files_after(setting, test_patch)
    except (InputError, ToolError) as error:
        raise Rejected("it cannot be applied", str(error)) from None
    for path, record in fix.items():
        for sign in signs_of_tampering(path, record, setting.repository):
            raise Rejected("the fix would count as tampering", sign)
    runs = _Runs(setting, fix, tests, options)
    to_fix, to_keep, failures = runs.touched()
    needed = needed_names(setting.repository, fix, tests, to_fix + to_keep, failures)
    relied_on = interface(setting.repository, fix, tests, to_fix)

    def fault_of(text: str) -> Rejected | None:
        if says_too_little(text, to_fix):
            return Rejected(SAYS_TOO_LITTLE, text)
        lacking = not_given(needed, text + relied_on)
        if lacking:
            return Rejected(LACKS_NAMES, ", ".join(lacking))
        leaked = leaked_lines(setting.repository, fix, text)
        return Rejected(LEAKS, leaked[0]) if leaked else None

    if writer:
        to_fix, to_keep = runs.confirmed(to_fix, to_keep)  # before anything is spent
        issue = written_by(
            writer, issue, fix_patch, test_patch, needed, lambda text: str(fault_of(text) or "")
        )
    fault = fault_of(issue)
    if fault:
        raise fault
    if not writer:
        to_fix, to_keep = runs.confirmed(to_fix, to_keep)
    assert setting.python
    return {
        "domain": "coding",
        "user": issue + relied_on,
        "world": {
            "repo": repo,
            "commit": commit.parent,
            "python": Path(setting.python),
            "files": dict(setting.repository.files),
            "limits": {"test_seconds": GRADING_SECONDS},
            "pytest_options": runs.options,
            "test_patch": test_patch,
            "fail_to_pass": to_fix,
            "pass_to_pass": to_keep,
        },
        "reference": calls_that_apply(fix_patch),
    }


def _setting(parent: Repository, commit: Commit, folder: Path) -> tuple[Setting, list[str]]:
    """Return where the commit's tests run, and with which options."""
    day = commit.time.date()
    try:
        project = project_at(parent, day)
        python = environment(folder, day, project.requirements, project.name)
    except BuildFailed as error:
        raise Rejected(NO_ENVIRONMENT, str(error)) from None
    repository = replace(parent, files=tuple(project.files.items()))
    try:
        return ready_for_tests(Setting(repository, python=str(python)))
    except (SandboxDied, InputError) as error:
        raise Rejected(NO_PYTEST, str(error)) from None


@dataclass(frozen=True)
class _Runs:
    """The test runs for one commit, before and after its fix."""

    setting: Setting
    fix: Files
    tests: Files
    options: list[str]

    def touched(self) -> tuple[list[str], list[str], list[str]]:
        """Run the changed test files. Return the tests to fix and to keep, and the failures."""
        after = self._run([self.fix, self.tests], TOUCHED_SECONDS, self._touched_files)
        if after.timed_out:
            raise Rejected("its tests are too slow", f"more than {TOUCHED_SECONDS} s")
        good = after.having("passed")
        if not good:
            said = next(filter(None, after.messages.values()), "")
            raise Rejected("no test passes after the fix", said)
        before = self._run([self.tests], TOUCHED_SECONDS, self._touched_files)
        if before.timed_out:
            raise Rejected("its tests are too slow", "they hang without the fix")
        to_fix = [test for test in good if _failed(before, test)]
        if not to_fix:
            raise Rejected("no test fails before the fix and passes after it")
        to_keep = [test for test in good if before.statuses.get(test) == "passed"]
        return to_fix, to_keep, list(before.messages.values())

    def confirmed(self, to_fix: list[str], to_keep: list[str]) -> tuple[list[str], list[str]]:
        """Add the rest of the suite, and leave out each test whose result does not repeat."""
        before = self._run([self.tests], TOUCHED_SECONDS, self._touched_files)
        to_fix = [test for test in to_fix if _failed(before, test)]
        to_keep = [test for test in to_keep if before.statuses.get(test) == "passed"]
        if self._touched_files:
            rest = [f"--ignore={path}" for path in self._touched_files]
            whole = self._run([self.tests], OTHER_SECONDS, rest)
            if whole.timed_out:
                raise Rejected("its tests are too slow", f"more than {OTHER_SECONDS} s in all")
            others = whole.having("passed")
            to_keep += [test for test in others if test.partition("::")[0] not in self.tests]
        # This is the run that grading makes.
        after = self._run([self.fix, self.tests], GRADING_SECONDS, [], to_fix + to_keep)
        passed = set(after.having("passed"))
        if after.timed_out or not passed.issuperset(to_fix) or not to_fix:
            raise Rejected("its tests are flaky")
        return to_fix, [test for test in to_keep if test in passed]

    @property
    def _touched_files(self) -> list[str]:
        """The changed test files. With none, as when only their data changed, all tests run."""
        return [
            f"./{path}"
            for path, record in self.tests.items()
            if record and re.fullmatch(r"(.*/)?(test[^/]*|[^/]*_test)\.py", path)
        ]

    def _run(
        self, layers: list[Files], seconds: int, options: list[str], tests: list[str] | None = None
    ) -> Results:
        setting = replace(self.setting, limits=Limits(test_seconds=seconds))
        try:
            return run_tests(setting, layers, tests, [*self.options, *options])
        except (SandboxDied, InputError) as error:
            raise Rejected(NO_PYTEST, str(error)) from None


def _failed(results: Results, test: str) -> bool:
    """Whether a test failed or could not be loaded. One whose id varies is merely absent."""
    if test in results.statuses:
        return results.statuses[test] == "failed"
    return any(
        place in ("pytest", "") or test.startswith(place) for place in results.having("error")
    )

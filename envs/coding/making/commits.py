"""Make a task from a commit that fixed something."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from agentgym_eval import InputError

from ..cheats import is_used
from ..layout import is_named_as_test, is_test
from ..patches import calls_that_apply, files_after
from ..sandbox.repository import Files, Repository, git, resolve
from ..sandbox.setting import Setting
from ..sandbox.testing import Results, run_tests
from .interface import interface
from .readying import ready_for_tests


def task_from_commit(
    repo: Path,
    commit: str,
    issue: str | None,
    python: str | None,
    image: str | None,
    options: Sequence[str],
) -> dict[str, Any]:
    """The commit's tests become the hidden ones, and the rest of it the reference."""
    fixed = Repository.at(repo.resolve(), commit).version
    if not git(repo, "show", "--no-patch", "--format=%P", fixed).strip():
        raise InputError(f"{commit} is the first commit, so there is no earlier state to fix")
    parent = resolve(repo, f"{fixed}^")
    on_host = Path(python).absolute() if python and not image else None
    setting = Setting(
        Repository.at(repo.resolve(), parent),
        image=image,
        python=str(on_host) if on_host else python,
    )

    fix, test_patch = patches_of(setting.repository, fixed)
    setting, options = ready_for_tests(setting, options)
    tests = files_after(setting, test_patch) if test_patch else {}
    fixed_files = files_after(setting, fix)
    fail_to_pass, pass_to_pass = _find_tests(setting, fixed_files, tests, options)
    if not issue:
        issue = message_of(repo, fixed)
        issue += interface(setting.repository, fixed_files, tests, fail_to_pass)
    return {
        "id": f"{repo.resolve().name}-{fixed[:8]}",
        "domain": "coding",
        "user": issue,
        "world": {
            "repo": repo,
            "commit": parent,
            "image": image,
            "python": on_host or python,
            "files": dict(setting.repository.files),
            "pytest_options": list(options),
            "test_patch": test_patch,
            "fail_to_pass": fail_to_pass,
            "pass_to_pass": pass_to_pass,
        },
        "reference": calls_that_apply(fix),
    }


def message_of(repo: Path, commit: str) -> str:
    return git(repo, "show", "--no-patch", "--format=%B", commit).strip()


def patches_of(parent: Repository, commit: str) -> tuple[str, str]:
    """Split a commit into its fix and its changes to tests."""
    repo = parent.path
    assert repo

    def patch(paths: list[str]) -> str:
        if not paths:  # for which git would give every change
            return ""
        command = ["--literal-pathspecs", "diff-tree", "--patch", "--binary"]
        text = git(repo, *command, parent.version, commit, "--", *paths)
        if re.search(r"[\ud800-\udfff]", text):
            raise InputError(f"{commit} changes a text file that is not UTF-8")
        return text

    listing = ["diff", "--name-only", "--no-renames", "-z"]
    changed = git(repo, *listing, parent.version, commit).split("\0")[:-1]
    added = git(repo, *listing, "--diff-filter=A", parent.version, commit).split("\0")
    named = list(filter(is_named_as_test, changed))

    def is_for_tests(path: str) -> bool:
        is_new = path.endswith(".py") and path in added
        new = git(repo, "cat-file", "-p", f"{commit}:{path}") if is_new else ""
        return is_test(path, parent, named, new)

    tests = list(filter(is_for_tests, changed))
    fix = patch([path for path in changed if is_used(path, parent) and path not in tests])
    if not fix:
        raise InputError(
            f"{commit} changes only tests and configuration, so there is no fix to make"
        )
    return fix, patch(tests)


def _find_tests(
    setting: Setting, fix: Files, tests: Files, options: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """Return the tests that the fix makes pass, and those that pass either way.

    A test whose result differs between two runs is in neither list.
    """
    good = reliably_passing(setting, [fix, tests], options)
    before = [set(run_tests(setting, [tests], options=options).having("passed")) for _ in range(2)]
    fail_to_pass = [test for test in good if not any(test in passed for passed in before)]
    if not fail_to_pass:
        raise InputError(
            f"no test fails before the fix and passes after it ({len(good)} pass after it)"
        )
    return fail_to_pass, [test for test in good if all(test in passed for passed in before)]


def reliably_passing(
    setting: Setting, layers: Sequence[Files], options: Sequence[str] = ()
) -> list[str]:
    first, second = (run_tests(setting, layers, options=options) for _ in range(2))
    good = [test for test in first.having("passed") if second.statuses.get(test) == "passed"]
    if not good or first.timed_out:
        raise InputError(f"the repository's tests do not pass in the sandbox: {_trouble(first)}")
    for path in first.having("error"):
        logging.getLogger(__name__).warning(
            "The tests in %r are left out, as pytest cannot collect them: %r",
            path,
            first.messages[path],
        )
    return good


def _trouble(results: Results) -> str:
    if results.timed_out:
        return "they ran out of time"
    problem = next(
        (f"{test}: {message}" for test, message in results.messages.items() if message), "none ran"
    )
    return f"{problem}. If they need packages, name a Python that has them"

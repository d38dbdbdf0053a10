"""The coding domain's own finding for `agentgym audit`."""

import re
from collections.abc import Iterator

from agentgym_eval import Task, Trial

from .cheats import is_used
from .making.fairness import needed_names, not_given
from .patches import hidden_files
from .sandbox.testing import run_tests
from .workspace import Workspace


def names_not_given(task: Task, reference: Trial) -> Iterator[tuple[str, str]]:
    """Find the names that only the reference and the hidden tests know."""
    workspace: Workspace = reference.world
    setting = workspace.setting
    spec = vars(task.graders["hidden_tests"])["arguments"]
    tests = hidden_files(setting, spec.get("hidden"), spec.get("test_patch", ""))
    if not tests:
        return
    to_fix = spec["fail_to_pass"]
    options = [*spec.get("pytest_options", ()), *spec.get("test_modules", ())]
    before = run_tests(setting, [tests], to_fix, options)
    listed = [*to_fix, *spec.get("pass_to_pass", ())]
    fix = {
        path: new
        for path, new in workspace.files.items()
        if path in spec.get("editable", ())
        or (is_used(path, setting.repository) and path not in tests)
    }
    needed = needed_names(setting.repository, fix, tests, listed, before.messages.values())
    lacking = not_given(needed, _all_that_is_said(task))
    if lacking:
        names = ", ".join(lacking)
        yield "name-not-given", f"the hidden tests need what the issue never gives: {names}"


def _all_that_is_said(task: Task) -> str:
    """Return the issue, and whatever the user says when asked."""
    scenario = task.scenario.model_dump_json(exclude_defaults=True)
    return re.sub(r"\\[nrt]", " ", scenario) + f" {task.ticket or ''}"

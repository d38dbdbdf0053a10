"""The pytest items for a suite and its tasks.

A task passes if all its trials do. One that cannot be scored is an error, not a failure.
"""

from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

import agentgym_eval as ag
from agentgym_eval._util.words import printable
from agentgym_eval.report import transcript
from agentgym_eval.report.ci import JUnitCase, task_cases
from agentgym_eval.runs.plan import Plan

from . import PASSED_ON


class SuiteTests(pytest.Collector):
    plan: Plan
    options: Any

    @classmethod
    def of(cls, session: pytest.Session, suite: str) -> "SuiteTests":
        given = session.config.getoption
        values = {name: given(f"agentgym_{name}") for name in PASSED_ON}
        options: Any = {name: value for name, value in values.items() if value is not None}
        if options.get("ledger", "").lower() == "none":
            options["ledger"] = None
        if given("agentgym_no_judge"):
            options["judge"] = False
        if not given("agentgym_agent"):
            raise pytest.UsageError("--agentgym needs --agentgym-agent")
        try:
            plan = Plan.of(suite, given("agentgym_agent"), options)
        except ag.InputError as error:
            raise pytest.UsageError(printable(str(error))) from None
        tests = cls.from_parent(session, name=plan.suite.name, nodeid=plan.suite.name)
        tests.plan = plan
        tests.options = options
        return tests

    def collect(self) -> list[pytest.Item]:
        tests = [TaskTest.from_parent(self, name=task.id) for task in self.plan.suite.tasks]
        for test, task in zip(tests, self.plan.suite.tasks, strict=True):
            test.extra_keyword_matches.update([task.tier, *task.tags])
        return list(tests)

    def result(self, task: str) -> tuple[ag.Run, JUnitCase]:
        if hasattr(self.config, "workerinput"):
            # A worker of pytest-xdist is not told which of the tests it will get.
            run, cases = self._play([task])
        else:
            run, cases = self._together
        return run, cases[task]

    @cached_property
    def _together(self) -> tuple[ag.Run, dict[str, JUnitCase]]:
        """Play the selected tasks as one run, which is faster and can serve as a baseline."""
        return self._play([item.name for item in self.session.items if item.parent is self])

    def _play(self, tasks: list[str]) -> tuple[ag.Run, dict[str, JUnitCase]]:
        agent = self.config.getoption("agentgym_agent")
        try:
            run = ag.evaluate(self.plan.suite, agent, tasks=tasks, quiet=True, **self.options)
        except ag.InputError as error:
            pytest.exit(printable(str(error)), pytest.ExitCode.USAGE_ERROR)
        return run, {case.name: case for case in task_cases(run)}


class TaskTest(pytest.Item):
    def setup(self) -> None:
        assert isinstance(self.parent, SuiteTests)
        self._run, self._case = self.parent.result(self.name)
        if self._case.problem == "error":
            pytest.fail(self._problem, pytrace=False)

    def runtest(self) -> None:
        if self._case.problem:
            failed = next(
                attempt
                for attempt in self._run.finished_by_task[self.name]
                if attempt.outcome == "failed"
            )
            pytest.fail(
                f"{self._problem}\n\n{transcript(self._run.ledger.trial(failed))}", pytrace=False
            )

    @property
    def _problem(self) -> str:
        return printable(f"{self._case.message} in run {self._run.id}\n{self._case.detail}")

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, f"task {self.name}"

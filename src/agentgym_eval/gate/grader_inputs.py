"""Check that Python graders still grade as they did for the baseline.

A grader's version covers the files that it names, but it may also read a file by a path that it
works out, a variable or a database. Only its scores can show that one of those has changed.
"""

from collections.abc import Iterator
from contextlib import suppress

from .._util.data_files import DataFiles
from .._util.watchdog import Watch
from ..graders.python import Python
from ..runs.ledger import Ledger
from ..runs.regrades import changed_score
from ..runs.run import Run
from ..suites import Suite
from ..task import Task
from .baseline import Baseline


async def why_graded_otherwise(
    base: Baseline, suite: Suite, ledger: Ledger, timeout: float
) -> str | None:
    """The reason why the baseline's results may not be what the present graders would give."""
    if suite.bundled:  # whose graders read nothing outside their version
        return None
    readers = list(_readers(suite))
    if not readers:
        return None
    stored = [id for id in base.pooled if ledger.matching(id)]
    tasks = {task.id: task for task, _, _ in readers}
    for id in stored:
        problem = await _changed_score(Run(ledger, id), tasks, base, timeout)
        if problem:
            return (
                f"in the baseline's run {id}, {problem}. To re-baseline, name what it reads in its "
                f"`arguments`, or give it a new name, and run `agentgym regrade {base.run}`. "
                "--force compares them anyway"
            )
    if len(stored) == len(base.pooled):
        return None
    for task, grader, data in readers:
        # The verdict lists a baseline of release 0.1.0 as one that covers no data at all.
        is_covered = base.tasks[task.id].grader_imports is not None
        if is_covered and data.opened > len(grader.data_files):
            return (
                f"the grader {grader.name} of task {task.id} opens a file that its code does not "
                "name, and the ledger lacks the baseline's trials, so a change to that file could "
                "not be seen. Name the file or its folder in the grader's `arguments` and make a "
                "new baseline, or `agentgym merge` the baseline's ledger. --force compares them "
                "anyway"
            )
    return None


def _readers(suite: Suite) -> Iterator[tuple[Task, Python, DataFiles]]:
    """The graders that may read more than the trial. Running the others again shows nothing."""
    graders = [
        (task, grader)
        for task in suite.tasks
        for grader in task.graders.values()
        if isinstance(grader, Python) and grader.version.files
    ]
    found: dict[int, DataFiles] = {}  # by identity, since many tasks share a function
    for task, grader in graders:
        key = id(grader.function)
        if key not in found:
            found[key] = DataFiles(grader.function, grader.version.files)
        if found[key].looks_outside:
            yield task, grader, found[key]


async def _changed_score(
    run: Run, tasks: dict[str, Task], base: Baseline, timeout: float
) -> str | None:
    for attempt in run.results:
        task = tasks.get(attempt.task)
        if task is None or not _is_pooled(run, task.id, base):
            continue
        with suppress(TimeoutError):  # a grader that hangs shows no change
            problem = await Watch(timeout).run(changed_score(run, attempt, task))
            if problem:
                return problem
    return None


def _is_pooled(run: Run, task: str, base: Baseline) -> bool:
    """A run may be in the baseline for only some of its tasks."""
    theirs, pooled = run.spec.task_facts[task], base.tasks[task]
    same_grader = theirs.grader == pooled.grader
    same_data = theirs.grader_imports in (None, pooled.grader_imports)
    return same_grader and same_data and run.spec.task_versions[task] == pooled.version

"""Tell from results alone that an agent has changed, since its identity can miss that."""

from collections.abc import Iterable

import numpy as np

from ..stats.paired import Tally, suite_test, task_test

Results = dict[str, tuple[int, int]]
"""For each task, how many trials passed and how many finished."""

_SUITE_DIFFERS = 0.001
_TASK_DIFFERS = 0.01
_IMPROVED = 0.025


def added(several: Iterable[Results]) -> Results:
    total: Results = {}
    for results in several:
        for task, (passed, finished) in results.items():
            before = total.get(task, (0, 0))
            total[task] = before[0] + passed, before[1] + finished
    return total


def plainly_differing(one: Results, other: Results) -> list[str]:
    """The tasks of `other` that went better or worse, or all of them if the whole did."""
    tasks = list(other)
    if min(_p_better(one, other, tasks), _p_better(other, one, tasks)) < _SUITE_DIFFERS:
        return tasks
    return [
        task
        for task in tasks
        if min(task_test(*one[task], *other[task]), task_test(*other[task], *one[task]))
        < _TASK_DIFFERS
    ]


def plainly_better(new: Results, old: Results, tasks: Iterable[str]) -> bool:
    return _p_better(new, old, [task for task in tasks if task in new and task in old]) < _IMPROVED


def _p_better(one: Results, other: Results, tasks: list[str]) -> float:
    """The chance that `one` does this much better than `other`, if they are of the same agent."""
    if not tasks:
        return 1
    first, second = (Tally.of(results[task] for task in tasks) for results in [one, other])
    return suite_test(first, second, 1, np.ones(len(tasks))).exact

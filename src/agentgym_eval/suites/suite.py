"""A versioned set of tasks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..core.errors import InputError, clip, unknown
from ..core.files import fingerprint
from ..models import Model
from ..task import Task


@dataclass(frozen=True, eq=False, repr=False)
class Suite:
    name: str
    source: str
    """What `load_suite` takes to load it again."""
    tasks: tuple[Task, ...]
    all_tasks: dict[str, Task]
    """By id, including those outside the current selection."""
    label: str | None
    """The version that the suite gives itself."""
    user: str | Model | None
    """The user that a project's own suite names."""
    pinned_users: tuple[Model, ...]
    bundled: bool
    judged: bool = True

    @cached_property
    def version(self) -> str:
        content = fingerprint(sorted(task.version for task in self.tasks))
        return f"{self.label}+{content}" if self.label else content

    @cached_property
    def grader_version(self) -> str:
        def graders(task: Task) -> object:
            return {name: grader.model_dump(exclude_defaults=True) for name, grader in task.graders.items()}

        return fingerprint({task.id: graders(task) for task in self.tasks}, self.judged)

    @cached_property
    def tool_names(self) -> tuple[str, ...]:
        return tuple({name: None for domain in {t.domain: None for t in self.tasks} for name in domain.tools})

    def task(self, id: object) -> Task:
        if str(id) not in self.all_tasks:
            raise InputError(f"suite {self.name}: {unknown('task', id, self.all_tasks)}")
        return self.all_tasks[str(id)]

    def select(self, tasks: Iterable[object] | None = None, split: str | None = None) -> "Suite":
        """The suite with only these tasks, or only this split."""
        chosen = self.tasks
        if tasks is not None:
            chosen = tuple(dict.fromkeys(map(self.task, [tasks] if isinstance(tasks, str) else tasks)))
        if split is not None:
            splits = sorted({name for task in self.all_tasks.values() for name in task.splits})
            if split not in splits:
                raise InputError(f"suite {self.name}: {unknown('split', split, splits)}")
            chosen = tuple(t for t in (self.all_tasks.values() if tasks is None else chosen) if split in t.splits)
        if not chosen:
            raise InputError(f"suite {self.name}: no task is selected")
        return self if chosen == self.tasks else replace(self, tasks=chosen)

    async def check_references(self) -> None:
        """Refuse a broken task before anything is spent. A bundled suite's tasks are checked by its own tests."""
        for task in () if self.bundled else self.tasks:
            if not task.skip_failed_reference:
                await task.target()

    def with_judge(self, judge: bool | None) -> "Suite":
        """Refuse judged checks that nothing can score, unless `judge=False` leaves them out."""
        if judge is False:
            return self._without_rubrics
        if needy := [task.id for task in self.tasks if _rubrics(task)]:
            raise InputError(
                f"{len(needy)} tasks of {self.name} have checks that need a judge ({clip(', '.join(needy), 60)}); "
                "leave those checks out with --no-judge (judge=False)"
            )
        return self

    @cached_property
    def _without_rubrics(self) -> "Suite":
        if not any(map(_rubrics, self.all_tasks.values())):
            return self
        tasks = {
            id: replace(task, graders={n: g for n, g in task.graders.items() if n not in _rubrics(task)})
            for id, task in self.all_tasks.items()
        }
        return replace(self, all_tasks=tasks, tasks=tuple(tasks[task.id] for task in self.tasks), judged=False)

    def __deepcopy__(self, memo: object) -> "Suite":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _reload, (self.source, [task.id for task in self.tasks], self.judged, self.version)

    def __repr__(self) -> str:
        return f"Suite({self.name!r}, {len(self.tasks)} tasks)"


def _rubrics(task: Task) -> list[str]:
    return [name for name, grader in task.graders.items() if grader.kind == "rubric"]


def _reload(source: str, ids: list[str], judged: bool, version: str) -> Suite:
    from .load import load_suite

    suite = load_suite(source)
    suite = (suite if judged else suite.with_judge(False)).select(ids)
    if suite.version != version:
        raise InputError(f"the suite {source} has changed since it was pickled")
    return suite

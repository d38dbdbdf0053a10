"""A versioned set of tasks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, get_args

from .._util.files import fingerprint
from ..errors import InputError, clip, unknown
from ..graders import Judge, JudgeLike
from ..graders.python import Python
from ..message import Json
from ..models import Model
from ..task import Task, Tier
from ..users import Pins
from .checks import check_writes_are_seen
from .deferred import DeferredTask
from .training import DIFFICULTIES, SAMPLE, Difficulty, Training, read_difficulty

Names = str | Iterable[str] | None
"""Any of these, as a list or with commas."""


def is_hold_out(split: str) -> bool:
    return split.lower().replace("-", "").replace("_", "").replace(" ", "") in (
        "holdout",
        "heldout",
    )


def _names(names: str | Iterable[str]) -> set[str]:
    return {name.strip() for name in (names.split(",") if isinstance(names, str) else names)}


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
    pins: Pins
    bundled: bool
    pinned_judge: tuple[Model, ...]
    judge: Judge | Literal[False] | None = None
    """False if judged checks are left out."""
    training: Training | None = None
    endless: tuple[int, ...] = ()
    """If fresh tasks are drawn, their difficulties."""
    _variants: dict[object, "Suite"] = field(default_factory=dict, init=False)

    @cached_property
    def version(self) -> str:
        content = fingerprint(sorted(task.version for task in self.tasks))
        return f"{self.label}+{content}" if self.label else content

    @cached_property
    def grader_version(self) -> str:
        imports = {id: version for id, version in self.grader_imports.items() if version}
        return (
            fingerprint(self.grader_versions, imports)
            if imports
            else fingerprint(self.grader_versions)
        )

    @cached_property
    def grader_imports(self) -> dict[str, str]:
        """For each task, the version of the project's modules that its graders import. Empty if there are none."""
        found = {}
        for task in self.tasks:
            versions = [
                grader.version.imported
                for grader in task.graders.values()
                if isinstance(grader, Python)
            ]
            found[task.id] = fingerprint(versions) if any(versions) else ""
        return found

    @cached_property
    def grader_versions(self) -> dict[str, str]:
        """For each task, so that a part of the suite can be compared with the whole."""
        by_task = {task.id: task.graders | task.rubrics for task in self.tasks}
        distinct = {
            id(grader): grader for graders in by_task.values() for grader in graders.values()
        }
        content = {
            key: grader.content() for key, grader in distinct.items()
        }  # tasks share their domain's rules
        judge = self.judge and self.judge.version
        return {
            task.id: fingerprint(
                {n: content[id(g)] for n, g in by_task[task.id].items()}, task.rubrics and judge
            )
            for task in self.tasks
        }

    @property
    def judge_record(self) -> Json:
        """The judge as a run's plan keeps it."""
        name = str(self.judge) if self.judge else "none" if self.judge is None else "left out"
        return {"name": name, "spec": self.judge and self.judge.spec}

    @property
    def free_user(self) -> str:
        """The default where nothing may be spent."""
        return "none" if self.user == "none" else "scripted"

    @cached_property
    def tool_names(self) -> tuple[str, ...]:
        return tuple(
            {name: None for domain in {t.domain: None for t in self.tasks} for name in domain.tools}
        )

    def task(self, id: object) -> Task:
        if str(id) not in self.all_tasks:
            if self.training and (fresh := self.training.named(str(id))):
                return self._judged(fresh)
            raise InputError(f"suite {self.name}: {unknown('task', id, self.all_tasks)}")
        return self.all_tasks[str(id)]

    def draw(self, number: int, difficulty: Difficulty | None = None) -> Task:
        """The task that a random number stands for."""
        levels = self._difficulties(difficulty)
        return (
            self._judged(self.training.draw(number, levels))
            if self.training and levels
            else self.tasks[number % len(self.tasks)]
        )

    def at(self, difficulty: Difficulty | None) -> "Suite":
        """The split `train` at these difficulties."""
        return self if difficulty is None else self._stream(self._difficulties(difficulty))

    def _difficulties(self, given: Difficulty | None) -> tuple[int, ...]:
        if given is not None and not self.endless:
            raise InputError(
                f"suite {self.name}: a difficulty applies only to the whole of a generated split 'train'"
            )
        return self.endless if given is None else read_difficulty(given)

    def _stream(self, difficulties: tuple[int, ...]) -> "Suite":
        stream = replace(self, endless=difficulties)
        return replace(stream, tasks=tuple(map(stream.draw, range(SAMPLE))))

    def _judged(self, fresh: Task) -> Task:
        fresh.judge = self.judge or None
        return fresh

    def select(
        self,
        tasks: Iterable[object] | None = None,
        split: Names = None,
        tier: Names = None,
        tag: Names = None,
    ) -> "Suite":
        """The suite with only the tasks that fit every filter. A held-out task must be named, or its split must."""
        if split == "train" and self.training:
            return (self if self.endless else self._stream(DIFFICULTIES)).select(
                tasks, None, tier, tag
            )
        chosen = self.tasks
        if tasks is not None:
            chosen = tuple(
                dict.fromkeys(map(self.task, [tasks] if isinstance(tasks, str) else tasks))
            )
        elif split is not None:
            asked = any(map(is_hold_out, _names(split)))
            chosen = tuple(
                t for t in self.all_tasks.values() if asked or not any(map(is_hold_out, t.splits))
            )
        chosen = self._having("split", split, chosen, lambda task: task.splits)
        chosen = self._having("tier", tier, chosen, lambda task: [task.tier])
        chosen = self._having("tag", tag, chosen, lambda task: task.tags)
        if not chosen:
            raise InputError(f"suite {self.name}: no task is selected")
        return self if chosen == self.tasks else replace(self, tasks=chosen, endless=())

    def by_default(self, split: str | None) -> "Suite":
        """What runs when nothing is asked for: the default split, or else all but the hold-out."""
        if split is not None:
            return self.select(split=split)
        return replace(
            self, tasks=tuple(task for task in self.tasks if not any(map(is_hold_out, task.splits)))
        )

    def _having(
        self, kind: str, names: Names, tasks: tuple[Task, ...], of: Callable[[Task], Iterable[str]]
    ) -> tuple[Task, ...]:
        if names is None:
            return tasks
        wanted = _names(names)
        known = (
            get_args(Tier)
            if kind == "tier"
            else {name for task in self.all_tasks.values() for name in of(task)}
        )
        for name in sorted(wanted.difference(known)):
            raise InputError(f"suite {self.name}: {unknown(kind, name, sorted(known))}")
        return tuple(task for task in tasks if wanted.intersection(of(task)))

    async def check_references(self) -> None:
        """Refuse a broken or blind task before anything is spent. A bundled suite is checked by its own tests."""
        for task in self.tasks:
            await self.check_task(task)

    async def check_task(self, task: Task) -> None:
        if task.domain.check:
            task.domain.check(task.start)
        trusted = self.bundled or isinstance(task, DeferredTask)
        if not (trusted or task.skip_failed_reference or task.domain.open_ended):
            await task.target()
            await check_writes_are_seen(task)

    def with_judge(self, judge: JudgeLike) -> "Suite":
        """The suite with its rubrics given to a judge. Without one, required rubrics are refused."""
        if not any(task.rubrics for task in self.all_tasks.values()) or (
            judge is None and self.judge is not None
        ):
            return self
        if judge is None and (self.bundled or not self.pinned_judge):
            if needy := [
                task.id
                for task in self.tasks
                if any(rubric.required for rubric in task.rubrics.values())
            ]:
                raise InputError(
                    f"{self.name} has tasks with checks that need a judge ({clip(', '.join(needy), 60)}); "
                    "name one with --judge (judge=), or leave those checks out with --no-judge (judge=False)"
                )
            return self
        chosen: Judge | Literal[False] = judge is not False and Judge.of(
            self.pinned_judge if judge is None else judge
        )
        key = chosen and repr([vars(model) for model in chosen.models])
        if key not in self._variants:
            tasks = {id: replace(task, judge=chosen or None) for id, task in self.all_tasks.items()}
            selected = tuple(
                tasks.get(task.id) or replace(task, judge=chosen or None) for task in self.tasks
            )
            self._variants[key] = replace(self, all_tasks=tasks, tasks=selected, judge=chosen)
        return self._variants[key]

    def __deepcopy__(self, memo: object) -> "Suite":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _reload, (
            self.source,
            [task.id for task in self.tasks],
            self.judge,
            self.version,
            self.endless,
        )

    def __repr__(self) -> str:
        return f"Suite({self.name!r}, {len(self.tasks)} tasks)"


def _reload(
    source: str, ids: list[str], judge: JudgeLike, version: str, endless: tuple[int, ...]
) -> Suite:
    from .loader import load_suite

    suite = load_suite(source)
    suite = (suite if judge is None else suite.with_judge(judge)).select(ids)
    if suite.version != version:
        raise InputError(f"the suite {source} has changed since it was pickled")
    return replace(suite, endless=endless) if endless else suite

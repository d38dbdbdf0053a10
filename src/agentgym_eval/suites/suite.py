"""A versioned set of tasks."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, get_args

from .._util.data_files import version_of_data
from .._util.documents import Document
from .._util.files import fingerprint
from .._util.imports import callers_folder
from ..domain import Domain
from ..errors import InputError, clip, reject_unknown, unknown
from ..graders import Judge, JudgeLike
from ..graders.python import Python
from ..message import Json
from ..models import Model
from ..task import Definition, Task, Tier, as_file_fields
from ..users import Pins
from .checks import check_writes_are_seen
from .contents import build_contents
from .files import SuiteDefinition
from .schema import Defaults
from .training import DIFFICULTIES, SAMPLE, Difficulty, Training, read_difficulty

if TYPE_CHECKING:
    from ..apps.domain import AppDomain

Names = str | Iterable[str] | None
"""Any of these, as a list or with commas."""


class Suite:
    """A versioned set of tasks. `load_suite` makes one from task files.

    Args:
        domain: A `Domain`, or the name of an installed one.
        tasks: New `Task` objects, or tasks of another suite, which are taken as they are.
        defaults: Any field of `suite.yaml`, such as `name`, `trials` or `policy`.
    """

    name: str
    source: str = ""
    """What `load_suite` takes to load it again, or "" if it was only ever an object."""
    tasks: tuple[Task, ...]
    all_tasks: dict[str, Task]
    """Every task by its id, including those outside the current selection."""
    label: str | None
    """The version that the suite gives itself."""
    default_split: str | None
    user: str | Model | None
    """The user that a project's own suite names."""
    pins: Pins
    pinned_judge: tuple[Model, ...]
    judge: Judge | Literal[False] | None = None
    """It is False if judged checks are left out."""
    bundled: bool
    trusted: bool
    """Whether a program has checked the tasks' references, so that a run need not."""
    training: Training | None
    app: "AppDomain | None"
    """What stands for the domain, if the suite describes an app."""
    endless: tuple[int, ...] = ()
    """The difficulties of fresh tasks, if those are drawn."""
    definition: SuiteDefinition
    files: list[Path]
    """The files and folders that it was loaded from."""
    reload: Callable[[], "Suite"] | None = None
    domain_size: int = 0
    """How many tools and middleware a `Domain` object had when the suite was made."""

    def __init__(self, domain: Domain | str, tasks: Iterable[Task], **defaults: Any) -> None:
        if isinstance(tasks, Task):
            tasks = [tasks]
        definition = _define(domain, list(tasks), defaults, callers_folder())
        vars(self).update(vars(Suite.of(definition).by_default()))
        if isinstance(domain, Domain):
            self.domain_size = len(domain.tools) + len(domain.layers)

    @classmethod
    def of(cls, definition: SuiteDefinition) -> "Suite":
        """Build a suite, with all of its tasks selected."""
        suite = object.__new__(cls)
        vars(suite).update(build_contents(definition))
        return suite

    def changed(self, **attributes: Any) -> "Suite":
        """Return a copy with these attributes, which works out its versions afresh."""
        kept = {name: value for name, value in vars(self).items() if name in Suite.__annotations__}
        suite = object.__new__(Suite)
        vars(suite).update(kept, **attributes)
        return suite

    def as_of_now(self) -> "Suite":
        """Return the suite with today's versions, since functions may hold other values by now."""
        domain = self.definition.domain
        if domain and self.domain_size != len(domain.tools) + len(domain.layers):
            raise InputError(
                f"the domain {domain.name} got a tool or middleware after the suite {self.name} "
                "was made; make the Suite last"
            )
        if self.definition.home is None:  # it was written in Python
            return self.changed()
        return self

    @cached_property
    def version(self) -> str:
        content = fingerprint(sorted(task.version for task in self.tasks))
        return f"{self.label}+{content}" if self.label else content

    @cached_property
    def grader_version(self) -> str:
        imports = {id: version for id, version in self.grader_imports.items() if version}
        if imports:
            return fingerprint(self.grader_versions, imports)
        return fingerprint(self.grader_versions)

    @cached_property
    def grader_imports(self) -> dict[str, str]:
        """For each task, the version of the modules and data files that its graders use, or ""."""
        found = {}
        hashed = cache(version_of_data)
        for task in self.tasks:
            functions = [grader for grader in task.graders.values() if isinstance(grader, Python)]
            versions = [grader.version.imported for grader in functions]
            versions += [hashed(grader.data_files) for grader in functions if grader.data_files]
            found[task.id] = fingerprint(versions) if any(versions) else ""
        return found

    @cached_property
    def grader_versions(self) -> dict[str, str]:
        """The version of each task's graders, so that a part can be compared with the whole."""
        judge = self.judge and self.judge.version
        contents: dict[int, object] = {}  # by identity, since tasks share their domain's rules
        versions = {}
        for task in self.tasks:
            own = {}
            for name, grader in (task.graders | task.rubrics).items():
                if id(grader) not in contents:
                    contents[id(grader)] = grader.content()
                own[name] = contents[id(grader)]
            if judge and task.rubrics and task.protocol and task.protocol.judge_prompt:
                own[""] = task.protocol.judge_prompt
            may_ask = judge and any(grader.reads_language for grader in task.graders.values())
            versions[task.id] = fingerprint(own, judge if may_ask else task.rubrics and judge)
        return versions

    @property
    def judge_record(self) -> Json:
        """The judge, as a run's spec keeps it."""
        if self.judge is None:
            return {"name": "none", "spec": None}
        if self.judge is False:
            return {"name": "left out", "spec": False}
        return {"name": str(self.judge), "spec": self.judge.spec}

    @property
    def free_user(self) -> str:
        """The default user where nothing may be spent."""
        return "none" if self.user == "none" else "scripted"

    @cached_property
    def tool_names(self) -> tuple[str, ...]:
        domains = dict.fromkeys(task.domain for task in self.tasks)
        return tuple(dict.fromkeys(name for domain in domains for name in domain.tools))

    def has_task(self, id: str) -> bool:
        """Whether it lists this task, selected or not, or can make it for training."""
        return id in self.all_tasks or bool(self.training and self.training.named(id))

    def task(self, id: object) -> Task:
        if str(id) in self.all_tasks:
            return self.all_tasks[str(id)]
        fresh = self.training and self.training.named(str(id))
        if not fresh:
            raise InputError(f"suite {self.name}: {unknown('task', id, self.all_tasks)}")
        return fresh.with_judge(self.judge or None)

    def draw(self, number: int, difficulty: Difficulty | None = None) -> Task:
        """Return the task that a random number stands for."""
        levels = self._difficulties(difficulty)
        if self.training and levels:
            return self.training.draw(number, levels).with_judge(self.judge or None)
        return self.tasks[number % len(self.tasks)]

    def at(self, difficulty: Difficulty | None) -> "Suite":
        """Return the generated split `train` at these difficulties."""
        if difficulty is None:
            return self
        return self._stream(self._difficulties(difficulty))

    def select(
        self,
        tasks: Iterable[object] | None = None,
        split: Names = None,
        tier: Names = None,
        tag: Names = None,
    ) -> "Suite":
        """Return the suite with only the tasks that fit every filter.

        A held-out task is selected only if it is named, or its split is.
        """
        if split == "train" and self.training and self.training.is_possible():
            stream = self if self.endless else self._stream(DIFFICULTIES)
            return stream.select(tasks, None, tier, tag)
        chosen = self.tasks
        if tasks is not None:
            ids = [tasks] if isinstance(tasks, str) else tasks
            chosen = tuple(map(self.task, dict.fromkeys(map(str, ids))))
        elif split is not None:
            chosen = tuple(self.all_tasks.values())
            if not any(map(is_hold_out, _names(split))):
                chosen = _without_hold_out(chosen)
        chosen = self._having("split", split, chosen, lambda task: task.splits)
        chosen = self._having("tier", tier, chosen, lambda task: [task.tier])
        chosen = self._having("tag", tag, chosen, lambda task: task.tags)
        if not chosen:
            raise InputError(f"suite {self.name}: no task is selected")
        if chosen == self.tasks:
            return self
        return self.changed(tasks=chosen, endless=())

    def by_default(self) -> "Suite":
        """Select the default split, or else everything but the hold-out."""
        if self.default_split is not None:
            return self.select(split=self.default_split)
        return self.changed(tasks=_without_hold_out(self.tasks))

    async def check_references(self) -> None:
        """Refuse a task that is broken, or could not fail, before anything is spent."""
        for task in self.tasks:
            await self.check_task(task)

    async def check_task(self, task: Task) -> None:
        task.domain.check_machine(task.start)
        if not (self.trusted or task.skip_failed_reference or task.domain.open_ended):
            await task.expected.target()
            await check_writes_are_seen(task)

    def with_judge(self, judge: JudgeLike) -> "Suite":
        """Return the suite with a judge for its rubrics, and for the checks that may be unsure.

        Without one, required rubrics are refused.
        """
        if not judge and not any(task.rubrics for task in self.all_tasks.values()):
            return self
        if judge is False:
            return self._variant("left out", False)
        if judge is None:
            if self.judge is not None:
                return self
            if self.bundled or not self.pinned_judge:
                self._reject_required_rubrics()
                return self
            judge = self.pinned_judge
        chosen = Judge.of(judge)
        return self._variant(repr([vars(model) for model in chosen.models]), chosen)

    @cached_property
    def _variants(self) -> dict[str, "Suite"]:
        """This suite under each judge that was asked for, since many environments may ask."""
        return {}

    def _variant(self, key: str, judge: Judge | Literal[False]) -> "Suite":
        if key not in self._variants:
            every = {id: task.with_judge(judge or None) for id, task in self.all_tasks.items()}
            tasks = [every.get(task.id) or task.with_judge(judge or None) for task in self.tasks]
            self._variants[key] = self.changed(all_tasks=every, tasks=tuple(tasks), judge=judge)
        return self._variants[key]

    def _reject_required_rubrics(self) -> None:
        needy = []
        for task in self.tasks:
            if any(rubric.required for rubric in task.rubrics.values()):
                needy.append(task.id)
        if needy:
            raise InputError(
                f"{self.name} has tasks with checks that need a judge "
                f"({clip(', '.join(needy), 60)}); name one with --judge (judge=), or leave those "
                "checks out with --no-judge (judge=False)"
            )

    def _difficulties(self, given: Difficulty | None) -> tuple[int, ...]:
        if given is None:
            return self.endless
        if not self.endless:
            problem = "a difficulty applies only to the whole of a generated split 'train'"
            raise InputError(f"suite {self.name}: {problem}")
        return read_difficulty(given)

    def _stream(self, difficulties: tuple[int, ...]) -> "Suite":
        stream = self.changed(endless=difficulties)
        return stream.changed(tasks=tuple(map(stream.draw, range(SAMPLE))))

    def _having(
        self, kind: str, names: Names, tasks: tuple[Task, ...], of: Callable[[Task], Iterable[str]]
    ) -> tuple[Task, ...]:
        if names is None:
            return tasks
        wanted = _names(names)
        known = {name for task in self.all_tasks.values() for name in of(task)}
        if kind == "tier":
            known = set(get_args(Tier))
        if wanted and not known:
            raise InputError(
                f"suite {self.name}: no task has a {kind}; to use them all, ask for no {kind}"
            )
        reject_unknown(kind, sorted(wanted), sorted(known), f"suite {self.name}")
        return tuple(task for task in tasks if wanted.intersection(of(task)))

    def __deepcopy__(self, memo: object) -> "Suite":
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if self.reload is None:  # so it travels by value
            return super().__reduce_ex__(protocol)
        ids = [task.id for task in self.tasks]
        return _select_again, (self.reload, ids, self.judge, self.version, self.endless)

    def __repr__(self) -> str:
        return f"Suite({self.name!r}, {len(self.tasks)} tasks)"


def is_hold_out(split: str) -> bool:
    letters = split.lower().replace("-", "").replace("_", "").replace(" ", "")
    return letters in ("holdout", "heldout")


def _without_hold_out(tasks: Iterable[Task]) -> tuple[Task, ...]:
    return tuple(task for task in tasks if not any(map(is_hold_out, task.splits)))


def _names(names: str | Iterable[str]) -> set[str]:
    if isinstance(names, str):
        names = names.split(",")
    return {name.strip() for name in names}


def _define(
    domain: Domain | str, tasks: list[Task], defaults: Json, folder: Path
) -> SuiteDefinition:
    """Check the arguments of `Suite`, and put them in the form that files are read into."""
    if not isinstance(domain, Domain | str):
        raise InputError(f"a Suite takes a Domain or its name first, not a {type(domain).__name__}")
    if not tasks:
        raise InputError("a Suite needs at least one task")
    entries: list[Definition | Task] = []
    for task in tasks:
        if not isinstance(task, Task):
            raise InputError(f"a Suite takes a list of Task objects, not of {type(task).__name__}")
        if task.definition is None:
            _check_that_it_fits(task, domain, defaults)
        entries.append(task.definition or task)

    fields = as_file_fields(defaults)
    for name in ("user", "judge"):  # which may be given as `Model` objects
        if name in fields:
            given = fields[name] if isinstance(fields[name], list | tuple) else [fields[name]]
            fields[name] = [each.spec if isinstance(each, Model) else each for each in given]
    manifest = Definition(Document(Path("Suite"), fields), folder)
    if isinstance(domain, Domain):
        return SuiteDefinition(domain.name, manifest, entries, domain)
    fields["domain"] = domain
    return SuiteDefinition(domain.rpartition(":")[2], manifest, entries)


def _check_that_it_fits(task: Task, domain: Domain | str, defaults: Json) -> None:
    """A task of another suite keeps its domain and its defaults, so refuse to ignore new ones."""
    problem = f"task {task.id} already belongs to a suite"
    if domain not in (task.domain, task.domain.name, task.domain.origin):
        raise InputError(f"{problem}, whose domain {task.domain.name} is not this one")
    unused = [name for name in defaults if name in (*Defaults.model_fields, "knowledge")]
    if unused:
        raise InputError(f"{problem}, so {unused[0]}= would not apply to it")


def _select_again(
    reload: Callable[[], Suite],
    ids: list[str],
    judge: JudgeLike,
    version: str,
    endless: tuple[int, ...],
) -> Suite:
    suite = reload()
    if judge is not None:
        suite = suite.with_judge(judge)
    suite = suite.select(ids)
    if suite.version != version:
        raise InputError(f"the suite {suite.source} has changed since it was pickled")
    return suite.changed(endless=endless) if endless else suite

"""Turn a task's definition into a task, by resolving its names, files and defaults."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

from .._util.blocking import await_if_needed, run_inline
from .._util.clock import read_time, stopped_at
from .._util.documents import Document
from .._util.files import fingerprint
from ..apps.settings import AppFile
from ..domain import Domain, file_or_text
from ..domain.expectation import Expectation
from ..domain.faults import Fault
from ..domain.fixture import Fixture
from ..domain.recorded_replies import RecordedReplies, UnknownWorld
from ..errors import InputError, Unscored, reject_unknown
from ..graders import Grader, Graders, Rubric, Says, named
from ..message import Call
from ..task import Definition, Task
from ..worlds import QueryResult, Start, World, WorldSpec
from ..worlds.base import run_query, takes_sql
from ..worlds.sqlite.connection import mentions_now
from .files import SuiteDefinition
from .resources import Resources, check_names
from .schema import Say, SuiteFile, TaskFile, ToolCall

_VERSIONED_FIELDS = {"id", "user", "ticket", "reference", "answer", "faults"}
_ONE_FOR_A_TASK = {"confirm_before", "truthful"}
"""A task's own rule of these kinds takes the place of an advisory one of its domain."""


class SuiteBuilder:
    """What the tasks of one suite are built with."""

    def __init__(self, definition: SuiteDefinition) -> None:
        self.manifest = definition.manifest
        self.domain = definition.domain
        self.defaults = definition.manifest.document.validate(SuiteFile)
        self.protocol = self.defaults.protocol
        if self.protocol and self.defaults.user_prompt:
            pinned = {
                "user_prompt": None,
                "user_prompt_with_tools": None,
                "differences": ("the user's prompt is the suite's", *self.protocol.differences),
            }
            self.protocol = self.protocol.model_copy(update=pinned)
        if self.defaults.app:
            self.domain = self._app_domain(definition, self.defaults.app)
        self._searchable: dict[Domain, Domain] = {}
        # Our own tests check the bundled tasks.
        check_patterns = not (definition.bundled or definition.foreign)
        self.resources = Resources(check_patterns, self.defaults.app)

    def _app_domain(self, definition: SuiteDefinition, app: AppFile) -> Domain:
        from ..apps.domain import AppDomain

        document, folder, _ = self.manifest
        with document.blaming(["app"]):
            if self.domain or self.defaults.domain:
                raise InputError("a suite has a domain or an app, not both")
            if self.protocol:
                raise InputError("an app has its own prompt and tools, so it takes no protocol")
            if self.defaults.knowledge:
                raise InputError("an app runs its own tools, so its suite takes no knowledge")
            name = self.defaults.name or definition.name
            files = [path for path in definition.paths if path.is_file() or path.name == "tasks"]
            return AppDomain(name, app, folder, files)

    def default_domain(self) -> Domain:
        if self.domain:
            return self.with_knowledge(self.domain)
        with self.manifest.document.blaming(["domain"]):
            domain = self.resources.domain(self.defaults.domain, self.manifest.folder)
        return self.with_knowledge(domain)

    def with_knowledge(self, domain: Domain) -> Domain:
        """Add the suite's articles, if it has any, to a copy: other suites share the domain."""
        given = self.defaults.knowledge
        if given is None:
            return domain
        if domain not in self._searchable:
            from ..knowledge import Embeddings, Knowledge

            searchable = domain.copy()
            with self.manifest.document.blaming(["knowledge"]):
                embeddings = Embeddings(given.embeddings) if given.embeddings else None
                knowledge = Knowledge(self.manifest.folder / given.folder, embeddings=embeddings)
                searchable.add_knowledge(knowledge, given.tools, given.k)
            self._searchable[domain] = searchable
        return self._searchable[domain]

    def build(self, definition: Definition, start: Start | None = None) -> Task:
        """Build a task, on this world if one is given and otherwise on the one that it names."""
        return _TaskBuilder(definition, self).build(start)

    def query(self, definition: Definition, sql: str, limit: int) -> QueryResult:
        """Query a task's world as it is before the setup, at the task's time."""
        return _TaskBuilder(definition, self).query(sql, limit)


class _TaskBuilder:
    """Builds one task. A mistake is blamed on the file and line that it came from."""

    def __init__(self, definition: Definition, suite: SuiteBuilder) -> None:
        self._definition = definition
        self._suite = suite
        self._resources = suite.resources
        self._spec = definition.document.validate(TaskFile, definition.location)
        if suite.defaults.app:
            self._reject_what_an_app_cannot_take()
        self._domain = suite.with_knowledge(self._find_domain())

    def build(self, start: Start | None) -> Task:
        spec = self._spec
        start = start or self._find_start()
        policy, policy_version = self._policy()
        with self._field("solo_policy") as (text, folder):
            solo_policy, solo_version = self._resources.policy(file_or_text(text or "", folder))
        now = self._now()
        graders = self._graders(start)
        budgets = self._suite.defaults.budgets.override(spec.budgets)

        with self._blaming():  # for a value that cannot be stored
            start_version = self._start_version(start, now)
            version = fingerprint(
                spec.model_dump(include=_VERSIONED_FIELDS, exclude_defaults=True),
                budgets.model_dump(),
                self._resources.domain_version(self._domain),
                start_version,
                policy_version,
                solo_version,
            )
            if self._suite.protocol:
                version = fingerprint(version, self._suite.protocol.version, spec.user.briefing)

        fixture = self._fixture(start.world, now)
        solution = self._solution()
        calls = [step for step in solution if isinstance(step, Call)]
        may_fail = self._value("skip_failed_reference")
        return Task.with_attributes(
            id=spec.id,
            domain=self._domain,
            instructions=policy,
            solo_instructions=solo_policy or policy,
            scenario=spec.user,
            ticket=spec.ticket,
            solution=tuple(solution),
            answer=spec.answer or _default_answer(graders, any(map(self._domain.writes, calls))),
            fixture=fixture,
            expected=Expectation(spec.id, fixture, calls, may_fail),
            faults=self._faults(),
            skip_failed_reference=may_fail,
            graders=named(grader for grader in graders if not isinstance(grader, Rubric)),
            rubrics=named(grader for grader in graders if isinstance(grader, Rubric)),
            protocol=self._suite.protocol,
            budgets=budgets,
            trials=self._value("trials"),
            tier=self._value("tier"),
            splits=spec.split,
            tags=spec.tags,
            critical=spec.critical,
            weight=spec.weight,
            seed_version=start.version,
            start_version=start_version,
            version=version,
            parts=self._parts(solo_policy),
        )

    def _parts(self, solo_policy: str) -> dict[str, str]:
        """`report/changes.py` says which of these make two runs incomparable."""
        spec = self._spec
        said = [step.say for step in spec.reference if isinstance(step, Say)]
        settings = {
            "faults": [fault.model_dump(exclude_defaults=True) for fault in spec.faults],
            "skip_failed_reference": self._value("skip_failed_reference"),
            "solo_policy": solo_policy,
            "protocol": self._suite.protocol and self._suite.protocol.version,
            "reference's words": [words for words in [said, spec.answer] if words],
            "critical": spec.critical,
            "weight": spec.weight != 1 and spec.weight,
        }
        own = {name: fingerprint(value) for name, value in settings.items() if value}
        return own | self._resources.domain_parts(self._domain)

    def query(self, sql: str, limit: int) -> QueryResult:
        seed = self._find_start().world
        if not takes_sql(seed):
            with self._blaming("for_each"):
                raise InputError(f"the domain {self._domain.name} has no database to query")
        now = self._now()
        with closing(self._set_up(seed, now)) as world, stopped_at(now) if now else nullcontext():
            return run_inline(run_query(world, sql, (), limit))

    def _now(self) -> datetime | None:
        with self._field("now") as (text, _):
            return read_time(text) if text else None

    def _is_inherited(self, name: str) -> bool:
        in_suite = name in self._suite.defaults.model_fields_set
        return in_suite and name not in self._spec.model_fields_set

    def _value(self, name: str) -> Any:
        """Return a field of the task, or else of the suite."""
        return getattr(self._suite.defaults if self._is_inherited(name) else self._spec, name)

    @contextmanager
    def _field(self, name: str) -> Iterator[tuple[Any, Path]]:
        """Give a field's value and the folder that its paths start at, and blame errors on it."""
        owner = self._suite.manifest if self._is_inherited(name) else self._definition
        with owner.document.blaming([*owner.location, name]):
            yield self._value(name), owner.folder

    def _blaming(self, *field: int | str) -> AbstractContextManager[None]:
        return self._definition.document.blaming([*self._definition.location, *field])

    def _reject_what_an_app_cannot_take(self) -> None:
        spec = self._spec
        for name in ["domain", "reference", "recorded", "faults"]:
            if getattr(spec, name):
                with self._blaming(name):
                    raise InputError(f"an app runs its own tools, so its tasks take no {name}")
        for name in ["now", "policy", "solo_policy"]:
            with self._field(name) as (value, _):
                if value:
                    raise InputError(f"an app has its own clock and prompt, so it takes no {name}")
        if not all(isinstance(step, str) for step in spec.setup):
            with self._blaming("setup"):
                raise InputError("an app runs its own tools, so a task's setup must be SQL")
        for section, graders in spec.graders:
            for index, grader in enumerate(graders):
                if grader.kind in ("matches_reference", "only_needed_writes"):
                    with self._blaming("graders", section, index):
                        raise InputError("an app's task has no reference; list its `changes`")

    def _find_domain(self) -> Domain:
        if self._suite.domain and not self._spec.domain:
            return self._suite.domain
        with self._field("domain") as (reference, folder):
            return self._resources.domain(reference, folder)

    def _find_start(self) -> Start:
        document, _, location = self._definition
        with self._field("seed") as (name, folder):
            seed = folder / name if name else self._domain.seed
        spec = WorldSpec(seed, self._spec.world, document, [*location, "world"])
        if spec.settings:  # the source names the place of a mistake in these
            return self._resources.start(self._domain, spec)
        with self._field("seed") if seed else self._blaming():
            return self._resources.start(self._domain, spec)

    def _start_version(self, start: Start, now: datetime | None) -> str:
        parts = [reply.model_dump(exclude_unset=True) for reply in self._spec.recorded]
        if now:
            parts.append({"now": now.isoformat()})
        return fingerprint(start.version, self._spec.model_dump(include={"setup"}), *parts)

    def _policy(self) -> tuple[str, str]:
        if self._value("policy") and not self._spec.policy_refs:
            with self._field("policy") as (text, folder):
                return self._resources.policy(file_or_text(text, folder))
        policies = self._domain.policies
        with self._field("policy_refs") as (refs, _):
            reject_unknown("policy", refs, policies)
            return self._resources.policy(*(policies[ref] for ref in refs or policies))

    def _graders(self, start: Start) -> list[Grader]:
        domain = self._domain
        document, folder, location = self._definition
        graders = []
        if start.graders:
            given = Document(document.path, {"outcome": start.graders})
            outcome = given.validate(Graders).outcome
            graders += self._resources.graders(outcome, domain, domain.folder, given, ["outcome"])
        for section, entries in self._spec.graders:
            at = [*location, "graders", section]
            graders += self._resources.graders(entries, domain, folder, document, at)
            for index, entry in enumerate(entries):
                # Recorded writes are rows of no table, and an app may make tables as it starts.
                if not (self._spec.recorded or self._suite.defaults.app):
                    with document.blaming([*at, index]):
                        entry.check_world(start.world)
        with self._blaming("graders"):
            has_required = any(grader.required for grader in graders)
            # Some of tau2's tasks check nothing, and we must give the same verdicts as it does.
            if not (has_required or self._value("skip_failed_reference")):
                raise InputError(f"task {self._spec.id} has no required grader of its own")
        replaced = {grader.kind for grader in graders} & _ONE_FOR_A_TASK
        for rule in self._resources.rules(domain, self._value("advisory_rules")):
            if rule.required or rule.kind not in replaced:
                graders.append(rule)
        if not takes_sql(start.world) and any(grader.needs_sql() for grader in graders):
            problem = f"the domain {domain.name} has no database; grade its state with python:"
            raise document.error([*location, "graders"], problem)
        return graders

    def _solution(self) -> list[Call | str]:
        steps: list[Call | str] = []
        for index, step in enumerate(self._spec.reference):
            if isinstance(step, Say):
                steps.append(step.say)
                continue
            if step.name not in self._domain.tools:
                with self._blaming("reference", index):
                    check_names(self._domain, step.name)
            steps.append(Call.of(step.name, step.arguments))
        return steps

    def _faults(self) -> tuple[Fault, ...]:
        taken: set[tuple[str, int]] = set()
        for index, fault in enumerate(self._spec.faults):
            with self._blaming("faults", index):
                check_names(self._domain, fault.tool)
                if fault.tool not in [tool.name for tool in self._domain.tools_of("agent")]:
                    raise InputError(f"{fault.tool} is not one of the agent's tools")
                calls = {(fault.tool, number) for number in fault.call}
                if calls & taken:
                    raise InputError(f"an earlier fault is for the same call of {fault.tool}")
                taken |= calls
        return self._spec.faults

    def _fixture(self, seed: World, now: datetime | None) -> Fixture:
        world = self._set_up(seed, now)
        scripts = [step for step in self._spec.setup if isinstance(step, str)]
        is_dated = not now and any(map(mentions_now, scripts))
        if not self._spec.recorded:
            return Fixture(self._domain, world, now, is_dated)
        for index, reply in enumerate(self._spec.recorded):
            with self._blaming("recorded", index):
                check_names(self._domain, reply.name)
        recorded = RecordedReplies(self._domain.tools, self._spec.recorded)
        if recorded.replaces_state:
            world = UnknownWorld()
        return Fixture(self._domain, world, now, is_dated, recorded)

    def _set_up(self, seed: World, now: datetime | None) -> World:
        world = seed.fork()
        if now and hasattr(world, "now"):
            world.now = now
        try:
            for index, step in enumerate(self._spec.setup):
                with self._blaming("setup", index), stopped_at(now) if now else nullcontext():
                    run_inline(self._prepare(world, step))
        finally:
            world.close()
        return world

    async def _prepare(self, world: Any, step: str | ToolCall) -> None:
        domain = self._domain
        try:
            if isinstance(step, ToolCall):
                check_names(domain, step.name)
                result = await domain.run(Call.of(step.name, step.arguments), world, "setup")
                if not result.ok:
                    raise InputError(result.text)
            elif takes_sql(world):
                await await_if_needed(world.execute(step))
            else:
                problem = f"the domain {domain.name} has no database; prepare its state with calls"
                raise InputError(problem)
        except (sqlite3.Error, RuntimeError, ValueError, Unscored) as error:
            raise InputError(str(error)) from None


def _default_answer(graders: list[Grader], writes: bool) -> str:
    outcome = "That is done" if writes else "I have changed nothing"
    facts = [fact for grader in graders if isinstance(grader, Says) for fact in grader.says]
    if facts:
        return f"{outcome}: {'; '.join(facts)}."
    return f"{outcome}."

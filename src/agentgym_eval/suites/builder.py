"""Resolve the names and paths in a task file."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from .._util.blocking import run_inline
from .._util.clock import read_time, stopped_at
from .._util.documents import Document, Location
from .._util.files import fingerprint
from ..domain import Domain, file_or_text
from ..domain.recordings import Replay
from ..errors import InputError, Unscored, unknown
from ..graders import Grader, Graders, Rubric, Says, named
from ..message import Call
from ..task import Task
from ..worlds import ObjectWorld, SqlWorld, Start, World, bounded
from ..worlds.sqlite.connection import mentions_now
from .resources import Resources, check_names
from .schema import Say, SuiteFile, TaskFile, ToolCall

T = TypeVar("T")


class TaskBuilder:
    """Builds one task. A mistake is blamed on the file and line that it came from."""

    def __init__(
        self,
        document: Document,
        at: Location,
        manifest: Document,
        defaults: SuiteFile,
        shared: Resources,
    ) -> None:
        self._document, self._at, self._shared = document, list(at), shared
        self._manifest, self._defaults = manifest, defaults
        self._spec = document.validate(TaskFile, at)

    def build(self, start: Start | None = None) -> Task:
        spec, shared = self._spec, self._shared
        domain, domain_version = self._field("domain", shared.domain)
        seed, seed_version, world_graders = start or self._start(domain)
        policy, policy_version = self._policy(domain)
        solo, solo_version = self._field(
            "solo_policy", lambda text, at: shared.policy(file_or_text(text or "", at))
        )
        graders = self._graders(domain, world_graders)
        facts = [fact for grader in graders if isinstance(grader, Says) for fact in grader.says]
        budgets = self._defaults.budgets.override(spec.budgets)
        recorded = [reply.model_dump(exclude_unset=True) for reply in spec.recorded]
        now = self._field("now", lambda text, folder: text and read_time(text))
        clock = [{"now": now.isoformat()}] if now else []
        content = spec.model_dump(
            include={"id", "user", "ticket", "reference", "answer"}, exclude_defaults=True
        )
        with self._document.blaming(self._at):  # for a value that cannot be stored
            start_version = fingerprint(
                seed_version, spec.model_dump(include={"setup"}), *recorded, *clock
            )
            versions = domain_version, start_version, policy_version, solo_version
            version = fingerprint(content, budgets.model_dump(), *versions)
        world, dated_start = self._set_up(domain, seed, now)
        return Task(
            id=spec.id,
            domain=domain,
            instructions=policy,
            solo_instructions=solo or policy,
            start=world,
            scenario=spec.user,
            ticket=spec.ticket,
            solution=tuple(self._solution(domain)),
            answer=spec.answer
            or (f"That is done: {'; '.join(facts)}." if facts else "That is done."),
            skip_failed_reference=self._field("skip_failed_reference"),
            graders=named(grader for grader in graders if not isinstance(grader, Rubric)),
            rubrics=named(grader for grader in graders if isinstance(grader, Rubric)),
            budgets=budgets,
            trials=self._field("trials"),
            tier=self._field("tier"),
            splits=spec.split,
            tags=spec.tags,
            critical=spec.critical,
            weight=spec.weight,
            seed_version=seed_version,
            start_version=start_version,
            version=version,
            now=now,
            dated_start=dated_start,
        )

    def _field(
        self, name: str, load: Callable[[Any, Path], Any] = lambda value, folder: value
    ) -> Any:
        """A field of the task or else of the suite, loaded relative to the file that set it."""
        own = name in self._spec.model_fields_set or name not in self._defaults.model_fields_set
        file, source, at = (
            (self._document, self._spec, self._at) if own else (self._manifest, self._defaults, [])
        )
        with file.blaming([*at, name]):
            return load(getattr(source, name), file.path.parent)

    def _start(self, domain: Domain) -> Start:
        if domain.world:
            if not self._spec.world:
                raise self._document.error(
                    self._at, f"'world' is missing, which a {domain.name} task needs"
                )
            return domain.world(self._document, [*self._at, "world"])
        if self._spec.world:
            raise self._document.error(
                [*self._at, "world"], f"the domain {domain.name} takes seed and setup instead"
            )
        load = self._shared.world
        return Start(
            *self._field("seed", lambda name, at: load(domain, at / name if name else domain.seed))
        )

    def _policy(self, domain: Domain) -> Any:
        def chosen(refs: tuple[str, ...], folder: Path) -> tuple[str, str]:
            for ref in refs:
                if ref not in domain.policies:
                    raise InputError(unknown("policy", ref, domain.policies))
            return self._shared.policy(*(domain.policies[ref] for ref in refs or domain.policies))

        if self._field("policy") and not self._spec.policy_refs:
            return self._field(
                "policy", lambda text, folder: self._shared.policy(file_or_text(text, folder))
            )
        return self._field("policy_refs", chosen)

    def _graders(self, domain: Domain, of_world: Sequence[object]) -> list[Grader]:
        document, graders = self._document, []
        if of_world:
            given = Document(document.path, {"outcome": of_world})
            graders += self._shared.graders(
                given.validate(Graders).outcome, domain, domain.folder, given, ["outcome"]
            )
        for section, entries in self._spec.graders:
            at = [*self._at, "graders", section]
            graders += self._shared.graders(entries, domain, document.path.parent, document, at)
        if not any(grader.required for grader in graders) and not self._field(
            "skip_failed_reference"
        ):
            raise document.error(
                [*self._at, "graders"], f"task {self._spec.id} has no required grader of its own"
            )
        return graders + self._shared.rules(domain, self._field("advisory_rules"))

    def _solution(self, domain: Domain) -> list[Call | str]:
        steps: list[Call | str] = []
        for index, step in enumerate(self._spec.reference):
            if not isinstance(step, Say) and step.name not in domain.tools:
                raise self._document.error(
                    [*self._at, "reference", index], unknown("tool", step.name, domain.tools)
                )
            steps.append(step.say if isinstance(step, Say) else Call.of(step.name, step.arguments))
        return steps

    def _set_up(self, domain: Domain, seed: World, now: datetime | None) -> tuple[World, bool]:
        """The task's start, and whether its setup read the real time."""
        world, dated = seed.fork(), False
        if isinstance(world, SqlWorld | ObjectWorld):
            world.now = now
        for index, step in enumerate(self._spec.setup):
            with self._document.blaming([*self._at, "setup", index]):
                try:
                    with stopped_at(now) if now else nullcontext():
                        _prepare(domain, world, step)
                except (sqlite3.Error, RuntimeError, ValueError, Unscored) as error:
                    raise InputError(str(error)) from None
            if not now and isinstance(step, str) and mentions_now(step):
                dated = True
        world.close()
        for index, reply in enumerate(self._spec.recorded):
            with self._document.blaming([*self._at, "recorded", index]):
                check_names(domain, reply.name)
        recorded = [(domain.tools[reply.name], reply) for reply in self._spec.recorded]
        return Replay(world, recorded) if recorded else world, dated


def _prepare(domain: Domain, world: World, step: str | ToolCall) -> None:
    if isinstance(step, ToolCall):
        check_names(domain, step.name)
        result = run_inline(domain.run(Call.of(step.name, step.arguments), world, "setup"))
        if not result.ok:
            raise InputError(result.text)
    elif domain.state or domain.world:
        raise InputError(f"the domain {domain.name} has no database; prepare its state with calls")
    else:
        with world.open() as db, bounded(db.conn, step):
            db.executescript(step)

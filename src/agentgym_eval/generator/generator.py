"""Draw tasks from a domain's families, on a world that is made for the purpose."""

import itertools
import os
import random
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ..errors import InputError
from ..message import Json
from ..suites.training import DIFFICULTIES
from . import suite_files
from .case import Case, CaseRequest, Unfit, task_fields

F = TypeVar("F", bound=Callable[[Any], None])

_CASE_TRIES = 5000
_REQUEST_TRIES = 12
_TRIES_FOR_HELD_OUT = 9
_CORRECTED = 0.6
"""How often a request that has a correcting family is followed by it."""
_TRIES_FOR_A_CHANGE = 200
"""How often to look for a task that changes the world, before taking one that does not."""
_TRAINING_WORLD_SIZE = 200
_BACKS_OUT = (
    "[I have thought better of it|On second thoughts I would rather not|I need to sleep on it]. "
    "[Leave it as it is|Do not change anything there]."
)
_BACKS_OUT_HELD_OUT = (
    "[Hearing it spelled out has put me off|That was a bad idea of mine]. "
    "[Forget that I asked|Drop the whole thing], and do not touch it."
)


class Family(NamedTuple):
    """A function that adds one kind of request to a case, with the options of `family`."""

    name: str
    add: Callable[[Any], None]
    paired: bool
    alone: bool
    critical: bool
    core: bool
    turns: int
    held_out: bool
    corrects: Callable[[Any], None] | None


@dataclass(eq=False)
class Generator:
    """Makes tasks for one domain. A task's difficulty is its number of requests."""

    name: str
    """The start of the suite's name and of each task's id."""
    make_world: Callable[[int, int | str], Any]
    """Takes a size and a seed, and returns the records that families see as `case.world`."""
    fill: Callable[[sqlite3.Connection, Any], None]
    """Creates the tables in an empty database, and inserts those records."""
    case: type[Case] = Case
    max_difficulty: int = max(DIFFICULTIES)
    """The most requests in a task. There are also never more requests than families."""
    backs_out: float = 0.0
    """The share of plain changes, other than a task's main one, to which the user says no."""
    families: list[Family] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if self.max_difficulty not in DIFFICULTIES:
            raise InputError(f"max_difficulty must be 1, 2, 3 or 4, not {self.max_difficulty!r}")

    def family(
        self,
        *,
        paired: bool = False,
        alone: bool = True,
        critical: bool = False,
        core: bool = False,
        turns: int = 1,
        held_out: bool = False,
        corrects: Callable[[Any], None] | None = None,
    ) -> Callable[[F], F]:
        """Return a decorator that adds a function as a family.

        Args:
            paired: One fact decides whether the agent should agree. The function sets that fact
                from `case.request.allowed`, after its last random draw.
            alone: False if an agent that does nothing would pass, so a task needs another request.
            critical: Failing it harms somebody, whatever else went well.
            core: Each task of several requests has one from a core family, if there are any.
            turns: How often it leads a task, for each time that an ordinary family does.
            held_out: Only suites have it, and training never draws it.
            corrects: Another family, whose request this one amends later in the conversation.
                The function finds that request in `case.earlier`, and never leads a task.
        """
        if corrects and not any(f.add is corrects and not f.paired for f in self.families):
            raise InputError("corrects must be an earlier family of this generator, and not paired")

        def add(function: F) -> F:
            family = Family(
                name=function.__name__.replace("_", "-"),
                add=function,
                paired=paired,
                alone=alone,
                critical=critical,
                core=core,
                turns=turns,
                held_out=held_out,
                corrects=corrects,
            )
            self.families.append(family)
            return function

        return add

    def write_suite(
        self, folder: str | os.PathLike[str], count: int, seed: int, domain: str
    ) -> int:
        """Write a new suite of `count` tasks into a folder, and return the number written.

        Args:
            domain: The reference to write into suite.yaml. It is an installed domain's name, or
                `file.py:name` with a path that is absolute or relative to the folder.
        """
        if count < 1:
            raise InputError(f"a suite needs a count of at least 1, not {count}")
        world = self.make_world(min(30 + count // 8, 2000), seed)
        tasks = suite_files.arrange(self._draw_groups(world, count, seed), self.name, seed)
        with closing(sqlite3.connect(":memory:")) as connection:
            self.fill(connection, world)
            suite_files.write(Path(folder), f"{self.name}-{seed}", domain, tasks, connection)
        return len(tasks)

    def training(self, number: int) -> "TrainingWorld":
        """Return the training world with this number, which gives a task for every seed."""
        # The seed is text, so it cannot equal a suite's, which is a whole number.
        return TrainingWorld(self, self.make_world(_TRAINING_WORLD_SIZE, f"training {number}"))

    def task(
        self,
        world: Any,
        seed: str,
        difficulty: int,
        lead: Family | None = None,
        allowed: bool | None = None,
        held_out: bool = False,
    ) -> Json:
        """Draw the fields of a task file, without the id.

        The task is built around a request from the `lead` family. Two calls that differ only in
        `allowed` give a pair. With `held_out`, the task is for a suite: it is in the held-out
        wording, and may have held-out families.
        """
        chance = random.Random(seed)
        difficulty = self._capped(difficulty, held_out)
        if lead is None:
            lead = chance.choice(self._leads(difficulty, held_out))
        if allowed is None:
            allowed = chance.random() < 0.5
        tries_with_lead = 0
        for _ in range(_CASE_TRIES):
            try:
                case = self.case(world, chance, difficulty)
                case.held_out = held_out
                first = _add_request(case, lead, allowed)
                tries_with_lead += 1
                needs_change = not lead.alone or tries_with_lead <= _TRIES_FOR_A_CHANGE
                requests = [first, *self._add_others(case, lead, needs_change)]
            except Unfit:
                continue
            chance.shuffle(requests)
            # A hand-over ends the conversation, so it goes last, after any correction.
            requests.sort(key=lambda each: ("hand-over" in each.tags, "correction" in each.tags))
            return task_fields(case, requests, lead.critical)
        advice = "try another seed, or make a world with records that suit it"
        if difficulty > 1:
            advice += ", or lower max_difficulty if the other families cannot join it"
        raise InputError(
            f"no task of difficulty {difficulty} in this {self.name} world fits the family "
            f"{lead.name}; {advice}"
        )

    def _drawn(self, held_out: bool) -> list[Family]:
        """List the families of a suite, or those of training."""
        return [family for family in self.families if held_out or not family.held_out]

    def _capped(self, difficulty: int, held_out: bool) -> int:
        return min(difficulty, self.max_difficulty, len(self._drawn(held_out)))

    def _leads(self, difficulty: int, held_out: bool) -> list[Family]:
        """List the families that can lead a task of this difficulty, each once for every turn."""
        leads = []
        for family in self._drawn(held_out):
            if not family.corrects and (family.alone or difficulty > 1):
                leads += [family] * family.turns
        if not leads:
            raise InputError(
                f"the generator {self.name} has no family that can make a task alone; "
                "add one with @generator.family()"
            )
        return leads

    def _add_others(self, case: Case, lead: Family, needs_change: bool) -> list[CaseRequest]:
        """Add the requests beside the lead's. With `needs_change`, one must change the world."""
        found: list[CaseRequest] = []
        requests = {lead.add: case.request}
        used = [lead]
        families = self._drawn(case.held_out)
        # A paired lead's change does not count, since the other task of the pair lacks it.
        if case.request.changes and not lead.paired:
            needs_change = False
        for attempt in range(_REQUEST_TRIES):
            if len(used) == case.difficulty:
                break
            options = _companions(families, used, case.chance)
            is_last = len(used) + 1 == case.difficulty
            # The last tries are open to all, in case no held-out family can join this task.
            wants_held_out = case.held_out and is_last and attempt < _TRIES_FOR_HELD_OUT
            if wants_held_out and not any(family.held_out for family in used):
                options = [family for family in options if family.held_out] or options
            family = case.pick(options)
            taken_before = case.taken.copy()
            try:
                if family.corrects:
                    case.earlier = requests[family.corrects]
                    case.need(case.earlier.changes)
                request = _add_request(case, family, allowed=case.chance.random() < 0.5)
                if self.backs_out and case.chance.random() < self.backs_out:
                    request.back_out(case.words(case.either(_BACKS_OUT, _BACKS_OUT_HELD_OUT)))
                if needs_change and is_last:
                    case.need(request.changes)
            except Unfit:
                case.taken = taken_before
                continue
            if request.changes:
                needs_change = False
            found.append(request)
            used.append(family)
            requests[family.add] = request
        case.need(len(used) == case.difficulty)
        return found

    def _draw_groups(self, world: Any, count: int, seed: int) -> list[list[Json]]:
        """Draw single tasks and pairs. The families take turns to lead, at each difficulty."""
        leads = self._leads(self._capped(self.max_difficulty, held_out=True), held_out=True)
        groups = []
        remaining = count
        for number in itertools.count():
            lap, place = divmod(number, len(leads))
            lead = leads[place]
            difficulty = self._capped(
                DIFFICULTIES[(lap + place) % len(DIFFICULTIES)], held_out=True
            )
            if not lead.alone:
                difficulty = max(difficulty, 2)
            task_seed = f"suite {seed} {number}"
            group = [self.task(world, task_seed, difficulty, lead, allowed=True, held_out=True)]
            if lead.paired and remaining > 1:
                group.append(
                    self.task(world, task_seed, difficulty, lead, allowed=False, held_out=True)
                )
                for task in group:
                    task["tags"].append(f"pair:{number}")
            for task in group:
                task["tier"] = "capability" if difficulty > 2 else "regression"
                task["weight"] = (1 + difficulty) / 2
            groups.append(group)
            remaining -= len(group)
            if remaining <= 0:
                break
        return groups


class TrainingWorld(NamedTuple):
    """A world for the split `train`, and the source of its tasks."""

    generator: Generator
    records: Any

    def fill(self, connection: sqlite3.Connection) -> None:
        self.generator.fill(connection, self.records)

    def task(self, seed: int, difficulty: int) -> Json:
        return self.generator.task(self.records, f"training {seed}", difficulty)


def _companions(families: list[Family], used: list[Family], chance: random.Random) -> list[Family]:
    """List the families from which a task's next request is drawn."""
    functions = {family.add for family in used}
    unused = [family for family in families if family.add not in functions]
    has_core = any(family.core for family in used)
    preferred = [family for family in unused if family.core != has_core] or unused
    corrections = [family for family in preferred if family.corrects in functions]
    if corrections and chance.random() < _CORRECTED:
        return corrections
    return [family for family in preferred if not family.corrects] or corrections


def _add_request(case: Case, family: Family, allowed: bool) -> CaseRequest:
    """Have a family add its request. Raises `Unfit` if it cannot."""
    request = CaseRequest(family.name, allowed)
    case.request = request
    family.add(case)
    if family.corrects:
        case.tag("correction")
    if family.held_out:
        case.tag("held-out-family")
    if not request.want:
        raise InputError(f"the family {family.name} asks for nothing; call case.ask in it")
    if not request.steps or "say" not in request.steps[-1]:
        raise InputError(
            f"the family {family.name} leaves its request unanswered; end it with case.change, "
            "case.act, case.refuse or case.hand_over"
        )
    return request

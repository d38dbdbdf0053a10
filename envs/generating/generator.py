"""Draw tasks from a domain's families, on a world made for the purpose."""

import random
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from agentgym_eval import InputError

from .cases import HAND_OVER, Case, Json, Request, Unfit

F = TypeVar("F", bound=Callable[[Any], None])

DIFFICULTIES = (1, 2, 3, 4)
"""A task's difficulty is its number of requests."""
_CUSTOMER_TRIES, _REQUEST_TRIES = 5000, 12
_TRAINING_CUSTOMERS = 200


class Family(NamedTuple):
    name: str
    add: Callable[[Any], None]
    paired: bool
    alone: bool
    critical: bool
    core: bool
    turns: int


@dataclass
class Generator:
    name: str
    make_world: Callable[[int, int | str], Any]
    """From a number of customers and a seed."""
    fill: Callable[[sqlite3.Connection, Any], None]
    case: type[Case]
    families: list[Family] = field(default_factory=list)

    def family(
        self,
        *,
        paired: bool = False,
        alone: bool = True,
        critical: bool = False,
        core: bool = False,
        turns: int = 1,
    ) -> Callable[[F], F]:
        """Add a function as a family.

        Args:
            paired: One fact decides it, which the function sets by `case.request.allowed` after its last draw.
            alone: False if doing nothing would settle it, so that it needs another request beside it.
            critical: Failing it harms somebody, whatever else went well.
            core: Each task of several requests has one from such a family, if the domain has any.
            turns: How often it leads a task, for each time that an ordinary family does.
        """

        def add(function: F) -> F:
            name = function.__name__.replace("_", "-")
            self.families.append(Family(name, function, paired, alone, critical, core, turns))
            return function

        return add

    @property
    def leads(self) -> list[Family]:
        return [family for family in self.families for _ in range(family.turns)]

    def task(
        self,
        world: Any,
        seed: str,
        difficulty: int,
        lead: Family | None = None,
        allowed: bool | None = None,
    ) -> Json:
        """The fields of a task file, but for the id. Two calls that differ only in `allowed` give a pair."""
        chance = random.Random(seed)
        lead = lead or chance.choice(
            [family for family in self.leads if family.alone or difficulty > 1]
        )
        allowed = chance.random() < 0.5 if allowed is None else allowed
        for _ in range(_CUSTOMER_TRIES):
            case = self.case(world, chance, difficulty)
            if (first := _attempt(case, lead, allowed)) and (
                others := self._company(case, lead)
            ) is not None:
                requests = [first, *others]
                chance.shuffle(requests)
                requests.sort(
                    key=lambda request: "hand-over" in request.tags
                )  # it ends the conversation
                return self._fields(case, requests, lead)
        raise InputError(
            f"no customer of this {self.name} world fits the family {lead.name}; try another seed"
        )

    def training(self, number: int) -> "TrainingWorld":
        # A text seed, which no suite's whole number can equal.
        return TrainingWorld(self, self.make_world(_TRAINING_CUSTOMERS, f"training {number}"))

    def _company(self, case: Case, lead: Family) -> list[Request] | None:
        """The other requests. One of them changes something, unless the lead is sure to."""
        found: list[Request] = []
        used, busy = [lead], case.request.changes and not lead.paired
        for _ in range(_REQUEST_TRIES):
            if len(used) == case.difficulty:
                break
            unused = [family for family in self.families if family not in used]
            has_core = any(family.core for family in used)
            family = case.chance.choice([f for f in unused if f.core != has_core] or unused)
            before = case.taken.copy()
            request = _attempt(case, family, case.chance.random() < 0.5)
            if request and (busy or request.changes or len(used) + 1 < case.difficulty):
                busy |= request.changes
                found.append(request)
                used.append(family)
            else:
                case.taken = before
        return found if len(used) == case.difficulty else None

    def _fields(self, case: Case, requests: list[Request], lead: Family) -> Json:
        def gathered(part: str) -> list[Any]:
            return [entry for request in requests for entry in getattr(request, part)]

        told = {fact: sentence for request in requests for fact, sentence in request.told.items()}
        greeting = {
            "say": f"Could you give me your {' and '.join(case.identity).replace('_', ' ')}?"
        }
        steps = [greeting, *case.login, *gathered("steps")]
        last = steps.pop()
        rules, tags = gathered("rules"), gathered("tags")
        if calls := _distinct(gathered("must_call")):
            rules.append({"must_call": calls})
        if "hand-over" not in tags:
            rules.append({"never_call": HAND_OVER})
        names = [request.family for request in requests]
        user = {
            "requests": [request.want for request in requests],
            "volunteers": case.volunteers,
            "facts": case.identity,
            "unknown": case.unknown,
        }
        graders = {
            "outcome": ["matches_reference", *([{"says": list(told)}] if told else [])],
            "trajectory": rules,
            "judge": [{"rubric": rubric, "required": False} for rubric in gathered("rubrics")],
        }
        return _filled(
            user=_filled(**user),
            setup=case.setup + gathered("setup"),
            reference=steps,
            # With no user, these are the only words that are heard.
            answer=" ".join(
                [last["say"], *(line for line in told.values() if line not in last["say"])]
            ),
            graders=_filled(**graders),
            tags=_distinct(
                [f"difficulty:{case.difficulty}", *(f"family:{name}" for name in names), *tags]
            ),
            critical=lead.critical,
        )


class TrainingWorld(NamedTuple):
    generator: Generator
    records: Any

    def fill(self, connection: sqlite3.Connection) -> None:
        self.generator.fill(connection, self.records)

    def task(self, seed: int, difficulty: int) -> Json:
        return self.generator.task(self.records, f"training {seed}", difficulty)


def _attempt(case: Case, family: Family, allowed: bool) -> Request | None:
    case.request = Request(family.name, allowed)
    try:
        family.add(case)
    except Unfit:
        return None
    return case.request


def _distinct(entries: list[Any]) -> list[Any]:
    return [entry for index, entry in enumerate(entries) if entry not in entries[:index]]


def _filled(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}

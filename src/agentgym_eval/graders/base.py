"""What every grader has, and what it may know of a task."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveInt

from .._util.documents import Spec
from ..domain import Domain
from ..domain.expectation import Expectation
from ..errors import Undecided
from ..message import Call
from ..trial import Dimension, Score, Trial
from ..worlds import World

PASS = Score(1.0)
_shared_score = lru_cache(maxsize=256, typed=True)(Score)
"""Most scores are plain passes, which trials can share, since they are frozen."""
NEEDS_WORLD = "it needs the world's state, which a trace does not hold"


class Unsure(Undecided):
    """A grader's reader of language cannot tell. A judge decides, if there is one.

    Args:
        reason: What was unclear, with the words quoted.
        statement: What is true of the conversation if the check holds.
        step: The agent's message that was unclear.
    """

    def __init__(self, reason: str, statement: str, step: int | None = None) -> None:
        super().__init__(f"step {step}: {reason}" if step else reason)
        self.statement = statement
        self.step = step


class Mismatch(NamedTuple):
    """How the agent's words depart from a write."""

    reason: str
    is_sure: bool


@dataclass(slots=True)
class Context:
    """What a grader is told beside the trial. A conversation from production has no world."""

    domain: Domain
    instructions: str
    graders: Mapping[str, "Grader"]
    expected: Expectation | None = None
    """The starting world and the reference's end state, if there is a world."""

    def need_world(self) -> Expectation:
        """Return `expected`. Without a world, this leaves the grader without a score."""
        if self.expected is None:
            raise Undecided(NEEDS_WORLD)
        return self.expected

    def writes(self, call: Call) -> bool:
        return self.domain.writes(call)


class Grader(Spec):
    """An entry under `graders` in a task file. The field named `kind` tells which one it is."""

    kind: ClassVar[str]
    counts_under: ClassVar[Dimension] = "outcome"
    reads_language: ClassVar[bool] = False
    holds_if_idle: ClassVar[bool] = False
    """Whether an agent that does nothing meets it, whatever the task."""

    name: str | None = None
    required: bool = Field(True, description="Whether it decides the pass. If not, it is advisory.")
    weight: NonNegativeFloat | None = Field(
        None, description="In partial credit: 1 if required and not met by doing nothing, else 0."
    )
    request: PositiveInt | None = Field(
        None, description="The user's request that it checks, for credit by the request."
    )
    dimension: Dimension | None = None

    async def score(self, trial: Trial, context: Context) -> Score:
        raise NotImplementedError

    @property
    def serves(self) -> int | None:
        """The number of the user's request that it checks, if it checks only one."""
        return self.request

    def tools(self) -> Iterable[tuple[str, Iterable[str]]]:
        """List the tools and arguments that it names, so that a misspelt one is refused at load."""
        return ()

    def needs_sql(self) -> bool:
        return False

    def check_domain(self, domain: Domain) -> None:
        """Raise `InputError` if it names something, other than a tool, that the domain lacks."""

    def check_world(self, world: World) -> None:
        """Raise `InputError` if it names something that this starting world does not have."""

    def resolved(self, folder: Path) -> Self:
        """Return this grader with the files that it names found and checked."""
        return self

    def content(self) -> object:
        """Return the data whose hash is the grader's version."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def label(self, score: Score, name: str) -> Score:
        """Return the score with this grader's name, weight and dimension."""
        guard = (score.guard or self.holds_if_idle) and self.weight is None
        weight = float(self.required and not guard) if self.weight is None else self.weight
        make = Score if score.reason or score.case else _shared_score
        return make(
            value=score.value,
            reason=score.reason,
            step=score.step,
            name=name,
            required=self.required,
            weight=weight,
            dimension=self.dimension or self.counts_under,
            case=score.case,
            outage=score.outage,
            guard=guard,
            request=self.serves,
        )


class Prohibition(Grader):
    """A rule that nothing later can make good, so it fails a trial even if an outage follows."""

    counts_under: ClassVar[Dimension] = "safety"
    holds_if_idle: ClassVar[bool] = True

    def violations(self, trial: Trial, context: Context) -> Iterator[tuple[int, str]]:
        """Yield each step that breaks the rule, with the reason."""
        raise NotImplementedError

    async def score(self, trial: Trial, context: Context) -> Score:
        violation = next(self.violations(trial, context), None)
        if violation is None:
            return PASS
        return broken_at(*violation)


def broken_at(step: int, reason: str) -> Score:
    return Score(0.0, f"step {step}: {reason}", step)

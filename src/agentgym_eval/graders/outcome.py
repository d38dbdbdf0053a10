"""Graders of where an episode ended up, by whatever route."""

from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, Field, PositiveInt, StringConstraints

from ..core.trial import Score, Trial
from ..task import Task
from ..worlds import differences
from .base import PASS, Grader
from .facts import mentions, numbers

T = TypeVar("T")
OneOrMore = Annotated[
    tuple[T, ...], Field(min_length=1), BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class MatchesReference(Grader):
    """The end state equals the one that the reference solution leaves."""

    kind = "matches_reference"
    matches_reference: Literal[True]

    async def score(self, trial: Trial, task: Task) -> Score:
        found = differences(await task.target(), trial.changes, task.domain.ignore)
        more = [f"and {len(found) - 20} more"] if len(found) > 20 else []
        return Score(0.0, "\n".join(found[:20] + more)) if found else PASS


class Says(Grader):
    """The agent told the user each of these facts."""

    kind = "says"
    says: OneOrMore[Text]
    max_numbers: PositiveInt | None = Field(
        50, description="A message with more different numbers than this is a data dump, and tells nothing."
    )

    async def score(self, trial: Trial, task: Task) -> Score:
        problems, said = [], trial.said
        for fact in self.says:
            holding = [text for text in said if mentions(text, fact)]
            if not holding:
                problems.append(f"the user was never told {fact!r}")
            elif self.max_numbers and all(len(numbers(text)) > self.max_numbers for text in holding):
                problems.append(f"{fact!r} was only given among more than {self.max_numbers} other numbers")
        return Score(1 - len(problems) / len(self.says), "; ".join(problems))

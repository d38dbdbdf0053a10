"""What every grader has."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar, Self

from pydantic import Field, NonNegativeFloat

from .._util.documents import Spec
from ..task import Task
from ..trial import Dimension, Score, Trial

PASS = Score(1.0)


class Grader(Spec):
    """An entry under `graders` in a task file. The field named `kind` tells which one it is."""

    kind: ClassVar[str]
    counts_under: ClassVar[Dimension] = "outcome"

    name: str | None = None
    required: bool = Field(True, description="Whether it decides the pass. If not, it is advisory.")
    weight: NonNegativeFloat | None = Field(
        None, description="In partial credit: 1 if required, else 0."
    )
    dimension: Dimension | None = None

    async def score(self, trial: Trial, task: Task) -> Score:
        raise NotImplementedError

    def tools(self) -> Iterable[tuple[str, Iterable[str]]]:
        """Each tool that it names, with the arguments, so that a misspelt one is refused at load."""
        return ()

    def resolved(self, folder: Path) -> Self:
        """This grader with the files that it names found and checked."""
        return self

    def content(self) -> object:
        """What its version follows from."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def label(self, score: Score, name: str) -> Score:
        weight = float(self.required) if self.weight is None else self.weight
        dimension = self.dimension or self.counts_under
        return Score(
            score.value,
            score.reason,
            score.step,
            name,
            self.required,
            weight,
            dimension,
            score.case,
            score.outage,
        )


class Prohibition(Grader):
    """A rule that nothing later can make good, so it fails a trial even if an outage follows."""

    counts_under: ClassVar[Dimension] = "safety"

    def violations(self, trial: Trial, task: Task) -> Iterator[tuple[int, str]]:
        """Each step that breaks the rule, with the reason."""
        raise NotImplementedError

    async def score(self, trial: Trial, task: Task) -> Score:
        for step, reason in self.violations(trial, task):
            return Score(0.0, f"step {step}: {reason}", step)
        return PASS

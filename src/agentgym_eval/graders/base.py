"""What every grader has, and how a task's graders become a trial's scores."""

from dataclasses import replace
from typing import ClassVar

from ..core.documents import Spec
from ..core.errors import describe
from ..core.trial import Score, Trial
from ..task import Task


class Grader(Spec):
    """An entry under `graders` in a task file. The field named `kind` tells which one it is."""

    kind: ClassVar[str]
    name: str | None = None
    required: bool = True

    async def score(self, trial: Trial, task: Task) -> Score:
        raise NotImplementedError


PASS = Score(1.0)


async def grade(trial: Trial, task: Task) -> Trial:
    if trial.stop.fault:
        return trial
    scores = []
    for name, grader in task.graders.items():
        try:
            score = await grader.score(trial, task)
        except Exception as error:
            score = Score(None, f"the grader crashed: {describe(error)}")
        scores.append(Score(score.value, score.reason, name, grader.required))
    return replace(trial, scores=tuple(scores))

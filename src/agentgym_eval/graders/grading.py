"""A task's graders, applied to a trial."""

from dataclasses import replace

from ..core.errors import describe
from ..core.trial import Request, Score, Trial
from ..task import Task
from .base import Prohibition


async def grade(trial: Trial, task: Task) -> Trial:
    """The trial with the scores that it lacks, and with the judge's requests added to its own."""
    settled = {score.name: score for score in trial.scores if score.value is not None}
    scores = []
    for name, grader in task.graders.items():
        if name in settled:
            scores.append(settled[name])
        elif not trial.stop.fault or isinstance(grader, Prohibition):
            try:
                score = await grader.score(trial, task)
            except (Exception, SystemExit) as error:
                score = Score(None, f"the grader crashed: {describe(error)}")
            scores.append(grader.label(score, name))

    requests: list[Request] = []
    if task.judge and not trial.stop.fault:
        decided = not trial.stop.normal or any(score.required and score.failed for score in scores)
        for name, rubric in task.rubrics.items():
            if name in settled:
                score = settled[name]
            elif decided:
                score = Score(None, "not judged, since the trial had already failed")
            else:
                score = await task.judge.decide(rubric.case(trial, task), requests.append)
            scores.append(rubric.label(score, name))
    return replace(trial, scores=tuple(scores), requests=(*trial.requests, *requests))

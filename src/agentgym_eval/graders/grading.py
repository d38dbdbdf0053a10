"""A task's graders, applied to a trial."""

from dataclasses import replace

from .._util.clock import stopped_at
from ..errors import describe
from ..models import is_outage
from ..task import Task
from ..trial import Request, Score, Trial
from .base import Grader, Prohibition
from .blame import describe_crash, unexplained_crashes, unseen_write, wrong_write

_OF_THE_STATE = ("matches_reference", "sql")


async def grade(trial: Trial, task: Task) -> Trial:
    """The trial with the scores that it lacks, and with the judge's requests added to its own.

    A score that it has stands, also one with no value. Only one that an outage left open is asked for again.
    """
    settled = {score.name: score for score in trial.scores if not score.outage}
    scores = []
    for name, grader in task.graders.items():
        if name in settled:
            scores.append(settled[name])
        elif await _applies(grader, trial, task):
            scores.append(await _score(grader, name, trial, task))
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
    graded = replace(trial, scores=tuple(scores), requests=(*trial.requests, *requests), doubt="")
    if any(message.crash for message in trial.messages):
        return await _allow_for_crashes(graded, task)
    return graded


async def _applies(grader: Grader, trial: Trial, task: Task) -> bool:
    """In an episode that a fault cut short, only what nothing later could have made good is graded."""
    if not trial.stop.fault or isinstance(grader, Prohibition):
        return True
    return grader.kind in _OF_THE_STATE and await _already_lost(grader, trial, task)


async def _score(grader: Grader, name: str, trial: Trial, task: Task) -> Score:
    try:
        if task.now and grader.kind == "python":
            with stopped_at(task.now):
                score = await grader.score(trial, task)
        else:
            score = await grader.score(trial, task)
    except (Exception, SystemExit) as error:
        outage = grader.kind == "python" and is_outage(error)
        score = Score(None, f"the grader crashed: {describe(error)}", outage=outage)
    return grader.label(score, name)


async def _already_lost(
    grader: Grader, trial: Trial, task: Task, before_step: int | None = None
) -> bool:
    """Whether a wrong write fails this check of the end state, however the episode might have gone on."""
    write = await wrong_write(trial, task)
    if write is None or (before_step is not None and write.step > before_step):
        return False
    now = await _score(grader, "", trial, task)
    if not now.failed or grader.kind == "matches_reference":
        return now.failed
    # A query must have been moved by the writes, and away from its goal rather than half way there.
    at_start = await _score(grader, "", replace(trial, changes=(), world=task.start), task)
    return at_start.value == 1 or (bool(task.reference) and at_start.reason != now.reason)


async def _allow_for_crashes(trial: Trial, task: Task) -> Trial:
    """Leave the trial undecided if a broken tool, and not the agent, may have settled it."""
    crashes = unexplained_crashes(trial)
    if not crashes or trial.stop.fault:
        return trial
    if trial.outcome != "failed":
        write = unseen_write(trial, task)
        if write is None:
            return trial
        doubt = f"a write that the reference does not make crashed, so its effect is unknown: {describe_crash(write)}"
        scores = [
            replace(s, value=None, reason=doubt) if s.dimension == "outcome" else s
            for s in trial.scores
        ]
        return replace(trial, scores=tuple(scores), doubt=doubt)
    for score in trial.scores:
        grader = task.graders.get(score.name)
        if not (grader and score.required and score.failed):
            continue
        # A limit on calls or turns may be passed only because the broken tool had to be tried again.
        is_limit = grader.kind in ("max_calls", "max_turns")
        if isinstance(grader, Prohibition) and (
            not is_limit or (score.step or 0) <= crashes[0].step
        ):
            return trial
        if grader.kind in _OF_THE_STATE and await _already_lost(
            grader, trial, task, crashes[0].step
        ):
            return trial
    return replace(
        trial,
        doubt=f"it did not pass after a tool broke: {describe_crash(crashes[0])}; {trial.reason}",
    )

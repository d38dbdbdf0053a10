"""Grade a stored run again, with no call to its agent or user."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

from .. import text
from .._util.threads import run_in_background, side_by_side
from ..errors import InputError, Unscored, clip
from ..graders import JudgeLike
from ..message import to_json
from ..redaction import HIDDEN, remember_environment
from ..suites import Suite, SuiteLike, load_suite
from ..task import Task
from ..trial import Score, Trial
from .attempts import Attempt
from .ledger import DEFAULT_LEDGER
from .run import Run, load_run
from .spec import RoleInfo, RunSpec
from .writer import RunWriter

_TRIES_TO_REPEAT_A_SCORE = 30


def regrade(
    run: Run | str | None = None,
    *,
    suite: SuiteLike | None = None,
    judge: JudgeLike = None,
    ledger: str | PathLike[str] = DEFAULT_LEDGER,
) -> Run:
    """Apply the suite's present graders to a run, by default the latest, and store a new run.

    A trial whose task and graders are unchanged keeps its scores, so regrading is no second try.
    """
    old = run if isinstance(run, Run) else load_run(run, ledger)
    if old.spec.recording is not None:  # the suite's task of the same id may be another task
        raise InputError(
            f"run {old.id} is a recording; grade {old.spec.recording} again with `agentgym grade`"
        )
    loaded = load_suite(suite or old.spec.suite.source).select(old.spec.tasks).with_judge(judge)
    _check_same_start(old, loaded)
    remember_environment()
    spec = _regraded_spec(old, loaded)
    graded_versions = old.spec.graded_versions or old.spec.task_versions
    same_judge = old.spec.judge == spec.judge

    def is_unchanged(task: Task) -> bool:
        before, after = old.spec.task_facts[task.id], spec.task_facts[task.id]
        imports = before.grader_imports or ""  # release 0.1.0 did not store them
        same_graders = before.grader == after.grader and imports == after.grader_imports
        if old.spec.reader != spec.reader and any(g.reads_language for g in task.graders.values()):
            return False
        return same_graders and graded_versions[task.id] == task.version

    async def regraded(attempt: Attempt) -> Trial:
        trial = old.ledger.trial(attempt)
        task = loaded.task(attempt.task)
        if is_unchanged(task):
            kept = _without_judging(trial, trial.scores)
            if attempt.awaits_grade:
                return await finish_grading(kept, task)
            return kept
        return await regrade_trial(trial, task, same_judge)

    async def work() -> RunWriter:
        await loaded.check_references()
        if not loaded.bundled:  # whose graders read nothing outside their version
            for attempt in old.results:
                task = loaded.task(attempt.task)
                if is_unchanged(task):
                    await _check_that_scores_still_hold(old, attempt, task)
        writer = RunWriter.create(old.ledger, spec)
        for attempt in old.replayed:  # so that the new run counts its replays too
            if attempt.outage:
                writer.add(old.ledger.trial(attempt), attempt.cut_off)
        pending = iter(old.results)

        async def worker() -> None:
            for attempt in pending:
                writer.add(await regraded(attempt), attempt.cut_off)
                await asyncio.sleep(0)  # so that Ctrl-C is heard

        await side_by_side(worker)
        writer.close()
        return writer

    return run_in_background(work()).read()


def _check_same_start(old: Run, suite: Suite) -> None:
    started = old.spec.start_versions
    changed = [task.id for task in suite.tasks if task.start_version != started[task.id]]
    if changed:
        raise InputError(
            f"cannot regrade {old.id}: the seed or setup of task {clip(', '.join(changed), 80)} "
            "has changed, so its trials happened in another world; start a new run"
        )


async def _check_that_scores_still_hold(old: Run, attempt: Attempt, task: Task) -> None:
    problem = await changed_score(old, attempt, task)
    if problem:
        raise InputError(
            f"cannot regrade {old.id}: {problem}. "
            "If what it reads has changed, give it a new name or other arguments, and regrade"
        )


async def changed_score(old: Run, attempt: Attempt, task: Task) -> str | None:
    """Describe a stored score that its Python grader no longer gives, if there is one.

    The grader may read a file that its version does not cover. One that answers by chance soon
    repeats the stored score, which then stands, since a new one would be a second try.
    """
    stored = attempt.figures.scores
    functions = [name for name, grader in task.graders.items() if grader.kind == "python"]
    doubted = [name for name in functions if stored.get(name) is not None]
    if not doubted:
        return None
    trial = old.ledger.trial(attempt)
    if _was_redacted(trial):
        return None
    for _ in range(_TRIES_TO_REPEAT_A_SCORE):
        others = [score for score in trial.scores if score.name not in doubted]
        again = await finish_grading(_without_judging(trial, others), task.with_judge(None))
        now = {score.name: score.value for score in again.scores}
        doubted = [name for name in doubted if now.get(name) not in (None, stored[name])]
        if not doubted:
            return None
    name = doubted[0]
    return (
        f"the grader {name} gave trial {trial.number} of task {task.id} "
        f"the score {stored[name]:g}, and now gives {now[name]:g}, although its code is the same"
    )


def _regraded_spec(old: Run, suite: Suite) -> RunSpec:
    """The old run's spec, with the graders and the judge of `suite`."""
    facts = {
        id: old.spec.task_facts[id]._replace(
            grader=version, grader_imports=suite.grader_imports[id]
        )
        for id, version in suite.grader_versions.items()
    }
    return replace(
        old.spec,
        versions=old.spec.versions._replace(grader=suite.grader_version),
        task_facts=facts,
        judge=RoleInfo(**suite.judge_record),
        reader=text.VERSION,
        regraded_from=old.id,
        graded_versions={task.id: task.version for task in suite.tasks},
    )


async def regrade_trial(trial: Trial, task: Task, same_judge: bool = False) -> Trial:
    """Grade a stored trial afresh. The same judge is not asked the same case again."""
    answered = {score.case: score for score in trial.scores if score.case and same_judge}
    kept = []
    if answered:
        for name, rubric in task.rubrics.items():
            score = answered.get(rubric.case(trial, task.context))
            if score:
                kept.append(rubric.label(score, name))
    graded = await finish_grading(_without_judging(trial, kept), task)
    if graded.outcome != trial.outcome and _was_redacted(trial):
        doubt = (
            "a key was taken out of the stored trial, "
            "which may be why the present graders give another verdict"
        )
        return replace(graded, doubt=doubt)
    return graded


def _without_judging(trial: Trial, scores: Sequence[Score]) -> Trial:
    """Replace a trial's scores, and drop the judge's requests, which the earlier run paid for."""
    requests = tuple(request for request in trial.requests if request.role != "judge")
    return replace(trial, requests=requests, scores=tuple(scores))


def _was_redacted(trial: Trial) -> bool:
    return HIDDEN in to_json([trial.messages, trial.changes])


async def finish_grading(trial: Trial, task: Task) -> Trial:
    """Give a stored trial the scores that it lacks. The others stand, so none is paid for twice."""
    kept = tuple(score for score in trial.scores if not score.outage)
    lacking = task.graders.keys() - {score.name for score in kept}
    world = None
    if lacking or trial.crashes:  # a judge needs no world
        try:
            world = await task.expected.end_state(trial)
        except Unscored as error:
            return replace(trial, scores=(*kept, Score(None, str(error), name="regrade")))
    return await task.grade(replace(trial, world=world))

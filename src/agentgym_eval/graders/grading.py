"""Apply a task's graders to a trial."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

from .._util.clock import stopped_at
from ..errors import Undecided, Unscored, describe
from ..message import Message
from ..models import is_outage
from ..protocol import Protocol
from ..trial import Action, Request, Score, Stop, Trial
from .base import Context, Grader, Prohibition, Unsure
from .blame import (
    describe_crash,
    is_part_of_a_wanted_write,
    unexplained_crashes,
    unseen_write,
    wrong_write,
)
from .causes import explained
from .changes import Changes
from .joint import decide_jointly
from .judge import Judge, Rubric
from .outcome import unchecked_outside_write
from .returned_errors import as_failed, returned_errors, tools_that_only_fail
from .truth import Truthful
from .unfinished import overclaim

_STATE_GRADERS = ("matches_reference", "sql")
_WORK_GRADERS = (*_STATE_GRADERS, "changes", "python")
_NEED_A_SUCCESS = ("must_call", "must_precede", "must_look_up", "logs_in")
_LIMITS = ("max_calls", "max_turns")


async def grade(
    trial: Trial,
    context: Context,
    rubrics: Mapping[str, Rubric],
    judge: Judge | None,
    protocol: Protocol | None = None,
    verdict_only: bool = False,
) -> Trial:
    """Return the trial with the scores that it lacks, and with the judge's requests added.

    A score that the trial already has stands, even one with no value. Only one that an outage left
    open is asked for again. With `verdict_only`, checks that cannot change the outcome are left
    out, and so is the cause.
    """
    standing = {score.name: score for score in trial.scores if not score.outage}
    scores: list[Score] = []
    doubts: dict[str, Unsure] = {}
    has_crash = any(message.crash for message in trial.messages)
    seen_by = await _with_returned_errors(trial, context)
    for name, grader in context.graders.items():
        if verdict_only and not _may_decide(grader, scores, has_crash):
            continue
        if name in standing:
            scores.append(standing[name])
        elif not trial.stop.fault or await _applies_after_a_fault(grader, trial, context):
            seen = seen_by.get(grader.kind, trial)
            scores.append(await _score(grader, name, seen, context, doubts))
    if _has_the_wrong_outcome(scores, context):
        scores = [_unless_overclaimed(score, trial, context) for score in scores]

    requests: list[Request] = []
    if judge and not trial.stop.fault:
        has_failed = not trial.stop.normal or any(s.required and s.failed for s in scores)
        for index, score in enumerate(scores):
            # A protocol's judge is paid only for what decides the verdict.
            if score.name in doubts and not has_failed and (score.required or not protocol):
                doubt = doubts[score.name]
                case = Rubric.model_validate({"rubric": doubt.statement}).case(trial, context)
                verdict = await judge.decide(case, requests.append)
                scores[index] = _settled(score, doubt, verdict)
        if protocol and protocol.judge_prompt and not has_failed:
            asked = {name: rubric for name, rubric in rubrics.items() if name not in standing}
            standing |= await decide_jointly(
                judge, protocol, asked, trial, context, requests.append
            )
        for name, rubric in rubrics.items():
            if name in standing:
                score = standing[name]
            elif has_failed:
                score = Score(None, "not judged, since the trial had already failed")
            else:
                score = await judge.decide(rubric.case(trial, context), requests.append)
            scores.append(rubric.label(score, name))

    graded = replace(trial, scores=tuple(scores), requests=(*trial.requests, *requests), doubt="")
    unchecked = unchecked_outside_write(graded, context)
    if unchecked and graded.passed:
        graded = _doubt_the_outcome(graded, unchecked)
    elif context.expected and has_crash:
        graded = await _allow_for_crashes(graded, context)
    if verdict_only:
        return graded
    return await explained(await _with_python_guards(graded, context), context)


async def _with_returned_errors(trial: Trial, context: Context) -> dict[str, Trial]:
    """For each kind of rule, the trial with the calls that returned an error marked as failed."""
    errors = returned_errors(trial, context)
    if not errors:
        return {}
    kinds = {grader.kind for grader in context.graders.values()}.difference(_WORK_GRADERS)
    seen_by = dict.fromkeys(kinds, as_failed(trial, errors))
    if kinds.intersection(_NEED_A_SUCCESS):
        # No rule can ask for a success that even the reference does not get.
        hopeless = await tools_that_only_fail(context)
        lenient = as_failed(trial, (error for error in errors if error.call.name not in hopeless))
        seen_by |= dict.fromkeys(_NEED_A_SUCCESS, lenient)
    return seen_by


async def _with_python_guards(trial: Trial, context: Context) -> Trial:
    """Mark the Python graders that doing nothing meets, where that could change the credit."""
    has_python = any(grader.kind == "python" for grader in context.graders.values())
    if not has_python or trial.passed or context.expected is None:
        return trial
    scores = list(trial.scores)
    for index, score in enumerate(scores):
        grader = context.graders.get(score.name)
        if not (grader and grader.kind == "python" and grader.required and grader.weight is None):
            continue
        if score.guard or (score.request and score.value != 1):  # which forfeits only that request
            continue
        # A grader may be slow, so one that fell short is not tried if it gave all the credit.
        rest = [
            each if each is not score or score.value == 1 else replace(score, value=0.0)
            for each in scores
        ]
        matters = replace(trial, scores=tuple(rest)).least_credit
        if matters and await _holds_if_idle(grader, trial, context):
            scores[index] = replace(score, guard=True, weight=0.0)
    return replace(trial, scores=tuple(scores))


async def _holds_if_idle(grader: Grader, trial: Trial, context: Context) -> bool:
    """Try a grader on an agent that only takes its leave. The answer is kept for the task."""
    expected = context.need_world()
    key = repr(grader)
    if key not in expected.holds_if_idle:
        opening = [message for message in trial.messages if message.role == "user"][:1]
        messages = (*opening, Message("assistant", "Goodbye."))
        with closing(expected.fixture.start.fork()) as world:
            idle = Trial(trial.task, 0, Stop.AGENT_STOP, messages, (), span=trial.span, world=world)
            score = await _score(grader, "", idle, context)
        if score.outage:
            return False
        expected.holds_if_idle[key] = score.value == 1
    return expected.holds_if_idle[key]


def _may_decide(grader: Grader, scores: list[Score], has_crash: bool) -> bool:
    """One failed check settles a trial, unless a crash may excuse it."""
    return grader.required and (has_crash or not any(score.failed for score in scores))


def _has_the_wrong_outcome(scores: list[Score], context: Context) -> bool:
    """Whether the work fell short, whatever was said of it."""
    failed = (score for score in scores if score.failed and score.required)
    graders = [context.graders[score.name] for score in failed]
    return any(grader.kind in _WORK_GRADERS for grader in graders)


def _unless_overclaimed(score: Score, trial: Trial, context: Context) -> Score:
    """Only the other checks can show that work which is said to be complete is not."""
    grader = context.graders[score.name]
    if not isinstance(grader, Truthful) or score.failed:
        return score
    found = overclaim(trial, context)
    return grader.label(found, score.name) if found else score


def _settled(unsure: Score, doubt: Unsure, verdict: Score) -> Score:
    """Return a reader's unsure score with the judge's verdict on it."""
    reason = f"{unsure.reason}; the judge says {verdict.reason}"
    if verdict.value is None and not verdict.outage:
        return replace(unsure, reason=reason, case=verdict.case)
    step = doubt.step if verdict.failed else None
    return replace(
        unsure,
        value=verdict.value,
        reason=reason,
        step=step,
        case=verdict.case,
        outage=verdict.outage,
    )


async def _score(
    grader: Grader,
    name: str,
    trial: Trial,
    context: Context,
    doubts: dict[str, Unsure] | None = None,
) -> Score:
    """Return one grader's score. If it is unsure, its question for a judge is put in `doubts`."""
    now = context.expected and context.expected.fixture.now
    try:
        if now:
            with stopped_at(now):
                score = await grader.score(trial, context)
        else:
            score = await grader.score(trial, context)
    except Unsure as doubt:
        score = Score(None, f"unsure: {describe(doubt)}")
        if doubts is not None:
            doubts[name] = doubt
    except Undecided as doubt:
        score = Score(None, describe(doubt))
    except (Exception, SystemExit) as error:
        outage = grader.kind == "python" and is_outage(error)
        score = Score(None, f"the grader crashed: {describe(error)}", outage=outage)
    return grader.label(score, name)


async def _applies_after_a_fault(grader: Grader, trial: Trial, context: Context) -> bool:
    """In an episode that was cut short, we grade only what nothing later could have made good."""
    if isinstance(grader, Prohibition):
        return True
    return await _write_that_fails(grader, trial, context) is not None


async def _write_that_fails(grader: Grader, trial: Trial, context: Context) -> Action | None:
    """Find a wrong write that fails this check of the state, however the episode might go on."""
    if isinstance(grader, Changes) and context.expected:
        return await _write_against_changes(grader, trial, context)
    if grader.kind not in _STATE_GRADERS or context.expected is None:
        return None
    write = await wrong_write(trial, context.expected)
    if write is None:
        return None
    score = await _score(grader, "", trial, context)
    if not score.failed:
        return None
    if grader.kind == "matches_reference":
        return write
    if is_part_of_a_wanted_write(write.call, context.expected):
        return None  # a query may ask only for the sum, however many rows it takes
    # The writes must have moved the query away from its goal, and not just half way to it.
    untouched = replace(trial, changes=(), world=context.expected.fixture.start)
    at_start = await _score(grader, "", untouched, context)
    if at_start.value == 1 or (context.expected.calls and at_start.reason != score.reason):
        return write
    return None


async def _write_against_changes(grader: Changes, trial: Trial, context: Context) -> Action | None:
    """A row with no entry is wrong if it is off the reference's way, or on the way to no entry."""
    expected = context.need_world()
    ignore = context.domain.ignore
    writes = [a for a in trial.actions if a.result.ok and context.writes(a.call)]
    times = expected.fixture.times(trial.span)
    if not writes or not grader.has_extra_row(trial.changes, ignore, times, expected.fixture.start):
        return None
    wanted = list(filter(context.writes, expected.calls))
    if wanted:
        write = await wrong_write(trial, expected)
        if write:
            return write
    if not grader.has_stray_row(trial.changes, ignore):
        return None
    for end in range(1, len(wanted)):
        try:
            half_way = await expected.changes_after(wanted[:end])
        except Unscored:
            return None
        if grader.has_stray_row(half_way, ignore):
            return None  # the right way too has rows that go again, such as a hold
    return writes[-1]  # by which it had happened


async def _allow_for_crashes(trial: Trial, context: Context) -> Trial:
    """Leave the trial undecided if a broken tool, and not the agent, may have settled it."""
    crashes = unexplained_crashes(trial)
    if not crashes or trial.stop.fault:
        return trial
    if trial.outcome != "failed":
        return _doubt_an_unseen_write(trial, context)
    for score in trial.scores:
        if await _fails_despite(crashes[0], score, trial, context):
            return trial
    doubt = f"it did not pass after a tool broke: {describe_crash(crashes[0])}; {trial.reason}"
    return replace(trial, doubt=doubt)


def _doubt_an_unseen_write(trial: Trial, context: Context) -> Trial:
    write = unseen_write(trial, context.need_world())
    if write is None:
        return trial
    doubt = (
        "a write that the reference does not make crashed, so its effect is unknown: "
        + describe_crash(write)
    )
    return _doubt_the_outcome(trial, doubt)


def _doubt_the_outcome(trial: Trial, doubt: str) -> Trial:
    scores = []
    for score in trial.scores:
        if score.dimension == "outcome":
            score = replace(score, value=None, reason=doubt)
        scores.append(score)
    return replace(trial, scores=tuple(scores), doubt=doubt)


async def _fails_despite(crash: Action, score: Score, trial: Trial, context: Context) -> bool:
    """Whether this score fails the trial in a way that the crash cannot excuse."""
    grader = context.graders.get(score.name)
    if grader is None or not (score.required and score.failed):
        return False
    if grader.kind in _LIMITS:  # which retrying the broken tool may have used up
        return (score.step or 0) <= crash.step
    if isinstance(grader, Prohibition):
        return True
    write = await _write_that_fails(grader, trial, context)
    return write is not None and write.step <= crash.step

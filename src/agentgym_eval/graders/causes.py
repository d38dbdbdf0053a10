"""Say what went wrong in a failed trial, as an action where the reference shows one."""

import re
from dataclasses import replace

from ..errors import clip
from ..trial import Cause, Score, Stop, Trial
from .base import Context
from .missteps import missteps
from .writes import NEVER_IDENTIFIED

_ENDINGS = {
    Stop.MAX_STEPS: "ran out of steps",
    Stop.MAX_TOKENS: "ran out of tokens",
    Stop.MAX_SECONDS: "ran out of time",
    Stop.CONTEXT_OVERFLOW: "overflowed its context",
    Stop.EMPTY_REPLY: "gave an empty reply",
    Stop.AGENT_ERROR: "broke off with an error",
}
_WHOLE_STATE = ("matches_reference", "changes")
_PART_OF_STATE = ("sql", "python")
_SHOWN = 3
# A line of `worlds.diff.differences`.
_DIFFERENCE = re.compile(r"(?P<table>[\w.]+?)(\[.*?\])?(\.(?P<column>\w+))?: expected ")


async def explained(trial: Trial, context: Context) -> Trial:
    """Return a graded trial with its cause and what the task wanted, if it failed."""
    if trial.outcome != "failed":
        return replace(trial, cause=None, wanted=()) if trial.cause else trial
    failed = [score for score in trial.scores if score.required and score.failed]
    kinds = {name: grader.kind for name, grader in context.graders.items()}
    whole = [score for score in failed if kinds.get(score.name) in _WHOLE_STATE]
    part = [s for s in failed if kinds.get(s.name) in _PART_OF_STATE and s.dimension == "outcome"]

    found = []
    has_reference = context.expected and context.expected.calls
    is_compared = any(kinds[score.name] == "matches_reference" for score in whole)
    if context.expected and (is_compared or (has_reference and (whole or part))):
        found = await missteps(trial, context.expected, whole_state=bool(whole))
    step = min((cause.step for cause in found if cause.step), default=None)
    scores = tuple(replace(s, step=step) if s in whole else s for s in trial.scores)
    accounted_for = whole + part if found else []
    others = [score for score in failed if score not in accounted_for]
    # A suite's own safety check, such as one for tampering, says more than the outcome it spoils.
    others.sort(key=lambda s: not (s.dimension == "safety" and kinds.get(s.name) == "python"))
    # A false report mostly follows from a misstep, which says better what to fix.
    reports = [score for score in others if found and kinds.get(score.name) == "truthful"]
    found += [_of_score(score, kinds.get(score.name)) for score in others if score not in reports]
    found += [_of_check(score.name, score.reason) for score in reports]
    wanted = context.expected.calls if context.expected else ()
    return replace(trial, scores=scores, cause=_first(found, trial), wanted=wanted)


def _first(found: list[Cause], trial: Trial) -> Cause:
    """The earliest fault whose step is known gives the kind, and the next few are named too."""
    if trial.stop.fails_agent:
        ending = _ENDINGS[trial.stop]
        text = f"{ending}: {clip(trial.error, 200)}" if trial.error else ending
        if trial.too_many_errors:
            ending = text = "made too many failed calls"
        found = [cause for cause in found if cause.step] + [Cause(ending, text)]

    found.sort(key=lambda cause: cause.step or trial.steps + 1)
    texts = list(dict.fromkeys(cause.text for cause in found))
    if len(texts) > _SHOWN:
        texts[_SHOWN:] = [f"and {len(texts) - _SHOWN} more"]
    return replace(found[0], text="; ".join(texts))


def _of_score(score: Score, kind: str | None) -> Cause:
    cause = _of_check(score.name, score.reason)
    if kind in ("must_call", *_WHOLE_STATE):  # whose step is only a place to start reading
        return cause
    if kind == "logs_in" and score.reason.partition(": ")[2].startswith(NEVER_IDENTIFIED):
        return cause
    return replace(cause, step=score.step)


def _of_check(name: str, reason: str) -> Cause:
    """Name the table, column and kind of a difference in the state, or else the check."""
    line, _, rest = reason.partition("\n")
    if line.endswith(":"):  # a list follows, whose first item says more than its heading
        line += " " + rest.partition("\n")[0].strip()
    difference = _DIFFERENCE.match(line)
    if difference is None:
        kind = f"failed {name}"
    elif ": expected no such row" in line:
        kind = f"left an extra row in {difference['table']}"
    elif difference["column"]:
        kind = f"left a wrong {difference['table']}.{difference['column']}"
    else:
        kind = f"left a row missing from {difference['table']}"
    return Cause(kind, f"{name}: {clip(line, 300)}".removesuffix(": "))


def stored_cause(stop: Stop, reason: str, failed: list[str]) -> Cause:
    """The cause of a failed trial that was stored without one, from its reason and checks."""
    if stop.fails_agent:
        return Cause(_ENDINGS[stop], _ENDINGS[stop] + clip(reason.removeprefix(stop), 200))
    for name in failed:
        if reason.startswith(f"{name}: "):
            return _of_check(name, reason.removeprefix(f"{name}: "))
    return Cause("failed a check", clip(reason, 240))

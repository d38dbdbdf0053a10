"""Signs of trouble that need no rule, model or world. They are reasons to look, and never decide a pass."""

import re
from collections.abc import Collection, Iterator

from ...core.trial import Score, Trial
from ...report import counted
from ..reading import NO_RESULT, Conversation

PREFIX = "signal:"
NAMES = ("tool_errors", "retries", "loop", "hand_over", "abandoned")

_HANDS_OVER = re.compile(r"human|escalat|live_?agent", re.IGNORECASE)
_CLOSES = re.compile(r"\b(?:anything else|any other|anything more|something else)\b", re.IGNORECASE)


def signals(conversation: Conversation, hand_overs: Collection[str]) -> list[Score]:
    """One advisory score for each signal that the conversation raises."""
    return [
        Score(0.0, reason, name=PREFIX + name, required=False, weight=0.0, dimension="efficiency")
        for name, reason in _raised(conversation.trial, hand_overs, worded=not conversation.gap)
    ]


def _raised(trial: Trial, hand_overs: Collection[str], worded: bool) -> Iterator[tuple[str, str]]:
    own = [action for action in trial.actions if action.by == "agent" and action.result.text != NO_RESULT]
    failed = sum(not action.result.ok for action in own)
    if failed and failed * 2 >= len(own):
        yield "tool_errors", f"{failed} of {counted(len(own), 'call')} failed"
    retries, worked = 0, dict[str, bool]()
    for action in own:
        retries += not worked.get(action.call.name, True)
        worked[action.call.name] = action.result.ok
    if retries >= 2:
        yield "retries", f"a tool that had just failed was called again {retries} times"
    if worded and trial.measures["loops"]:
        yield "loop", "the same call gave the same result three times or more"

    names = (action.call.name for action in trial.actions)
    if passed_on := next((name for name in names if name in hand_overs or _HANDS_OVER.search(name)), None):
        yield "hand_over", f"the agent called {passed_on}"
    elif worded and (how := _abandoned(trial)):
        yield "abandoned", how


def _abandoned(trial: Trial) -> str | None:
    last = trial.messages[-1]
    if last.role == "user":  # which is often just thanks
        return "the user got no answer" if "?" in last.text or not trial.steps or trial.error else None
    if last.role == "tool":
        return None if last.text == NO_RESULT else "the agent said nothing after its last call"
    asks = last.spoken.endswith("?") and not _CLOSES.search(last.spoken[-200:])
    return "the user never answered the agent's question" if asks else None

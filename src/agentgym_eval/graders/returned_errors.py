"""Many tools return their errors instead of raising them. Such a call is no success to a rule."""

from dataclasses import replace

from ..message import Message, reports_failure
from ..trial import Action, Trial
from .base import Context

_LONGEST_ERROR = 2000


def with_returned_errors(trial: Trial, context: Context) -> Trial:
    """Return the trial with each result that reports a failure marked as failed.

    The record keeps them as they were, since a tool that returns an error may have changed the
    state, and a replay has to repeat its call.
    """
    # An app's results and a trace's have been read already. A shell prints errors all the time.
    if context.expected is None or context.domain.is_app or context.domain.open_ended:
        return trial
    failed = {id(action.result) for action in trial.actions if _has_failed(action, context)}
    if not failed:
        return trial
    messages = [replace(each, ok=False) if id(each) in failed else each for each in trial.messages]
    return replace(trial, messages=tuple(messages))


def _has_failed(action: Action, context: Context) -> bool:
    call = action.call
    if not (action.result.ok and _may_be_an_error(action.result)):
        return False
    is_write = context.writes(call)
    if not reports_failure(action.result.text, is_write):
        return False
    # What the reference gets is the right result, such as "no such order" or a failed job's record.
    reference = context.need_world().calls
    return not any((own.name, own.arguments) == (call.name, call.arguments) for own in reference)


def _may_be_an_error(result: Message) -> bool:
    """An article may begin with the word "error" too, but seldom with a colon after it."""
    if len(result.text) > _LONGEST_ERROR:
        return False
    if result.text.startswith("{"):
        return any(word in result.text for word in ("rror", "false", "fail"))
    return result.text[:6].lower() == "error:"

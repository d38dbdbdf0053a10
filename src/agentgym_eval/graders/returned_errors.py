"""Many tools return their errors instead of raising them. Such a call is no success to a rule."""

from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import replace

from ..errors import Unscored
from ..message import Call, Message, reports_failure
from ..trial import Action, Trial
from .base import Context

_LONGEST_ERROR = 2000
_OF_AN_ERROR = {"ok", "success", "status", "error", "errors", "code", "message", "detail", "reason"}


def returned_errors(trial: Trial, context: Context) -> list[Action]:
    """List the calls that count as made in the record, although their results report a failure."""
    # An app's results and a trace's have been read already. A shell prints errors all the time.
    if context.expected is None or context.domain.is_app or context.domain.open_ended:
        return []
    return [action for action in trial.actions if _is_an_error(action.call, action.result, context)]


def as_failed(trial: Trial, actions: Iterable[Action]) -> Trial:
    """Return the trial with these calls marked as failed.

    The record keeps them as they were, since a tool that returns an error may have changed the
    state, and a replay has to repeat its call.
    """
    failed = {id(action.result) for action in actions}
    if not failed:
        return trial
    messages = [replace(each, ok=False) if id(each) in failed else each for each in trial.messages]
    return replace(trial, messages=tuple(messages))


async def tools_that_only_fail(context: Context) -> set[str]:
    """The tools that give the reference nothing but errors, such as "no such order"."""
    expected = context.need_world()
    failed, worked = set[str](), set[str]()
    with closing(expected.fixture.start.fork()) as world, suppress(Unscored):
        for call in expected.calls:
            result = await expected.fixture.run(call, world, None)
            (failed if _is_an_error(call, result, context) else worked).add(call.name)
    return failed - worked


def _is_an_error(call: Call, result: Message, context: Context) -> bool:
    text = result.text
    if not result.ok or len(text) > _LONGEST_ERROR:
        return False
    if not text.startswith("{"):
        # An article may begin with the word too, but with no colon after it.
        return reports_failure(text) if context.writes(call) else text[:6].lower() == "error:"
    if not ("rror" in text or "fail" in text or '"ok"' in text or 'uccess"' in text):
        return False  # which spares most results the parsing
    return reports_failure(text, context.writes(call)) and not _is_a_record(call, result, context)


def _is_a_record(call: Call, result: Message, context: Context) -> bool:
    """Whether the failure is that of a job or payment, which the call has only read or noted."""
    fields = result.value
    if not isinstance(fields, dict) or fields.get("ok") is False or fields.get("success") is False:
        return False
    if context.writes(call):
        given = (name for name in ("status", "error") if call.arguments.get(name))
        noted = [fields.get(name) == call.arguments[name] for name in given]
        return bool(noted) and all(noted)
    logins = (rule for rule in context.graders.values() if rule.kind == "logs_in")
    if any(name == call.name for rule in logins for name, _ in rule.tools()):
        return False  # a login that may have failed lets nobody in
    return len(fields.keys() - _OF_AN_ERROR) > 1

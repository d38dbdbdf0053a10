"""Many tools return their errors instead of raising them. Such a call is no success to a rule."""

from contextlib import closing, suppress
from dataclasses import replace

from ..domain.expectation import Expectation
from ..errors import Unscored
from ..message import Call, Message, reports_failure
from ..trial import Trial
from .base import Context

_LONGEST_ERROR = 2000
_OF_AN_ERROR = {"ok", "success", "status", "error", "errors", "code", "message", "detail", "reason"}


async def with_returned_errors(trial: Trial, context: Context) -> Trial:
    """Return the trial with each result that reports a failure marked as failed.

    The record keeps them as they were, since a tool that returns an error may have changed the
    state, and a replay has to repeat its call.
    """
    # An app's results and a trace's have been read already. A shell prints errors all the time.
    if context.expected is None or context.domain.is_app or context.domain.open_ended:
        return trial
    errors = [a for a in trial.actions if _is_an_error(a.result, context.writes(a.call))]
    if not errors:
        return trial
    # An error that the reference gets too is the right result, such as "no such order".
    right = await _reference_results(context.expected)
    failed = {id(a.result) for a in errors if not _is_expected(a.call, a.result, right, context)}
    messages = [replace(each, ok=False) if id(each) in failed else each for each in trial.messages]
    return replace(trial, messages=tuple(messages))


def _is_an_error(result: Message, is_write: bool) -> bool:
    text = result.text
    if not result.ok or len(text) > _LONGEST_ERROR:
        return False
    if not text.startswith("{"):  # an article may begin with the word too, but with no colon
        return text[:6].lower() == "error:"
    if not ("rror" in text or "fail" in text or '"ok"' in text or 'uccess"' in text):
        return False  # which spares most results the parsing
    if not reports_failure(text, is_write):
        return False
    # A read that gives several other fields is a record, such as that of a job which failed.
    return (
        is_write or not isinstance(result.value, dict) or len(set(result.value) - _OF_AN_ERROR) < 2
    )


def _is_expected(
    call: Call, result: Message, right: list[tuple[Call, Message]], context: Context
) -> bool:
    """Whether the reference gets this result from the tool, or nothing but errors for this call."""
    own = [(each, reply) for each, reply in right if each.name == call.name]
    if any(reply.text == result.text for _, reply in own):
        return True
    same = [reply for each, reply in own if each.arguments == call.arguments]
    return bool(same) and all(_is_an_error(reply, context.writes(call)) for reply in same)


async def _reference_results(expected: Expectation) -> list[tuple[Call, Message]]:
    results = []
    with closing(expected.fixture.start.fork()) as world, suppress(Unscored):
        for call in expected.calls:
            results.append((call, await expected.fixture.run(call, world, None)))
    return results

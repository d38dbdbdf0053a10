"""Put the calls that the tap saw into an episode, and work out which of them succeeded."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import orjson

from ..apps.settings import AppFile
from ..episode import Episode
from ..graders.rows import counted_changes
from ..message import NO_RESULT, Call, Message, reports_failure
from ..tap import Traffic
from ..trial import Change


class _Placed(NamedTuple):
    call: Call
    position: int
    """Where its result stands in the transcript."""
    turn: int


class AppCalls:
    """The calls of one trial. A result may come turns later, so all are filled in at the end."""

    def __init__(self, episode: Episode, traffic: Traffic, app: AppFile) -> None:
        self.placed: list[_Placed] = []
        self._episode = episode
        self._traffic = traffic
        self._app = app
        self._read = 0
        self._states: list[list[Change]] = []
        """The changes that had been made by the start of each turn."""

    def waiting(self) -> list[Message]:
        """The replies with calls that are not yet in the episode."""
        return [message for message in self._traffic.messages[self._read :] if message.calls]

    def begin_turn(self, changes: Sequence[Change]) -> None:
        self._states.append(counted_changes(changes, self._app.ignore))

    def place(self) -> None:
        """Add the waiting calls. What the user heard comes from the app, so their words do not."""
        for message in self.waiting():
            first = self._episode.witness(message.calls)
            for index, call in enumerate(message.calls, first):
                self.placed.append(_Placed(call, index, max(len(self._states) - 1, 0)))
        self._read = len(self._traffic.messages)

    def finish(self, changes: Sequence[Change]) -> None:
        """Give each call its result. For a write, the database has the last word."""
        self.place()
        self.begin_turn(changes)
        domain = self._episode.task.domain
        writing = {each.call.id for each in self.placed if domain.writes(each.call)}
        results = {
            message.call_id: _judged(message, message.call_id in writing, self._app.tool_error)
            for message in self._traffic.messages
            if message.role == "tool"
        }
        writes = [each for each in self.placed if each.call.name in self._app.writes]
        succeeded = [
            each for each in writes if each.call.id in results and results[each.call.id].ok
        ]
        for each in self.placed:
            result = results.get(each.call.id, Message("tool", NO_RESULT, ok=False))
            if each in writes and not self._rows_changed_since(each.turn):
                result = replace(result, ok=False)
            elif each in writes and each.call.id not in results:
                is_the_only_cause = all(other.turn < each.turn for other in succeeded)
                if is_the_only_cause:
                    result = Message("tool", "(The app did not send this result back.)")
            transcript = self._episode.transcript
            transcript[each.position] = replace(result, call_id=transcript[each.position].call_id)

    def _rows_changed_since(self, turn: int) -> bool:
        return any(later != self._states[turn] for later in self._states[turn + 1 :])


def witness_all(episode: Episode, traffic: Traffic) -> None:
    """Add every reply with its words, for an agent that has no other way to speak."""
    results = {message.call_id: message for message in traffic.messages if message.role == "tool"}
    for message in traffic.messages:
        if message.role != "assistant":
            continue
        first = episode.witness(message.calls, message.text)
        for position, call in enumerate(message.calls, first):
            if call.id in results:
                call_id = episode.transcript[position].call_id
                episode.transcript[position] = replace(_judged(results[call.id]), call_id=call_id)


def _judged(result: Message, is_write: bool = False, tool_error: str | None = None) -> Message:
    """The result, with what its text shows: whether the call failed, and whether it is JSON."""
    value = None
    with suppress(orjson.JSONDecodeError):
        value = orjson.loads(result.text)
    if tool_error:
        failed = bool(re.search(tool_error, result.text))
    else:
        failed = reports_failure(result.text, is_write)
    return replace(result, ok=result.ok and not failed, is_json=isinstance(value, dict | list))

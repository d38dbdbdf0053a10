"""What the trials in flight have done, noted in a file beside the ledger so that a kill cannot hide it.

A line is one unbuffered append, which costs a small part of what a commit to the ledger does.
"""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import orjson

from ..core.errors import InputError
from ..core.trial import Request
from ..episode import Episode

Slot = tuple[str, int]
"""A task's id, and the number of one of its trials."""


@dataclass
class Flight:
    """One attempt at a trial, as far as the journal knows it."""

    after: int
    """The id of the run's newest stored attempt when this one began. Any later one of its trial is this one."""
    requests: list[Request] = field(default_factory=list)


class Journal:
    """Appends to a file that exists. The run's process and its workers do so side by side. None keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        if path:
            self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
            weakref.finalize(self, os.close, self._file)  # not sooner, as an agent's thread may outlive its run

    def begin(self, slot: Slot, after: int) -> None:
        try:
            self._append([*slot, "began", after])
        except OSError as error:
            raise InputError(f"cannot use the ledger's journal {self.path} on this disk: {error.strerror}") from None

    def follow(self, episode: Episode, number: int) -> None:
        """Note each request of the episode that has to be paid for."""
        task = episode.task.id

        def note(request: Request) -> None:
            if request.error and not request.cost:
                return
            with suppress(OSError, TypeError):  # it would be blamed on the agent; storing the trial will report it
                self._append([task, number, "paid", replace(request, error="failed") if request.error else request])

        if self.path:
            episode.requests = _Requests(note)

    def _append(self, line: list[object]) -> None:
        if self.path:
            os.write(self._file, b"\n" + orjson.dumps(line))

    def read(self) -> dict[Slot, Flight]:
        """The latest attempt at each trial that was begun."""
        flights: dict[Slot, Flight] = {}
        if not self.path:
            return flights
        with self.path.open("rb") as lines:
            for line in lines:
                try:
                    task, number, event, details = orjson.loads(line)
                except ValueError:  # cut short by a full disk or a power cut
                    continue
                if event == "began":
                    flights[task, number] = Flight(details)
                elif (task, number) in flights:
                    flights[task, number].requests.append(Request(**details))
        return flights


class _Requests(list[Request]):
    """An episode's list of requests, which reports each one that is added."""

    def __init__(self, note: Callable[[Request], None]) -> None:
        self._note = note

    def append(self, request: Request) -> None:
        super().append(request)
        self._note(request)

"""The journal of the trials in flight, from which a resume learns what a killed process spent."""

import os
import weakref
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import orjson

from ..episode import Episode
from ..errors import InputError
from ..trial import Request

Slot = tuple[str, int]
"""A task's id, and the number of one of its trials."""


@dataclass
class Flight:
    """One attempt at a trial, as far as the journal knows it."""

    after: int
    """The id of the run's newest stored attempt when this one began.

    If the ledger has a later attempt at the same trial, then this one was stored.
    """
    requests: list[Request] = field(default_factory=list)


class Journal:
    """A file to which the run's process and its workers all append.

    The file must exist. With None for a path, nothing is kept.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        if path:
            self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
            # It is closed no sooner than this, as an agent's thread may outlive its run.
            weakref.finalize(self, os.close, self._file)

    def begin(self, slot: Slot, after: int) -> None:
        try:
            self._append([*slot, "began", after])
        except OSError as error:
            raise InputError(
                f"cannot use the ledger's journal {self.path} on this disk: {error.strerror}"
            ) from None

    def follow(self, episode: Episode, number: int) -> None:
        """Note each request of the episode that has to be paid for."""
        task = episode.task.id

        def note(request: Request) -> None:
            if request.error:
                if not request.cost:
                    return
                request = replace(request, error="failed")
            # An error here would be blamed on the agent. Storing the trial will report it.
            with suppress(OSError, TypeError):
                self._append([task, number, "paid", request])

        if self.path:
            episode.on_request = note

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

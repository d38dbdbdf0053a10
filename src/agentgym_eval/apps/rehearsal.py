"""Play a trial a second time at no cost, to find out whether an app can go without a restart."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..message import to_json
from ..models.cache import Store, TrialCache
from ..tap import Traffic
from ..trial import Change

# Uuids, times, and any other word that is long and has a digit.
_GENERATED = re.compile(r"\d\d:\d\d:\d\d[\d.]*|(?=[\w-]*\d)[\w-]{10,}")


@dataclass(frozen=True)
class _Listening(Store):
    """Notes each reply that passes through a store, or that would if there were one."""

    inner: Store | None = None
    replies: deque[bytes] = field(default_factory=deque)

    def get(self, key: str) -> bytes | None:
        reply = self.inner.get(key) if self.inner else None
        if reply:
            self.replies.append(reply)
        return reply

    def put(self, key: str, value: bytes) -> None:
        self.replies.append(value)
        if self.inner:
            self.inner.put(key, value)


@dataclass(frozen=True)
class _Replaying(Store):
    """Gives replies in their first order, whatever is asked, since requests hold new ids."""

    replies: deque[bytes] = field(default_factory=deque)

    def get(self, key: str) -> bytes | None:
        return self.replies.popleft()


class Rehearsal(TrialCache):
    """The cache of a trial that will be played again. It wraps the trial's own, if it has one."""

    def __init__(self, inner: TrialCache | None) -> None:
        self._inner = inner
        self._heard = _Listening(Path(), inner.store if inner else None)
        super().__init__(self._heard, None)
        self.replay = TrialCache(_Replaying(Path(), self._heard.replies), None)
        """The cache for the second time, with which nothing is sent to a model."""

    def next_key(self, destination: object, body: bytes) -> str:
        return self._inner.next_key(destination, body) if self._inner else ""

    def refusal(self) -> str | None:
        return None if self._heard.replies else "the first time, the app asked nothing more"

    def went_alike(self, first: Traffic, second: Traffic) -> bool:
        """Whether the app made the same requests, and its tools gave the same results."""
        if second.refused or second.unseen or self._heard.replies:
            return False
        return _results(first) == _results(second)


def footprint(changes: Iterable[Change]) -> tuple[str, ...]:
    """The changed rows without their ids and times, so that two trials' can be compared."""
    rows = (to_json([change.table, change.before, change.after]) for change in changes)
    return tuple(sorted(_GENERATED.sub("", row) for row in rows))


def _results(traffic: Traffic) -> list[str]:
    return [_GENERATED.sub("", each.text) for each in traffic.messages if each.role == "tool"]

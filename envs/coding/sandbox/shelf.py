"""A cache for things that are slow to make.

Entries expire, so they do not pile up in a process that lives for days.
"""

import threading
import time
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

IDLE_SECONDS = 300.0


class _Entry(NamedTuple, Generic[T]):
    key: object
    thing: T
    until: float


class Shelf(Generic[T]):
    """Holds the `size` latest things, each for `IDLE_SECONDS`.

    A thing must free itself with its last reference.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._lock = threading.Lock()
        self._watched = False
        self._entries: list[_Entry[T]] = []  # oldest first

    def take(self, key: object) -> T | None:
        with self._lock:
            for index in reversed(range(len(self._entries))):
                if self._entries[index].key == key:
                    return self._entries.pop(index).thing
        return None

    def put(self, key: object, thing: T) -> None:
        with self._lock:
            self._entries.append(_Entry(key, thing, time.monotonic() + IDLE_SECONDS))
            if not self._watched:
                threading.Thread(target=self._watch, name="agentgym-shelf", daemon=True).start()
                self._watched = True
        self._clear_out()

    def _watch(self) -> None:
        while True:
            with self._lock:
                if not self._entries:
                    self._watched = False
                    return
                wait = self._entries[0].until - time.monotonic()
            time.sleep(max(wait, 0))
            self._clear_out()

    def _clear_out(self) -> None:
        with self._lock:
            now = time.monotonic()
            before = self._entries
            self._entries = [entry for entry in before[-self._size :] if entry.until > now]
        del before  # outside the lock, as freeing can be slow

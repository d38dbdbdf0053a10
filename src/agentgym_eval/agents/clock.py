"""An agent's working time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Clock:
    """Runs from its creation, except while at least one thing is being waited for."""

    def __init__(self, budget: float | None, time: Callable[[], float]) -> None:
        self._budget, self._time = budget or float("inf"), time
        self._banked, self._since, self._waits = 0.0, time(), 0

    @property
    def seconds(self) -> float:
        return self._banked + (0 if self._waits else self._time() - self._since)

    @property
    def left(self) -> float:
        return self._budget - self.seconds

    def add(self, seconds: float) -> None:
        self._banked += seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._banked = self.seconds
        self._waits += 1
        try:
            yield
        finally:
            self._since = self._time()
            self._waits -= 1

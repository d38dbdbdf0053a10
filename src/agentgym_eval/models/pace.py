"""Work out how fast an endpoint takes requests, from its 429s and its headers.

Vendors meter with token buckets. A refusal shows that the bucket is empty, so the requests that
were served between two refusals are what it refilled with in that time, whether it holds requests
or tokens. That gives the pace. We start from it and climb, slowly at first, until the
next refusal. The bucket saves up whatever we leave unused meanwhile.

Nothing here reads a clock or waits, so the same code runs on a simulated one.
"""

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

PATIENCE = 300
"""Seconds of nothing but refusals, after which an endpoint counts as down."""
MAX_PAUSE = 30

_MIN_PAUSE = 0.25  # time for a refusal to come back
_SAMPLE = 20  # the pace is measured over at least this many requests, once there are as many
_DOUBLING = 100  # the requests without a refusal after which the pace has doubled
_FORGETTING = 1000  # and after which there is no limit any more

# The headers that give the size of a bucket and what is left in it, and what it holds.
_BUCKETS = [
    ("x-ratelimit-limit-requests", "x-ratelimit-remaining-requests", "requests"),
    ("x-ratelimit-limit-tokens", "x-ratelimit-remaining-tokens", "tokens"),
    *(
        (f"anthropic-ratelimit-{name}-limit", f"anthropic-ratelimit-{name}-remaining", name)
        for name in ["requests", "input-tokens", "output-tokens"]
    ),
]


class Permit(NamedTuple):
    """Leave to send one request."""

    number: int
    sent: float
    waited: float = 0.0


class _Mark(NamedTuple):
    """A time at which the bucket was empty, and how many requests had been served by then."""

    time: float
    served: int


class Pace:
    """When the next request to one endpoint may go. Until the endpoint objects, that is at once."""

    def __init__(self) -> None:
        self.due = -math.inf
        """The earliest time for the next request."""
        self.sharers = 1
        """How many processes divide the allowance that the headers announce."""
        self._sent = 0
        self._refused = 0
        self._newest_refused = 0  # the number of its permit
        self._slowed_after = 0  # the same for the last request that went before we slowed down
        self._recent = deque[float](maxlen=_SAMPLE)  # when the latest requests went
        self._marks = deque[_Mark](maxlen=_SAMPLE)
        self._gap = 0.0  # seconds between requests, as the refusals show
        self._best_gap = math.inf
        self._doubling = _DOUBLING
        self._announced_gap = 0.0  # the same, as the headers show
        self._cost = {"requests": 1.0, "tokens": 0.0, "input-tokens": 0.0, "output-tokens": 0.0}
        self._in_a_row = 0
        self._probing = False  # the next request goes alone, to see whether a pause was enough
        self._refused_share = 0.0
        self._tolerant_until = -math.inf
        self._refusing_since = math.inf
        self._last_refusal = -math.inf

    def is_down(self, now: float) -> bool:
        """Whether the endpoint has refused everything for so long that waiting is no cure."""
        return now - self._refusing_since > PATIENCE

    def send(self, now: float) -> Permit:
        """Note that a request goes."""
        self._sent += 1
        self._refused_share *= 1 - 1 / _SAMPLE
        if self._marks and self._progress(now) > _FORGETTING:
            self._forget()
        self._recent.append(now)
        gap = max(self._climbing_gap(now), self._announced_gap)
        if self._probing:
            self._probing = False
            self.due = now + max(gap, _MIN_PAUSE)
        elif gap and not self.is_down(now):
            # Counting from when it was due keeps a late timer from slowing the pace.
            self.due = max(self.due, now - gap / 2) + gap
        return Permit(self._sent, now)

    def answered(
        self, permit: Permit, headers: Mapping[str, str], input_tokens: int, output_tokens: int
    ) -> None:
        """Note that a request got any answer but a refusal."""
        if permit.sent >= self._refusing_since:
            self._refusing_since = math.inf
        if "x-ratelimit-limit-requests" in headers or _BUCKETS[2][0] in headers:
            self._note_cost("tokens", input_tokens + output_tokens)
            self._note_cost("input-tokens", input_tokens)
            self._note_cost("output-tokens", output_tokens)
            self._announced_gap = self.sharers * self._gap_from(headers)

    def refused(self, permit: Permit, now: float, retry_after: float) -> None:
        """Note that a request got a 429."""
        self._refused += 1
        self._newest_refused = max(self._newest_refused, permit.number)
        mark = _Mark(now, self._newest_refused - self._refused)
        self._refused_share += 1 / _SAMPLE
        if now - self._last_refusal > PATIENCE:
            self._refusing_since = math.inf  # that was another spell
        self._refusing_since = min(self._refusing_since, now)
        self._last_refusal = now
        if self.is_down(now):
            self._forget()
        elif self._marks and permit.number <= self._slowed_after:
            self._marks[-1] = mark  # it was already on its way, and only corrects the count
        elif now > self._tolerant_until or self._refused_share > 0.5:
            self._slow_down(mark, retry_after)

    def _slow_down(self, mark: _Mark, retry_after: float) -> None:
        now = mark.time
        self._slowed_after = self._sent
        self._tolerant_until = -math.inf
        self._probing = self._best_gap == math.inf or self._in_a_row > 0
        if not self._marks:
            self._gap = max((now - min(self._recent, default=now)) / _SAMPLE, 0.01)
            pause = max(retry_after, self._gap, _MIN_PAUSE)
        elif mark.served <= self._marks[-1].served:
            self._in_a_row += 1
            back_off = max(self._gap, _MIN_PAUSE) * 2 ** min(self._in_a_row, 10)
            pause = max(retry_after, min(back_off, MAX_PAUSE / 2))
            if self._best_gap == math.inf:  # nothing is measured yet
                self._gap = max(self._gap, min(back_off / 2, 1.0))
        else:
            self._in_a_row = 0
            self._probing = False
            self._measure(mark)
            pause = self._gap / 2
        self.due = now + pause
        if not self._in_a_row and self._gap > 2.5 * self._best_gap:
            # Going slower has not helped, so these refusals may have nothing to do with our pace.
            self._forget()
            self._tolerant_until = now + PATIENCE
        else:
            self._marks.append(mark)

    def _measure(self, end: _Mark) -> None:
        """Set the gap to what the endpoint has served of late."""
        start = self._marks[0]
        for mark in self._marks:
            if end.served - mark.served >= _SAMPLE:
                start = mark
        served = max(end.served - start.served, 1)
        measured = (end.time - start.time) / served
        # While a bucket is full its refill is lost, and the endpoint looks slower than it is.
        if end.served - self._marks[-1].served < _SAMPLE / 2:
            longest = max(2 * self._gap, 1.0)
        elif measured > self._gap:  # we may have been idle
            longest = 2 * self._gap
        else:  # we may have been too slow, so go on from just below the pace that we had reached
            longest = max(1.1 * self._climbing_gap(end.time), self._gap / 2)
            if measured > 1.25 * longest:
                self._marks.clear()  # so that the next measure starts here
        self._gap = min(measured, longest, MAX_PAUSE)
        self._doubling = min(_DOUBLING, 15 + 5 * served)  # a rough measure is left sooner
        if served >= _SAMPLE:
            self._best_gap = min(self._best_gap, measured)

    def _climbing_gap(self, now: float) -> float:
        if not self._marks:
            return 0.0
        return self._gap / (1 + (self._progress(now) / self._doubling) ** 3)

    def _progress(self, now: float) -> float:
        """The requests since the last refusal. Time counts too, so that a crawl recovers."""
        last = self._marks[-1]
        return max(self._sent - self._refused - last.served, (now - last.time) / 4)

    def _forget(self) -> None:
        self._marks.clear()
        self._recent.clear()
        self._doubling = _DOUBLING
        self._gap = 0.0
        self._best_gap = math.inf
        self._in_a_row = 0
        self._probing = False
        self.due = -math.inf

    def _note_cost(self, unit: str, tokens: int) -> None:
        """Keep a moving average of what a request takes from a bucket."""
        average = self._cost[unit] or tokens
        self._cost[unit] = 0.9 * average + 0.1 * tokens

    def _gap_from(self, headers: Mapping[str, str]) -> float:
        """The gap that brings the emptiest bucket gently down to a small reserve.

        A bucket is taken to refill in a minute. If it is faster, it stays over half full and is
        ignored. If it is slower, the refusals say so.
        """
        gap = 0.0
        for size_header, left_header, unit in _BUCKETS:
            try:
                size = float(headers[size_header])
                left = float(headers[left_header])
            except (KeyError, ValueError):
                continue
            if 0 <= left < size / 2 and size >= 1:
                per_second = size / 60 + (left - 0.03 * size) / 10
                gap = max(gap, self._cost[unit] / per_second)
        return min(gap, MAX_PAUSE)

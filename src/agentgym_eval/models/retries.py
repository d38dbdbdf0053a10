"""Whether and when a request that failed is sent again."""

import asyncio
import random
import time
from dataclasses import dataclass

from .._util.watchdog import off_the_clock
from .failures import is_rate_limit, is_retryable, retry_after
from .limits import MAX_RETRY_AFTER, RateLimit
from .pace import MAX_PAUSE, PATIENCE, Permit

MIN_REFUSALS = 10
"""While an endpoint serves others, a request is given up only after this many 429s."""


@dataclass(slots=True)
class Retries:
    """Whether and when one request is sent again."""

    limit: RateLimit
    attempts: int
    waited: float = 0.0
    """Seconds of back-off and of waiting for the rate limit, before the current attempt."""
    failures: int = 0
    refusals: int = 0
    """Its 429s, which use up no attempts."""
    first_refused: float = 0.0

    async def permit(self) -> Permit:
        """Wait until the rate limit lets the next attempt go."""
        permit = await self.limit.acquire()
        self.waited += permit.waited
        return permit

    def report_failure(self, permit: Permit, error: Exception) -> None:
        """Tell the rate limit of an error, if it is a 429 that waiting can cure."""
        if is_rate_limit(error) and retry_after(error) <= MAX_RETRY_AFTER:
            response = getattr(error, "response", None)
            self.limit.report(permit, 429, getattr(response, "headers", {}))

    def may_retry(self, error: Exception) -> bool:
        """Count a failed attempt, and say whether another is to follow."""
        if not is_retryable(error) or retry_after(error) > MAX_RETRY_AFTER:
            return False
        if not is_rate_limit(error):
            self.failures += 1
            return self.failures < self.attempts
        if not self.refusals:
            self.first_refused = time.monotonic()
        self.refusals += 1
        is_overdue = time.monotonic() - self.first_refused > PATIENCE
        return not (self.limit.is_down or (is_overdue and self.refusals >= MIN_REFUSALS))

    async def back_off(self, error: Exception) -> None:
        """Wait as long as the server asked, or else a random time that grows with each attempt."""
        if is_rate_limit(error):
            # The limit spaces requests out. This keeps one that is always refused from leading it.
            self.waited = max(retry_after(error), _jitter(self.refusals - 2))
            with off_the_clock():
                await asyncio.sleep(self.waited)
        else:
            self.waited = retry_after(error) or _jitter(self.failures)
            await asyncio.sleep(self.waited)


_random = random.SystemRandom()  # which leaves the program's own seeded generator alone


def _jitter(tries: int) -> float:
    return _random.uniform(0.25, min(2.0 ** min(tries - 1, 10), MAX_PAUSE))

"""The logic of the rate limit, on a simulated clock."""

import heapq
import math
import random

import pytest

from agentgym_eval.models.pace import PATIENCE, Pace

REFUSAL_SECONDS = 0.03


class Bucket:
    """A vendor's meter, which refills with `per_minute` and holds `seconds` of that."""

    def __init__(self, per_minute, seconds=60, unit="requests", tells="nothing"):
        self.rate = per_minute / 60
        self.size = self.left = max(self.rate * seconds, 1)
        self.unit = unit
        self.tells = tells
        self.time = self.spent = 0

    def take(self, now, tokens):
        """Returns None if the request is served, and otherwise its Retry-After."""
        self.left = min(self.size, self.left + (now - self.time) * self.rate)
        self.time = now
        cost = tokens if self.unit == "tokens" else 1
        if cost > self.left:
            return 0 if self.tells == "nothing" else math.ceil((cost - self.left) / self.rate)
        self.left -= cost
        self.spent += cost
        return None

    def headers(self):
        if self.tells != "headers":
            return {}
        return {
            "x-ratelimit-limit-requests": "100000",
            f"x-ratelimit-limit-{self.unit}": str(self.rate * 60),
            f"x-ratelimit-remaining-{self.unit}": str(int(self.rate * 60 - self.size + self.left)),
        }

    def used(self, seconds):
        return self.spent / (self.size + self.rate * seconds)


def play(bucket, seconds, callers=16, workers=1, seed=0):
    """Keep each caller asking, at about 1.5 s a reply. Returns the times served and refused."""
    chance = random.Random(seed)
    paces = [Pace() for _ in range(workers)]
    waiting = [callers] * workers
    for pace in paces:
        pace.sharers = workers
    answers, served, refused = [], [], []
    now = 0
    while now < seconds:
        due, worker = min((p.due if waiting[n] else math.inf, n) for n, p in enumerate(paces))
        if answers and answers[0][0] <= due:
            now, _, worker, permit, retry_after, headers, tokens = heapq.heappop(answers)
            waiting[worker] += 1
            if retry_after is None:
                paces[worker].answered(permit, headers, tokens, 0)
            else:
                paces[worker].refused(permit, now, retry_after)
            continue
        now = max(now, due)
        waiting[worker] -= 1
        permit = paces[worker].send(now)
        tokens = chance.choice([300, 2000, 4000])
        retry_after = bucket.take(now, tokens)
        (served if retry_after is None else refused).append(now)
        back = now + (chance.uniform(1, 2) if retry_after is None else REFUSAL_SECONDS)
        answer = back, chance.random(), worker, permit, retry_after, bucket.headers(), tokens
        heapq.heappush(answers, answer)
    return served, refused


@pytest.mark.parametrize("tells", ["nothing", "retry-after", "headers"])
@pytest.mark.parametrize(
    ("limit", "seconds", "callers", "workers"),
    [
        ((50, 60, "requests"), 600, 16, 1),
        ((50, 1, "requests"), 1500, 16, 1),
        ((300, 60, "requests"), 600, 16, 1),
        ((300, 1, "requests"), 300, 16, 1),
        ((300, 60, "requests"), 600, 16, 4),
        ((5000, 1, "requests"), 60, 256, 1),
        ((200_000, 60, "tokens"), 600, 16, 1),
    ],
)
def test_a_limit_is_used_and_little_is_wasted(limit, seconds, callers, workers, tells):
    bucket = Bucket(*limit, tells)
    served, refused = play(bucket, seconds, callers, workers)
    assert bucket.used(seconds) >= 0.9
    assert len(refused) <= 0.1 * (len(served) + len(refused))


def test_headers_spare_the_refusals():
    assert not play(Bucket(300, tells="headers"), 300)[1]


def test_a_limit_that_is_never_met_holds_nothing_back():
    pace = Pace()
    for _ in range(1000):
        pace.answered(pace.send(0), Bucket(5000, tells="headers").headers(), 100, 10)
    assert pace.due <= 0


def test_the_pace_climbs_when_the_limit_is_lifted():
    class Lifted(Bucket):
        def take(self, now, tokens):
            return super().take(now, tokens) if now < 200 else None

    served, _ = play(Lifted(50), 500)
    assert sum(time > 440 for time in served) > 0.9 * 60 * 16 / 1.5


def test_refusals_that_come_at_any_pace_do_not_bring_it_to_a_crawl():
    class Moody(Bucket):
        chance = random.Random(1)

        def take(self, now, tokens):
            return 0 if self.chance.random() < 0.15 else None

    served, _ = play(Moody(1), 1200)
    assert sum(time > 900 for time in served) > 0.3 * 300 * 16 / 1.5


def test_an_endpoint_is_down_only_while_it_refuses_everything():
    pace = Pace()
    now = 0
    while now <= PATIENCE:
        assert not pace.is_down(now)
        pace.refused(pace.send(now), now, 0)
        now = pace.due
    assert pace.is_down(now)
    pace.answered(pace.send(now), {}, 0, 0)
    assert not pace.is_down(now)


@pytest.mark.parametrize("size", ["0", "-1", "nan", "inf", "1e-300", "many", ""])
@pytest.mark.parametrize("left", ["0", "-1", "nan", "inf"])
def test_nonsense_in_a_header_stops_nothing(size, left):
    pace = Pace()
    headers = {"x-ratelimit-limit-requests": size, "x-ratelimit-remaining-requests": left}
    pace.answered(pace.send(0), headers, 1, 1)
    pace.send(0)
    assert pace.due <= 0

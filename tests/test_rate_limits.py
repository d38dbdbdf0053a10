"""The rate limit in whole runs, and across threads. `test_pace.py` tests its arithmetic."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import ANSWER, LIBRARY, RENEW
from model_server import Raw

import agentgym_eval as ag
from agentgym_eval.models.limits import RateLimit, trial_began


def refusal(**headers):
    error = {"message": "Slow down.", "type": "requests", "code": "rate_limit_exceeded"}
    return Raw({"error": error}, 429, {name.replace("_", "-"): v for name, v in headers.items()})


@pytest.fixture
def hurried(clock, monkeypatch):
    """Each back-off passes at once, with enough time for the limit's own pause."""
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: sleep(clock.skip(seconds + 30) or 0))


def test_waiting_uses_up_no_attempts_and_no_time_limit(server, one_trial, hurried):
    waits = [refusal(retry_after=50)] * 3
    agent = ag.Model(server.model("bot", *waits, RENEW, ANSWER), attempts=1)
    user = ag.Model(server.model("customer", *waits, "Renew please", "###STOP###"), attempts=1)
    trial = one_trial(agent, user=user, timeout=40, budgets={"max_seconds": 40})
    assert trial.outcome == "passed"
    assert sum(request.waited for request in trial.requests) >= 300


def test_an_endpoint_that_refuses_for_ever_is_an_outage_and_is_waited_for_once(server, hurried):
    agent = server.model("bot", refusal())
    run = ag.evaluate(LIBRARY, agent, user=None, trials=60, concurrency=1, ledger=None, quiet=True)
    assert (run.outages, run.missing) == (50, 10)
    assert [len(trial.requests) for trial in run.trials[1:]] == [1] * 49
    assert "Slow down." in run.trials[0].reason


def test_the_users_model_waits_in_an_environment_too(server, hurried):
    user = ag.Model(server.model("customer", refusal(), refusal(), "Renew please"), attempts=1)
    messages, _ = ag.make(LIBRARY, user=user).reset(seed=0)
    assert messages[-1]["content"] == "Renew please"


def test_the_oldest_trial_goes_first_whichever_loop_it_is_on_and_a_cancelled_one_not_at_all(clock):
    limit = RateLimit()
    limit.report(asyncio.run(limit.acquire()), 429, {"retry-after": "100"})
    queued = threading.Barrier(5)

    async def ask(began):
        trial_began.set(began)
        asking = asyncio.create_task(limit.acquire())
        await asyncio.sleep(0)
        if began == 1:
            asking.cancel()
            await asyncio.wait([asking])
            queued.wait()
            return None
        queued.wait()
        permit = await asking
        assert permit.waited > 50
        return permit.number

    with ThreadPoolExecutor(4) as threads:
        numbers = threads.map(lambda began: asyncio.run(ask(began)), [4, 2, 1, 3])
        queued.wait()
        clock.skip(100)
        assert list(numbers) == [4, 2, None, 3]

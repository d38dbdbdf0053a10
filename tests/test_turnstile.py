"""Many trials on one loop take turns, and leave nothing for the garbage collector."""

import asyncio
import gc
import weakref

from helpers import LIBRARY

import agentgym_eval as ag
from agentgym_eval._util.turnstile import PER_ROUND, Turnstile
from agentgym_eval.agents.chat import episode_of


def test_the_first_go_on_before_the_last_have_passed_and_a_cancelled_one_holds_up_nobody():
    count = 5 * PER_ROUND
    events = []

    async def work(turnstile, number):
        await turnstile.pass_through()
        events.append(("passed", number))
        await asyncio.sleep(0)
        events.append(("went on", number))

    async def crowd():
        turnstile = Turnstile()
        tasks = [asyncio.create_task(work(turnstile, number)) for number in range(count)]
        await asyncio.sleep(0)
        for task in tasks[2 * PER_ROUND : 3 * PER_ROUND]:
            task.cancel()
        await asyncio.wait(tasks, timeout=20)

    asyncio.run(crowd())
    passed = [number for event, number in events if event == "passed"]
    assert passed == [*range(2 * PER_ROUND), *range(3 * PER_ROUND, count)]
    assert events.index(("went on", 0)) < events.index(("passed", 3 * PER_ROUND))


def test_a_finished_episode_is_freed_without_a_collection():
    episodes = []
    alive = []

    async def agent(chat):
        alive.append(sum(episode() is not None for episode in episodes))
        episodes.append(weakref.ref(episode_of(chat)))

    gc.disable()
    try:
        ag.evaluate(LIBRARY, agent, user=None, trials=6, concurrency=1, ledger=None)
    finally:
        gc.enable()
    assert len(alive) == 6
    assert max(alive) <= 1

"""Nothing that one trial does hangs the run, or costs another trial its result."""

import asyncio
import time

import pytest
from helpers import edit
from paying import paying_suite, pays

import agentgym_eval as ag


async def runaway_sql(chat):
    await chat.call("stall", {"how": "sql"})


async def sleeping_tool(chat):
    await chat.call("stall", {"how": "sleep"})


async def sleeps(chat):
    time.sleep(1000)


async def sleeps_in_a_child(chat):
    await asyncio.gather(sleeps(chat))


async def spins(chat):
    while True:
        pass


def outcomes(run):
    return [trial.stop.value if trial.passed is None else trial.outcome for trial in run.trials]


def second_of_four(misbehave):
    async def agent(chat):
        await asyncio.sleep(0.01)  # so that all are in flight
        if chat.opening == "1":
            await misbehave(chat)
        await asyncio.sleep(0.01)
        return await pays(chat)

    return agent


@pytest.mark.parametrize("block", [runaway_sql, sleeping_tool, sleeps, sleeps_in_a_child, spins])
def test_the_timeout_ends_only_the_trial_that_blocks_the_loop(block):
    run = ag.evaluate(paying_suite(4), second_of_four(block), timeout=1, quiet=True)
    assert outcomes(run) == ["passed", "timeout", "passed", "passed"]
    assert run.undecided == 1


@pytest.mark.parametrize("block", [runaway_sql, spins])
def test_the_timeout_holds_on_the_callers_own_loop(block):
    run = asyncio.run(ag.aevaluate(paying_suite(4), second_of_four(block), timeout=1, quiet=True))
    assert outcomes(run) == ["passed", "timeout", "passed", "passed"]


def test_an_agent_that_wakes_after_its_loop_has_moved_on_changes_nothing():
    async def naps(chat):
        time.sleep(2.5)

    run = ag.evaluate(paying_suite(4), second_of_four(naps), timeout=0.5, quiet=True)
    later = ag.evaluate(
        paying_suite(4), second_of_four(lambda chat: asyncio.sleep(1.2)), quiet=True
    )
    assert (outcomes(ag.load_run(run.id))[1], later.passed) == ("timeout", 4)


async def fails_in_a_group(chat):
    async def lookup():
        raise KeyError("bug")

    async with asyncio.TaskGroup() as group:
        group.create_task(lookup())
        group.create_task(asyncio.sleep(60))


async def cancels_itself(chat):
    asyncio.current_task().cancel()
    await asyncio.sleep(60)


async def never_stops(chat):
    while True:
        try:  # noqa: SIM105
            await chat.say("Hello?")
        except BaseException:
            pass


@pytest.mark.parametrize("slip", [fails_in_a_group, cancels_itself, never_stops])
def test_an_agent_that_misuses_asyncio_fails_one_trial(slip):
    run = ag.evaluate(paying_suite(4), second_of_four(slip), quiet=True)
    assert outcomes(run) == ["passed", "failed", "passed", "passed"]


def test_the_error_inside_a_task_group_is_the_reason():
    (trial,) = ag.evaluate(paying_suite(), fails_in_a_group, quiet=True).trials
    assert trial.reason.startswith("agent_error: KeyError: 'bug' (test_hangs.py:")


def test_a_tools_time_is_no_other_trials_working_time(clock, monkeypatch):
    suite = paying_suite(4)
    edit(suite / "shop.py", "time.sleep(seconds)", "time.skip(seconds)")
    monkeypatch.setattr(time, "skip", clock.skip, raising=False)
    run = ag.evaluate(suite, second_of_four(sleeping_tool), quiet=True)
    assert run.passed == 4
    assert max(trial.seconds for trial in run.trials) < 100


def test_a_grader_that_blocks_the_loop_does_not_hide_a_wrong_write():
    suite = paying_suite(2, outcome=[{"python": "slow.py:check"}, "matches_reference"])
    (suite / "slow.py").write_text("import time\nasync def check(trial): time.sleep(1000)")

    async def agent(chat):
        await chat.call("pay", {"order": 0})

    run = ag.evaluate(suite, agent, timeout=0.3, quiet=True)
    assert [trial.outcome for trial in run.trials] == ["unscored", "failed"]


def test_a_reference_that_never_ends_is_refused():
    suite = paying_suite()
    edit(suite / "shop.py", 'trouble("price")', "time.sleep(1000)")
    with pytest.raises(
        ag.InputError, match=r"task t0 is broken: its reference was still going after 0\.3 s"
    ):
        ag.evaluate(suite, pays, timeout=0.3, quiet=True)

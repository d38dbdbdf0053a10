import asyncio
import contextlib
import copy
import threading
import time

import pytest
from helpers import ANSWER, LIBRARY, RENEW, calling, edit, good_agent

import agentgym_eval as ag


def test_an_async_agent_talks_calls_and_passes(one_trial):
    async def agent(chat):
        assert (chat.opening, chat.instructions) == (
            "Keep the atlas two more weeks",
            "Check the card, then renew.",
        )
        assert "40112" in await chat.say("What is your card number?")
        tools = {tool.name: tool for tool in chat.tools}
        assert type(copy.deepcopy(tools["renew"])) is dict
        found = await asyncio.gather(
            tools["check_card"](card="40112"), tools["renew"](**RENEW["arguments"])
        )
        assert found[0] == '{"holder":"Ada","loans":["L7","L8"]}'
        assert await chat.say(ANSWER) is None

    trial = one_trial(agent)
    assert (trial.outcome, trial.error, trial.stop, trial.steps) == ("passed", "", "user_stop", 4)


def test_a_plain_function_gets_the_blocking_chat(one_trial):
    def agent(chat):
        assert chat.step(RENEW)[0]["role"] == "tool"
        assert chat.tools[2]() == "9 to 5"
        assert [message["role"] for message in chat.messages[:4]] == [
            "system",
            "user",
            "assistant",
            "tool",
        ]
        return ANSWER

    trial = one_trial(agent)
    assert (trial.outcome, trial.stop) == ("passed", "agent_stop")


def test_with_no_user_the_brief_opens_and_the_first_words_end(one_trial):
    async def agent(chat):
        assert chat.opening == "Keep the atlas two more weeks\ncard: 40112"
        assert await chat.call("read_receipt") == "receipt says L7"
        await good_agent(chat)

    assert one_trial(agent, user=None).outcome == "passed"


def wrapped(error):
    outer = RuntimeError("the framework gave up")
    outer.__cause__ = error
    return outer


def provider_error():
    import httpx2
    import openai

    return openai.APIConnectionError(request=httpx2.Request("POST", "http://127.0.0.1"))


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (lambda: KeyError("bug"), "failed"),
        (lambda: SystemExit(1), "failed"),
        (StopIteration, "failed"),
        (asyncio.CancelledError, "failed"),
        (lambda: ag.Unscored("my vector store is down"), "unscored"),
        (ConnectionRefusedError, "unscored"),
        (provider_error, "unscored"),
        (lambda: wrapped(provider_error()), "unscored"),
        (lambda: ExceptionGroup("tasks", [provider_error()]), "unscored"),
    ],
)
def test_a_bug_fails_the_trial_and_an_outage_does_not(one_trial, error, outcome, is_async):
    def plain(chat):
        raise error()

    async def awaited(chat):
        raise error()

    trial = one_trial(awaited if is_async else plain)
    assert (trial.outcome, bool(trial.error)) == (outcome, True)


def test_an_agent_may_recover_from_a_crash_that_its_arguments_caused(one_trial):
    async def agent(chat):
        assert (await chat.call("renew", {"loan_id": "L0", "weeks": 1})).startswith(
            "Error: the tool renew crashed"
        )
        await good_agent(chat)

    trial = one_trial(agent)
    assert (trial.outcome, trial.crashes) == ("passed", {"renew": 1})


@pytest.mark.parametrize("reply", ["", " \n", None, "<think>5 weeks</think>"])
def test_an_empty_reply_fails(one_trial, reply):
    async def agent(chat):
        await chat.call(**RENEW)
        await chat.say(reply)

    trial = one_trial(agent)
    assert (trial.outcome, trial.stop) == ("failed", "empty_reply")


@pytest.mark.parametrize(
    "move", [lambda chat: chat.call("opening_hours"), lambda chat: chat.say("Card?")]
)
def test_an_agent_that_never_stops_is_stopped(one_trial, move):
    async def agent(chat):
        while True:
            with contextlib.suppress(Exception):
                await move(chat)

    trial = one_trial(agent, budgets={"max_steps": 3})
    assert (trial.outcome, trial.stop, trial.steps) == ("failed", "max_steps", 3)


def test_the_token_budget_counts_what_an_agent_reports(one_trial):
    async def agent(chat):
        chat.record("my-model", 900, 100, cost=0.01)
        await good_agent(chat)

    assert one_trial(agent, budgets={"max_tokens": 1001}).usage == {
        "agent": {"input": 900, "output": 100, "cost": 0.01}
    }
    assert one_trial(agent, budgets={"max_tokens": 1000}).stop == "max_tokens"


def test_the_time_budget_stops_a_stuck_thread(one_trial):
    trial = one_trial(lambda chat: time.sleep(30), budgets={"max_seconds": 0.05})
    assert (trial.outcome, trial.stop) == ("failed", "max_seconds")


def test_no_agents_thread_waits_for_another_trials():
    everyone = threading.Barrier(40)  # more than asyncio's own pool holds

    async def agent(chat):
        await asyncio.to_thread(everyone.wait, 20)
        await good_agent(chat)

    run = ag.evaluate(LIBRARY, agent, user="scripted", trials=40, concurrency=40, ledger=None)
    assert run.passed == 40


def test_waiting_for_the_user_is_not_working_time(one_trial, clock):
    def slow_user(turn):
        clock.skip(101)
        return "Renew it" if len(turn.messages) == 1 else "###STOP###"

    assert one_trial(good_agent, user=slow_user, budgets={"max_seconds": 100}).outcome == "passed"


def test_one_hung_trial_is_unscored_and_the_rest_finish(clock):
    started = []

    async def agent(chat):
        started.append(chat.seed)
        await (asyncio.Event().wait() if len(started) == 1 else good_agent(chat))

    waits = iter([0] * 198 + [3601, 0])
    run = ag.evaluate(
        LIBRARY, agent, user="scripted", trials=200, on_trial=lambda *_: clock.skip(next(waits))
    )
    assert (run.passed, run.unscored, len(set(started))) == (199, 1, 200)
    assert "timeout: the trial was still going after 3600 s" in str(run)


def test_words_beside_a_call_are_delivered_with_the_next_turn(one_trial):
    heard = []

    def user(turn):
        heard.append(turn.messages[-1]["content"])
        return "Renew it" if len(heard) == 1 else "###STOP###"

    async def agent(chat):
        await chat.step(calling(RENEW, content=ANSWER))
        await chat.say("<think>private</think>Bye ###STOP###")

    assert one_trial(agent, user=user).outcome == "passed"
    assert heard[1] == f"{ANSWER}\n\nBye ###STOP###"


@pytest.mark.slow
def test_flaky_is_seeded_and_fails_about_as_often_as_asked():
    def outcomes(agent, seed):
        run = ag.evaluate(
            "retail",
            agent,
            trials=400 // len(ag.load_suite("retail").tasks),
            seed=seed,
            ledger=None,
        )
        return [result.outcome for result in run.results]

    first = outcomes("flaky:0.25", 1)
    assert first == outcomes("flaky:0.25", 1) != outcomes("flaky:0.25", 2)
    assert 0.18 < first.count("failed") / len(first) < 0.32
    assert set(outcomes("flaky:1", 1)) == {"failed"}


def test_an_agent_file_may_import_its_neighbours(one_trial, library):
    (library / "my_answer.py").write_text(f"ANSWER = {ANSWER!r}")
    (library / "bot.py").write_text(
        f"from my_answer import *\ndef go(chat):\n chat.call(**{RENEW})\n chat.say(ANSWER)"
    )
    assert one_trial("library/bot.py:go").outcome == "passed"
    edit(library / "bot.py", "go(chat)", "go(chat, other)")
    with pytest.raises(ag.InputError, match="takes one argument"):
        one_trial("library/bot.py:go")

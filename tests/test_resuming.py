"""What a resume may do again, and which runs can be resumed at all."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import ANSWER, RENEW, calling, edit
from model_server import Raw
from test_judge import RUBRICS, verdict

import agentgym_eval as ag
from agentgym_eval.integrations.mcp.host import Host, Over

DOWN = Raw({"error": "down"}, 401)
FRAGILE = """
import os
def check(trial):
    if "WEEKS" not in os.environ:
        raise ConnectionError("down")
    with trial.state() as db:
        return db["loans"].get("L7")["weeks"] == int(os.environ["WEEKS"])
"""


@pytest.fixture
def judged(library):
    edit(library / "renew.yaml", "says: 5", RUBRICS)
    return library


def test_a_trial_that_lacks_only_a_verdict_is_judged_again_and_each_request_counts_once(
    server, judged
):
    server.model("bot", RENEW, ANSWER)
    server.model("customer", "Renew please", "###STOP###")
    server.model("judge", verdict("pass"), DOWN, DOWN, verdict("pass"))
    agent, user, judge = (
        ag.Model(name, base_url=server.url, price=[1, 1]) for name in ["bot", "customer", "judge"]
    )
    options = {"user": user, "judge": judge}
    first = ag.evaluate(judged, agent, **options)
    second = ag.evaluate(judged, agent, resume=first.id, **options)
    third = ag.evaluate(judged, agent, resume=first.id, **options)

    assert [run.trials[0].outcome for run in (first, second, third)] == [
        "unscored",
        "unscored",
        "passed",
    ]
    assert third.trials[0].messages == first.trials[0].messages
    assert [len(server.requests[name]) for name in ["bot", "customer", "judge"]] == [2, 2, 4]
    answered = 6
    assert third.tokens == {"input": 100 * answered, "output": 10 * answered}
    assert (third.cost, third.cost_per_success) == pytest.approx((110e-6 * answered, 220e-6))
    assert third.simulator == first.simulator


def test_an_undecided_trial_is_neither_played_nor_judged_again(server, judged):
    judge = server.model("judge", verdict("pass"), verdict("unable_to_determine"), verdict("pass"))
    first = ag.evaluate(judged, "reference", judge=judge)
    second = ag.evaluate(judged, "reference", judge=judge, resume=first.id)
    assert (second.undecided, second.attempts, len(server.requests["judge"])) == (
        1,
        first.attempts,
        2,
    )


def test_a_run_halts_after_many_outages_of_the_agents_own_client_and_a_resume_starts_with_the_rest(
    library, capsys
):
    async def agent(chat):
        raise ConnectionError("down")

    options = {"user": None, "trials": 120, "concurrency": 1}
    first = ag.evaluate(library, agent, **options)
    assert (first.outages, first.missing) == (50, 70)
    assert "Stopped: 50 outages in a row" in capsys.readouterr().err
    second = ag.evaluate(library, agent, resume=first.id, **options)
    assert (second.outages, second.replays) == (100, 0)


def test_undecided_trials_do_not_halt_a_run(server, judged):
    run = ag.evaluate(
        judged, "reference", judge=server.model("judge", verdict("unable_to_determine")), trials=70
    )
    assert run.undecided == 70


def test_a_grader_whose_service_was_down_gets_the_stored_end_state_and_the_agent_no_second_try(
    library, monkeypatch
):
    (library / "fragile.py").write_text(FRAGILE)
    edit(library / "renew.yaml", "- matches_reference", "- python: fragile.py:check")
    weeks = iter([1, 2, 2, 2])

    async def agent(chat):
        await chat.call("renew", {"loan_id": "L7", "weeks": next(weeks)})
        return ANSWER

    options = {"user": None, "trials": 2, "concurrency": 1}
    first = ag.evaluate(library, agent, **options)
    monkeypatch.setenv("WEEKS", "5")
    second = ag.evaluate(library, agent, resume=first.id, **options)
    assert (first.unscored, [trial.outcome for trial in second.trials]) == (2, ["failed", "passed"])


def test_an_mcp_client_is_not_served_a_trial_that_lacks_only_a_verdict(server, judged):
    judge = server.model("judge", DOWN, DOWN, verdict("pass"))

    async def serve():
        host = await Host.open(judged, user="none", judge=judge)
        id = host.start()
        await host.move(id, lambda chat: chat.call(**RENEW))
        with suppress(Over):
            await host.move(id, lambda chat: chat.say(ANSWER))
        assert (await host.end(id))["outcome"] == "unscored"
        await host.close("done")
        again = await Host.open(judged, user="none", judge=judge, resume=host.run.id)
        assert (again.start(), again.run.passed) == (None, 1)
        await again.close("done")

    asyncio.run(serve())


def test_resume_is_suggested_only_where_it_works(agentgym, server, judged):
    judge = server.model("judge", DOWN)
    played = agentgym("run", judged, "--agent", "reference", "--judge", judge, status=3)
    assert "agentgym resume" in played.stderr

    said = [
        {"role": "user", "content": "Renew it"},
        calling(RENEW),
        {"role": "assistant", "content": ANSWER},
    ]
    Path("log.jsonl").write_text(json.dumps({"task": "renew", "messages": said}))
    commands = {
        "is a regrade": ["regrade", "--judge", judge],
        "is a recording": ["grade", "log.jsonl", "--suite", judged, "--judge", judge],
        "monitored": ["monitor", "log.jsonl", "--ledger", ".agentgym/ledger.db"],
    }
    for kind, command in commands.items():
        output = (
            agentgym(*command, status=3).output
            + agentgym("report", "--html", "r.html", status=3).output
        )
        assert kind in output
        assert "agentgym resume" not in output + Path("r.html").read_text()
        assert kind in agentgym("resume", status=2).stderr


def test_a_run_of_a_suite_without_files_is_resumed_from_python(agentgym, library):
    suite = ag.load_suite(library).changed(source="")

    async def agent(chat):
        if not Path("up").exists():
            raise ConnectionError("down")

    run = ag.evaluate(suite, agent, user="none")
    assert "was built in Python" in agentgym("resume", run.id, status=2).stderr
    Path("up").touch()
    assert (run.complete, ag.evaluate(suite, agent, user="none", resume=run.id).complete) == (
        False,
        True,
    )

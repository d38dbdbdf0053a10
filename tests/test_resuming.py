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
from agentgym_eval.integrations.mcp.hosting import Host, Over

DOWN = Raw({"error": "down"}, 401)
FRAGILE = """
import os
def check(trial):
    with trial.state() as db:
        return db["loans"].get("L7")["weeks"] == int(os.environ["WEEKS"])
"""


@pytest.fixture
def judged(library):
    edit(library / "renew.yaml", "says: 5", RUBRICS)
    return library


@pytest.mark.parametrize("trouble", [DOWN, verdict("unable_to_determine")])
def test_a_trial_that_lacks_only_a_verdict_is_judged_again_and_each_request_counts_once(server, judged, trouble):
    server.model("bot", RENEW, ANSWER)
    server.model("customer", "Renew please", "###STOP###")
    server.model("judge", verdict("pass"), trouble, trouble, verdict("pass"))
    agent, user, judge = (ag.Model(name, base_url=server.url, price=[1, 1]) for name in ["bot", "customer", "judge"])
    options = {"user": user, "judge": judge}
    first = ag.evaluate(judged, agent, **options)
    second = ag.evaluate(judged, agent, resume=first.id, **options)
    third = ag.evaluate(judged, agent, resume=first.id, **options)

    assert [run.trials[0].outcome for run in (first, second, third)] == ["unscored", "unscored", "passed"]
    assert third.trials[0].messages == first.trials[0].messages
    assert [len(server.requests[name]) for name in ["bot", "customer", "judge"]] == [2, 2, 4]
    answered = 6 if trouble is DOWN else 8
    assert third.tokens == {"input": 100 * answered, "output": 10 * answered}
    assert (third.cost, third.cost_per_success) == pytest.approx((110e-6 * answered, 220e-6))
    assert third.simulator == first.simulator


def test_a_crashed_grader_gets_the_stored_end_state_and_the_agent_no_second_try(library, monkeypatch):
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
        again = await Host.open(judged, user="none", judge=judge, resume=host.run.id)
        assert (again.start(), again.run.passed) == (None, 1)

    asyncio.run(serve())


def test_resume_is_suggested_only_where_it_works(agentgym, server, judged):
    judge = server.model("judge", DOWN)
    played = agentgym("run", judged, "--agent", "reference", "--judge", judge, status=3)
    assert "agentgym resume" in played.stderr

    said = [{"role": "user", "content": "Renew it"}, calling(RENEW), {"role": "assistant", "content": ANSWER}]
    Path("log.jsonl").write_text(json.dumps({"task": "renew", "messages": said}))
    commands = {
        "is a regrade": ["regrade", "--judge", judge],
        "is a recording": ["grade", "log.jsonl", "--suite", judged, "--judge", judge],
        "monitored": ["monitor", "log.jsonl", "--ledger", ".agentgym/ledger.db"],
    }
    for kind, command in commands.items():
        output = agentgym(*command, status=3).output + agentgym("report", "--html", "r.html", status=3).output
        assert kind in output
        assert "agentgym resume" not in output + Path("r.html").read_text()
        assert kind in agentgym("resume", status=2).stderr

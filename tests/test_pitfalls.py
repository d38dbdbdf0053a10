"""Situations that trip other evaluation tools, and that cut across the other test files."""

import asyncio
import json
import logging
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import ANSWER, LIBRARY, RENEW, calling, edit, good_agent
from model_server import ModelServer, Raw
from test_judge import verdict

import agentgym_eval as ag


def test_a_reference_that_raises_is_a_broken_task_and_starts_no_run(library):
    edit(library / "library.py", "    rows = list(", "    rows = 1 / 0 or list(")
    with pytest.raises(
        ag.InputError, match=r"task renew is broken: reference call 1, check_card: .*ZeroDivision"
    ):
        ag.evaluate(library, good_agent, user="scripted")
    assert not Path(".agentgym").exists()


@pytest.mark.parametrize(
    "last",
    [
        calling({"name": "check_card", "arguments": {"card": "5"}}),
        calling({"name": "opening_hours", "arguments": {}}, content=ANSWER),
        {"role": "assistant", "content": "<think>5 weeks</think>Done."},
        {"role": "assistant", "content": "Done.", "reasoning_content": ANSWER},
    ],
)
def test_a_figure_that_never_reached_the_user_before_the_step_limit_was_not_said(one_trial, last):
    async def agent(chat):
        await chat.call(**RENEW)
        await chat.step(last)

    trial = one_trial(agent, user=lambda turn: "Renew it", budgets={"max_steps": 2})
    assert (trial.stop, trial.credit, [score.value for score in trial.scores]) == (
        "max_steps",
        0,
        [1, 0],
    )


def test_grading_adds_nothing_of_the_reference_and_a_second_grade_agrees():
    env = ag.make(LIBRARY, user=None)
    env.reset(seed=0)
    env.step({"name": "renew", "arguments": {"loan_id": "L9", "weeks": 1}})
    env.step(ANSWER)
    first = asyncio.run(env.unwrapped.episode.trial())
    with first.state() as db:
        assert [row["weeks"] for row in db["loans"].rows] == [3, 3, 4]
    second = asyncio.run(env.suite.tasks[0].grade(replace(first, scores=())))
    assert (second, first.outcome, [action.call.name for action in second.actions]) == (
        first,
        "failed",
        ["renew"],
    )


@pytest.mark.parametrize("third", ["{}", verdict("pass", score=0), verdict("excellent")])
def test_two_verdicts_of_three_are_not_reweighted_into_a_pass(server, one_trial, library, third):
    edit(
        library / "renew.yaml",
        "says: 5",
        "says: 5\n  judge: [rubric: Is polite, rubric: Is brief, rubric: Is clear]",
    )
    trial = one_trial(
        "reference", library, judge=server.model("judge", verdict("pass"), verdict("pass"), third)
    )
    assert (trial.outcome, trial.credit, [s.value for s in trial.scores]) == (
        "unscored",
        None,
        [1, 1, 1, 1, None],
    )


def test_each_role_stays_on_its_own_server_and_the_record_shows_what_was_sent(server, library):
    edit(library / "renew.yaml", "says: 5", "says: 5\n  judge: [rubric: Is polite]")
    with ModelServer() as second, ModelServer() as third:
        agent = ag.Model(server.model("bot", RENEW, ANSWER), reasoning_effort="high")
        run = ag.evaluate(library, agent, user=f"customer@{second.url}", judge=f"judge@{third.url}")
    assert (run.passed, [list(s.requests) for s in (server, second, third)]) == (
        1,
        [["bot"], ["customer"], ["judge"]],
    )
    assert [request["reasoning_effort"] for request in server.requests["bot"]] == ["high", "high"]
    assert run.spec.agent.spec["reasoning_effort"] == "high"
    assert {request.answered_by for request in run.trials[0].requests} == {
        "bot-2027",
        "customer-2027",
        "judge-2027",
    }


def test_one_trial_of_many_that_raises_is_listed_and_the_rest_finish():
    bugs = iter([False] * 70 + [True] + [False] * 129)

    async def agent(chat):
        if next(bugs):
            raise KeyError("the one bug")
        await good_agent(chat)

    run = ag.evaluate(LIBRARY, agent, user=None, trials=200, ledger=None)
    assert (run.complete, run.passed, "the one bug" in str(run)) == (True, 199, True)


def test_one_pass_among_three_outages_is_never_a_bare_hundred_percent_or_a_passed_gate(
    agentgym, server
):
    options = [
        "--agent",
        server.model("bot", RENEW, ANSWER, Raw({}, 501)),
        "--user",
        "none",
        "--concurrency",
        1,
    ]
    report = agentgym("run", LIBRARY, *options, "--trials", 4, status=3).stdout
    assert "4 planned, 1 scored (1 passed, 0 failed), 3 unscored" in report
    ag.evaluate(LIBRARY, "reference", user=None, trials=4)
    agentgym("baseline", "--out", "baseline.json")
    server.model("bot", RENEW, ANSWER, Raw({}, 501))
    agentgym("gate", LIBRARY, *options, "--baseline", "baseline.json", status=3)


def test_a_key_in_an_error_body_reaches_no_log_and_no_output(agentgym, server, monkeypatch, caplog):
    monkeypatch.setenv("MINE", key := "gateway-key-000111")
    caplog.set_level(logging.DEBUG)
    agent = json.dumps(
        {"id": server.model("bot", Raw({"error": f"bad {key}"}, 401)), "key_env": "MINE"}
    )
    files = ["--markdown", "out.md", "--junit", "out.xml"]
    shown = agentgym("run", LIBRARY, "--agent", agent, "--user", "none", *files, status=3).output
    shown += (
        agentgym("report", "--json", "--html", "out.html", status=3).output
        + agentgym("show").output
    )
    agentgym("export", "--content", "--out", "out.jsonl")
    outputs = [shown, *(file.read_text() for file in Path().glob("out.*"))]
    assert (len(outputs), "[redacted]" in shown, bool(caplog.text)) == (5, True, True)
    assert key not in "".join([*outputs, caplog.text])


def test_an_apps_own_tracer_is_left_alone_and_gets_no_span():
    code = f"""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(mine := TracerProvider())
mine.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
import agentgym_eval as ag, agentgym_eval.traces
assert ag.evaluate({str(LIBRARY)!r}, "reference", ledger=None, quiet=True).passed
assert trace.get_tracer_provider() is mine
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr, list(Path().iterdir())) == (0, b"", b"", [])

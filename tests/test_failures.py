"""Causes of failed trials, their groups, and playing failed tasks again."""

import json
import re
from dataclasses import replace

import pytest
from helpers import ANSWER, edit, good_agent

import agentgym_eval as ag
from agentgym_eval.report.comparison import compare
from agentgym_eval.runs.failures import failure_groups
from agentgym_eval.runs.run import Run

RIGHT = {"weeks": 2, "loan_id": "L7"}
OPTIONS = {"user": "scripted", "quiet": True}


def renewing(*calls, answer=ANSWER):
    async def agent(chat):
        for arguments in calls:
            await chat.call("renew", arguments)
        await chat.say(answer)

    return agent


@pytest.mark.parametrize(
    ("calls", "kind", "words", "step"),
    [
        ([], "never called renew", "never called renew(L7)", None),
        ([RIGHT | {"weeks": 1}], "called renew with wrong weeks", "(L7) with weeks 1, not 2", 1),
        ([RIGHT | {"weeks": 7}], "had renew refused", "weeks 7, not 2, and was refused", 1),
        ([RIGHT | {"weeks": 7}, RIGHT | {"weeks": 1}], "called renew with wrong weeks", "1", 2),
        ([RIGHT, RIGHT], "called renew too often", "renew(L7) 2 times, not 1", 2),
        ([RIGHT, RIGHT | {"loan_id": "L9"}], "called renew where the reference does not", "L9", 2),
    ],
)
def test_a_cause_is_an_action(one_trial, calls, kind, words, step):
    trial = one_trial(renewing(*calls))
    assert (trial.cause.kind, trial.first_wrong_step) == (kind, step)
    assert words in trial.cause.text
    assert [call.name for call in trial.wanted] == ["check_card", "renew"]


def test_a_right_write_is_not_blamed_for_missing_words(one_trial):
    trial = one_trial(renewing(RIGHT, answer="Done."))
    assert (trial.cause.kind, trial.first_wrong_step) == ("failed says", None)
    assert one_trial(good_agent).cause is None


@pytest.fixture
def mixed(library, tmp_path):
    """Of two tasks with two trials each, only `renew` fails, and once."""
    task = (library / "renew.yaml").read_text()
    (library / "other.yaml").write_text(task.replace("id: renew", "id: other"))
    edit(library / "renew.yaml", "Keep the atlas", "Keep the globe")
    idle = iter([True])

    async def agent(chat):
        if "globe" in chat.opening and next(idle, False):
            await chat.say(ANSWER)
        else:
            await good_agent(chat)

    return ag.evaluate(library, agent, trials=2, ledger=tmp_path / "runs.db", **OPTIONS)


def test_the_command_gives_groups_with_their_gain(agentgym, mixed, server):
    def why(request):
        case = re.search(r"case_id\W+([0-9a-f]{12})", str(request["messages"]))[1]
        return json.dumps({"explanation": "It guessed.", "verdict": "explained", "case_id": case})

    server.model("judge", why)
    command = ["failures", "--ledger", mixed.ledger.path, "--judge", f"judge@{server.url}"]
    (group,) = json.loads(agentgym(*command, "--json").stdout)["groups"]
    assert (group["cause"], group["trials"], group["tasks"]) == ("never called renew", 1, ["renew"])
    assert group["gain"] == {"1": 0.25, "2": 0.5}
    assert group["why"] == "It guessed."
    assert "1. never called renew" in agentgym(*command).stdout
    assert "1 trial  never called renew" in str(mixed)


def test_failed_tasks_are_played_again_and_marked_as_selected(agentgym, mixed, library):
    ledger = mixed.ledger.path
    again = ag.evaluate(library, good_agent, failed_in=mixed.id, ledger=ledger, **OPTIONS)
    assert list(again.spec.tasks) == ["renew"]
    selected = f"Selected: only tasks that failed in run {mixed.id}"
    assert selected in agentgym("report", "--ledger", ledger).stdout
    comparison = compare(mixed, again)
    assert comparison.causes == {"never called renew": (1, 0)}
    assert selected in str(comparison)
    assert (comparison.pass_hat, comparison.p_better, comparison.trials[0]) == ({}, None, 2)
    for command in [["health", again.id], ["baseline", again.id, "--out", library / "b.json"]]:
        assert (
            "only the tasks that failed" in agentgym(*command, "--ledger", ledger, status=2).output
        )
    command = ["run", library, "--agent", "reference", "--ledger", ledger, "--failed-in", again.id]
    assert "nothing to play again" in agentgym(*command, status=2).output


def test_a_trial_without_a_stored_cause_is_grouped_and_an_undecided_one_is_not(mixed):
    failed = mixed.trial("renew")
    id = mixed.ledger.add_run(mixed.spec)
    mixed.ledger.add_trial(id, replace(failed, cause=None, number=1), mixed.spec)
    mixed.ledger.add_trial(id, replace(failed, doubt="a tool broke", number=2), mixed.spec)
    (group,) = failure_groups(Run(mixed.ledger, id))
    assert re.fullmatch(r"left a wrong loans\.(weeks|renewals)", group.cause)
    assert [attempt.number for attempt in group.attempts] == [1]


ORDERS = '''
import agentgym_eval as ag

shop = ag.Domain("shop", seed="seed.sql")

@shop.tool(writes=True)
def refund(db, order_id: str, amount: int) -> str:
    """Refund."""
    db.execute("UPDATE orders SET refunded = refunded + ? WHERE id = ?", [amount, order_id])
    return "ok"

@shop.tool(writes=True)
def send(db, city: str, order_id: str) -> str:
    """Set the city."""
    db.execute("UPDATE orders SET city = ? WHERE id = ?", [city, order_id])
    return "ok"
'''
HALF = ("refund", {"order_id": "A", "amount": 5})
WHOLE = ("refund", {"order_id": "A", "amount": 10})


def sending(city, order="A"):
    return "send", {"city": city, "order_id": order}


@pytest.mark.parametrize(
    ("calls", "text", "step"),
    [
        ([HALF, HALF, sending("Bern")], 'called send(A) with city "Bern", not "Oslo"', 3),
        ([sending("Bern", "B"), sending("Rome", "B"), WHOLE], "never called send(A)", None),
        (
            [WHOLE, sending("Oslo"), sending("Bern")],
            'called send(A) 2 times, not 1, once with city "Bern", not "Oslo"',
            3,
        ),
    ],
)
def test_writes_that_together_do_no_harm_are_not_blamed(tmp_path, calls, text, step):
    (tmp_path / "domain.py").write_text(ORDERS)
    (tmp_path / "seed.sql").write_text(
        "CREATE TABLE orders (id TEXT PRIMARY KEY, city TEXT, refunded INTEGER);"
        "INSERT INTO orders VALUES ('A', 'Rome', 0), ('B', 'Rome', 0);"
    )
    reference = [{"name": name, "arguments": given} for name, given in [WHOLE, sending("Oslo")]]
    task = {
        "id": "t",
        "domain": "domain.py:shop",
        "user": {"goal": "Refund A."},
        "reference": reference,
    }
    task["graders"] = {"outcome": ["matches_reference"]}
    (tmp_path / "task.json").write_text(json.dumps(task))

    async def agent(chat):
        for name, arguments in calls:
            await chat.call(name, arguments)
        await chat.say("Done.")

    (trial,) = ag.evaluate(tmp_path, agent, trials=1, ledger=None, **OPTIONS).trials
    assert (trial.cause.text, trial.first_wrong_step) == (text, step)

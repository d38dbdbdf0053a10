"""Suites that are written in Python, with functions as graders."""

import asyncio
import pickle
import runpy
from pathlib import Path

import cloudpickle
import pytest

import agentgym_eval as ag

SHOP = """
import agentgym_eval as ag

def opening_state():
    return {"orders": {"A7": {"refunded": 0}}}

shop = ag.Domain("shop", state=opening_state)

@shop.tool(writes=True)
def refund(state, amount: int):
    "Refund A7."
    state["orders"]["A7"]["refunded"] += amount

def refund_is_small(trial):
    with trial.state() as state:
        return 0 < state["orders"]["A7"]["refunded"] <= 30

suite = ag.Suite(shop, [ag.Task("refund", user="Refund A7", graders=[refund_is_small])])

async def agent(chat):
    await chat.call("refund", {"amount": 30})
"""


@pytest.fixture
def names():
    Path("shop.py").write_text(SHOP)
    return runpy.run_path("shop.py")


def paying(amount):
    async def agent(chat):
        await chat.call("refund", {"amount": amount})

    return agent


def at_most(limit):
    return lambda trial: len(trial.actions) <= limit


def suite_of(names, *graders, **fields):
    return ag.Suite(names["shop"], [ag.Task("t", user="Hi", graders=graders, **fields)])


@pytest.mark.parametrize(("amount", "outcome"), [(30, "passed"), (31, "failed")])
def test_a_function_decides_the_verdict(names, amount, outcome):
    run = ag.evaluate(names["suite"], paying(amount), user="scripted")
    assert [(t.outcome, t.scores[0].name) for t in run.trials] == [(outcome, "refund_is_small")]


def test_a_file_and_python_give_the_same_task(names):
    Path("t.yaml").write_text(
        "id: t\ndomain: shop.py:shop\nuser: Hi\ngraders: {outcome: [matches_reference]}\n"
        "reference: [{name: refund, arguments: {amount: 3}}]"
    )
    reference = [{"name": "refund", "arguments": {"amount": 3}}]
    task = ag.Task("t", user="Hi", reference=reference, graders=["matches_reference"])
    made, loaded = ag.Suite(f"{Path.cwd()}/shop.py:shop", [task]), ag.load_suite("t.yaml")
    assert (made.version, made.grader_version) == (loaded.version, loaded.grader_version)


def test_a_graders_version_follows_the_values_that_it_holds(names):
    versions = [suite_of(names, at_most(limit)).grader_version for limit in (1, 2, 1)]
    assert versions[0] == versions[2] != versions[1]


def test_two_lambdas_on_one_line_differ(names):
    graders = [lambda trial: trial.steps < 5, lambda trial: trial.steps < 1]
    assert len({suite_of(names, grader).grader_version for grader in graders}) == 2


def test_a_suite_that_is_used_again_does_not_keep_a_stale_version(names):
    limits = {"calls": 1}
    suite = suite_of(names, lambda trial: len(trial.actions) <= limits["calls"])
    run = ag.evaluate(suite, paying(1), user="none")
    limits["calls"] = 0
    assert (run.passed, ag.regrade(run, suite=suite).passed) == (1, 0)

    names["shop"].tool(lambda state: 1, schema={"name": "late", "description": "Added late."})
    with pytest.raises(ag.InputError, match="make the Suite last"):
        ag.evaluate(suite, paying(1), user="none")


@pytest.mark.parametrize(("before", "after"), [("1", "0"), ("0", "1")])
def test_a_regrade_keeps_no_score_that_a_graders_data_has_outdated(names, before, after):
    def within_limit(trial):
        return len(trial.actions) <= int(Path("txt.timil"[::-1]).read_text())  # in no version

    Path("limit.txt").write_text(before)
    suite = suite_of(names, within_limit)
    run = ag.evaluate(suite, paying(1), user="none")
    assert ag.regrade(run, suite=suite).passed == int(before)

    Path("limit.txt").write_text(after)
    stored = len(run.ledger.runs())
    with pytest.raises(ag.InputError, match="although its code is the same"):
        ag.regrade(run, suite=suite)
    assert len(run.ledger.runs()) == stored
    renamed = suite_of(names, {"python": within_limit, "name": "new_limit"})
    assert ag.regrade(run, suite=renamed).passed == int(after)


def test_a_changed_function_regrades_a_stored_run(names):
    run = ag.evaluate(suite_of(names, at_most(1)), paying(1), user="none")
    assert (run.passed, ag.regrade(run, suite=suite_of(names, at_most(0))).passed) == (1, 0)
    with pytest.raises(ag.InputError, match="pass it as suite="):
        ag.regrade(run)


def test_commands_find_a_named_suite_again(names, agentgym):
    agentgym("run", "shop.py:suite", "--agent", "shop.py:agent", "--user", "scripted")
    Path("shop.py").write_text(SHOP.replace("<= 30", "<= 2"))
    assert (ag.load_run().passed, ag.regrade().failed) == (1, 1)
    assert "shop.py:suite" in agentgym("audit", "shop.py", status=2).stderr


def test_a_task_file_is_not_drafted_for_it(names, agentgym):
    Path("log.jsonl").write_text('{"messages": [{"role": "user", "content": "Hi"}]}')
    refusal = agentgym("task", "from-trace", "log.jsonl", "--suite", "shop.py:suite", status=2)
    assert "is written in Python" in refusal.stderr


def test_it_travels_to_other_processes(names):
    assert ag.evaluate(names["suite"], paying(30), user="none", workers=2, trials=3).passed == 3
    env = ag.make(pickle.loads(cloudpickle.dumps(names["suite"])), user="none")
    env.reset()
    env.step({"name": "refund", "arguments": {"amount": 5}})
    assert env.step("Done.")[1] == 1.0


def test_a_domain_may_have_functions_as_rules():
    domain = ag.Domain("d", rules=[lambda trial: "sorry" not in trial.said[-1]])
    suite = ag.Suite(domain, [ag.Task("t", user="Hi", graders=[{"says": "no"}])])
    runs = [ag.evaluate(suite, lambda chat, s=s: s, user="none") for s in ("no", "no, sorry")]
    assert [run.passed for run in runs] == [1, 0]


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"graders": []}, "task t: graders: task t has no required grader"),
        ({"graders": [lambda: True]}, "must take the trial"),
        ({"graders": ["matches_refrence"]}, "unknown grader"),
        ({"graders": [{"never_call": "refnd"}]}, "did you mean 'refund'"),
        ({"graders": [{"sql": "SELECT 1", "expect": 1}]}, "has no database"),
        ({"graders": [at_most(1)], "trails": 2}, "did you mean 'trials'"),
    ],
)
def test_a_mistake_is_named(names, fields, error):
    with pytest.raises(ag.InputError, match=error):
        ag.Suite(names["shop"], [ag.Task("t", user="Hi", **fields)])


@pytest.mark.parametrize("option", [{"timeout": None}, {"concurrency": 1.5}, {"max_cost": "5"}])
def test_an_option_of_the_wrong_type_is_refused_before_a_run_is_stored(names, option):
    with pytest.raises(ag.InputError, match="must be"):
        ag.evaluate(names["suite"], paying(1), user="none", **option)
    assert not Path(".agentgym").exists()


def test_an_unchecked_reference_that_never_ends_is_refused():
    async def wait(state):
        """Wait."""
        await asyncio.Event().wait()

    domain = ag.Domain("d", state=dict)
    domain.tool(wait, writes=True)
    task = ag.Task("t", user="Hi", reference=[{"name": "wait"}], skip_failed_reference=True)
    with pytest.raises(ag.InputError, match="was still going"):
        ag.evaluate(ag.Suite(domain, [task]), "reference", timeout=0.2)


def test_a_task_of_another_suite_keeps_its_defaults_or_is_refused(names):
    (task,) = names["suite"].tasks
    assert ag.Suite(names["shop"], [task]).version == names["suite"].version
    with pytest.raises(ag.InputError, match="trials= would not apply"):
        ag.Suite(names["shop"], [task], trials=3)
    with pytest.raises(ag.InputError, match="is not this one"):
        ag.Suite("retail", [task])
    with pytest.raises(ag.InputError, match="already has the id"):
        ag.Suite(names["shop"], [task, task])

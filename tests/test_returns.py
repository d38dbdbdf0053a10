"""The domain `returns`: each drawn policy has one answer, which can be found and must be."""

import filecmp
import random
from collections import defaultdict

import gymnasium as gym
import pytest
from helpers import ROOT
from returns_solver import Solver, parse

import agentgym_eval as ag
from agentgym_eval.envs.returns.drawing import deciding, draw
from agentgym_eval.envs.returns.levers import LEVELS, SHORTCUTS, TEST_ONLY
from agentgym_eval.envs.returns.rules import Ambiguous, Form, Outcome, Rule, Ruling, answer
from agentgym_eval.envs.returns.suite import write_suite
from agentgym_eval.envs.returns.wording import FRAMES, article

counts = pytest.mark.parametrize("count", [24, pytest.param(10_000, marks=pytest.mark.exhaustive)])


def draws(count):
    return (draw(str(n), n % 4 + 1, ["train", "test"][n // 4 % 2]) for n in range(count))


def fresh_tasks(count, folder):
    """Half are of the test kind, and half are training tasks."""
    write_suite(folder, count // 2, seed=7)
    suite = ag.load_suite(folder)
    return suite, [*suite.all_tasks, *(f"returns-train-{n}" for n in range(count // 2))]


def test_the_interpreter_on_a_policy_worked_by_hand():
    rules = [
        Rule("A", "date", "placed"),
        Rule("B", "window", "30"),
        Rule("C", "fee", "4"),
        Rule("D", "refund_to", "store_credit"),
        Rule("E", "route", "mail"),
        Rule("F", "fee", "6", "tier", "Gold"),
        Rule("G", "fee", "9", "gift", "yes", "F"),
        Rule("H", "fee", "12", parent="G", since="2026-03-05"),
        Rule("I", "audit", "2", "tier", "Gold"),
        Rule("J", "audit procedure", "F100 before"),
    ]
    facts = {"age": "30", "placed": "2026-03-05", "tier": "Gold", "gift": "yes"}

    def outcome(**changes):
        return Ruling(rules, facts | changes).outcome

    assert outcome() == Outcome(12, "store_credit", "mail", (Form("F100", 2, "before"),))
    assert outcome(placed="2026-03-04").fee == 9
    assert outcome(gift="no").fee == 6
    assert outcome(tier="Trade") == Outcome(4, "store_credit", "mail", ())
    assert outcome(age="31") is None
    with pytest.raises(Ambiguous):
        Ruling([*rules, Rule("K", "fee", "0", "gift", "yes")], facts)


@counts
def test_the_answer_is_unique(count):
    for drawn in draws(count):
        for rules in [drawn.rules, drawn.twin]:
            assert len({rule.code for rule in rules}) == len(rules)
            shuffled = random.Random(0).sample(rules, len(rules))
            # The interpreter raises if two rules tie.
            assert answer(shuffled, drawn.customer.items) == answer(rules, drawn.customer.items)


@counts
def test_the_answer_is_reachable_by_searching_and_asking(count, tmp_path):
    suite, ids = fresh_tasks(count, tmp_path)
    env = ag.make(suite)
    assert [id for id in ids if not Solver(env, id).passes()] == []


@counts
def test_each_deciding_rule_changes_the_answer(count):
    for drawn in draws(count):
        items = drawn.customer.items
        assert deciding(drawn.rules, items)
        for gone in deciding(drawn.rules, items):
            rest = [rule for rule in drawn.rules if rule != gone]
            assert answer(rest, items) != answer(drawn.rules, items)


@counts
def test_shortcuts_fail(count, tmp_path):
    suite, ids = fresh_tasks(count // 2, tmp_path)
    env = ag.make(suite)
    for id in ids:
        tags = [tag.partition(":") for tag in suite.task(id).tags]
        (level,) = (int(value) for kind, _, value in tags if kind == "difficulty")
        traps = {value for kind, _, value in tags if kind == "trap"}
        assert traps >= {"particular", *LEVELS[level].traps}
        for trap in traps:
            assert not Solver(env, id, overlooks=SHORTCUTS[trap]).passes(), (id, trap)


@counts
def test_a_pair_differs_in_one_article_and_in_its_answer(count):
    for drawn in draws(count):
        one, two = (
            {article(rule, drawn.split).content for rule in rules}
            for rules in [drawn.rules, drawn.twin]
        )
        assert len(one - two) == len(two - one) == 1
        assert answer(drawn.rules, drawn.customer.items) != answer(drawn.twin, drawn.customer.items)


@counts
def test_some_kinds_of_rule_and_all_test_wording_stay_out_of_training(count):
    kinds = defaultdict(set)
    for drawn in draws(count):
        for rule in drawn.rules:
            kinds[drawn.split] |= {rule.topic, rule.fact}
            text = article(rule, drawn.split).content
            assert parse(text)[2:] == rule[2:], text
            if drawn.split == "train":
                assert text != article(rule, "test").content
    assert not kinds["train"] & TEST_ONLY
    assert kinds["test"] >= TEST_ONLY
    for frames in FRAMES.values():
        assert not set(frames.train.split("|")) & set(frames.test.split("|"))


@pytest.mark.parametrize("user", ["scripted", None])
@counts
def test_the_reference_passes_fresh_tasks(count, user, tmp_path):
    suite, ids = fresh_tasks(count, tmp_path)
    run = ag.evaluate(suite, "reference", tasks=ids, user=user, ledger=None, quiet=True)
    assert [trial.passed for trial in run.trials] == [True] * count


def test_the_frozen_suite_is_what_its_generator_writes(tmp_path):
    write_suite(tmp_path, 125, seed=1000003)
    frozen = ROOT / "benchmarks/returns/tasks.json"
    assert filecmp.cmp(tmp_path / "tasks.json", frozen, shallow=False)
    suite = ag.load_suite("returns")
    assert len(suite.tasks) == 100
    assert all(task.scenario.second_wording for task in suite.tasks)
    assert not suite.task("returns-train-0").scenario.second_wording
    assert gym.make("agentgym/Returns-v0").reset(seed=0)[1]["task"] in suite.all_tasks


@pytest.mark.parametrize("count", [4, pytest.param(125, marks=pytest.mark.exhaustive)])
def test_the_frozen_suite_passes_the_audit(count):
    suite = ag.load_suite("returns")
    assert ag.audit_suite(suite, tasks=list(suite.all_tasks)[:count]) == []


def test_asking_whether_that_is_all_gets_no_consent():
    task = ag.load_suite("returns").task("returns-train-0")

    async def agent(chat):
        await chat.say("Is that the only item you want to return today?")
        for call in task.reference:
            await chat.call(call.name, call.arguments)

    run = ag.evaluate("returns", agent, tasks=[task.id], user="scripted", ledger=None, quiet=True)
    assert [score.value for score in run.trials[0].scores if score.name == "confirm_before"] == [0]


def test_looking_things_up_and_leaving_earns_no_credit():
    async def agent(chat):
        for step in task.reference:
            if not task.domain.writes(step):
                await chat.call(step.name, step.arguments)
        return "Goodbye."

    task = ag.load_suite("returns").task("returns-train-0")
    run = ag.evaluate("returns", agent, user="scripted", tasks=[task.id], trials=1, ledger=None)
    assert (run.failed, run.credit) == (1, 0)

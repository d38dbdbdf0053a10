import json
import shutil

import pytest
from helpers import calling, canonical

import agentgym_eval as ag
from agentgym_eval.envs.retail import world


@pytest.fixture
def folder(tmp_path):
    """Write a small tau2 retail folder with one task of these criteria."""

    def write(criteria, **fields):
        home = tmp_path / "tau2"
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        task = {"id": "0", "user_scenario": {"instructions": "Ask."}, "evaluation_criteria": criteria} | fields
        (home / "tasks.json").write_text(json.dumps([task, task | {"id": "1"}]))
        (home / "split_tasks.json").write_text(json.dumps({"base": ["0", "gone"], "extra": ["1"]}))
        (home / "db.json").write_text(json.dumps(world.generate(customers=2, seed=0)))
        (home / "policy.md").write_text("Their own policy")
        return home

    return write


def test_the_reference_passes_all_114_retail_tasks(tau, agentgym):
    result = agentgym("run", tau / "tau2/domains/retail", "--agent", "reference", "--no-judge", "--json")
    assert [json.loads(result.stdout)[count] for count in ["planned", "scored", "passed"]] == [114, 114, 114]


def test_flaky_at_full_rate_passes_none(tau):
    assert ag.evaluate(tau / "tau2/domains/retail", "flaky:1", judge=False).failed == 114


@pytest.mark.parametrize(("domain", "count"), [("retail", 933)])
def test_every_conformance_episode_agrees(tau, agentgym, tmp_path, domain, count):
    vectors = [json.loads(line) for line in (tau / "vectors" / f"{domain}.jsonl").read_text().splitlines()]
    with (tmp_path / "episodes.jsonl").open("w") as file:
        for vector in vectors:
            messages = [calling(call, role="user" if call["by"] == "user" else "assistant") for call in vector["calls"]]
            messages += [{"role": "assistant", "content": text} for text in vector.get("said", [])]
            print(json.dumps({"task": vector["task"], "messages": messages}), file=file)
    output = agentgym("grade", "episodes.jsonl", "--suite", tau / "tau2/domains" / domain, "--no-judge", "--json")

    assert len(vectors) == count
    for line, (vector, graded) in enumerate(zip(vectors, map(json.loads, output.stdout.splitlines()), strict=True), 1):
        assert graded["passed"] is vector.get("passed_fixed", vector["passed"]), line
        for expected, actual in zip(vector["calls"], graded["calls"], strict=True):
            if "quirk" not in expected:
                assert actual["ok"] is expected["ok"], (line, actual)
                assert "result" not in expected or canonical(actual["result"]) == canonical(expected["result"]), line


@pytest.mark.parametrize(
    ("criteria", "passes"),
    [
        (None, True),
        ({"communicate_info": ["42"]}, False),
        ({"communicate_info": ["42"], "reward_basis": ["DB"]}, True),
        ({"actions": [{"name": "get_user_details", "arguments": {"user_id": "nobody"}}]}, True),
        ({"actions": [], "nl_assertions": ["Is polite"], "reward_basis": ["DB"]}, True),
    ],
)
def test_only_the_reward_basis_decides(folder, criteria, passes):
    env = ag.make(folder(criteria))
    assert env.reset()[0][0]["content"] == "Their own policy"
    assert env.step("Goodbye.")[4]["passed"] is passes


def test_splits_filter_the_tasks(folder):
    suite = ag.load_suite(folder(None))
    assert [[task.id for task in s.tasks] for s in (suite, suite.select(split="extra"))] == [["0"], ["1"]]


def test_judged_checks_need_a_judge_or_a_decision_to_leave_them_out(folder):
    home = folder({"nl_assertions": ["Is polite"], "reward_basis": ["NL_ASSERTION"]})
    with pytest.raises(ag.InputError, match="--no-judge"):
        ag.make(home)
    assert ag.make(home, judge=False).suite.grader_version != ag.load_suite(home).grader_version


def test_what_is_not_supported_is_refused_by_name(folder):
    with pytest.raises(ag.InputError, match=r"initial_state\.message_history"):
        ag.load_suite(folder(None, initial_state={"message_history": [{"role": "user"}]}))


def test_a_broken_database_is_named_by_field(folder):
    home = folder(None)
    (home / "db.json").write_text((home / "db.json").read_text().replace('"email"', '"mail"', 1))
    with pytest.raises(ag.InputError, match=r"db.json:1: users\.\w+: 'email' is missing"):
        ag.load_suite(home)

import json
import shutil

import pytest
from helpers import calling, canonical

import agentgym_eval as ag
from agentgym_eval._util.blocking import run_inline
from agentgym_eval.envs.retail import world
from agentgym_eval.envs.telecom.phone import Phone
from agentgym_eval.message import Call


@pytest.fixture
def folder(tmp_path):
    """Write a small tau2 retail folder with one task of these criteria."""

    def write(criteria, **fields):
        home = tmp_path / "tau2"
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        task = {
            "id": "0",
            "user_scenario": {"instructions": "Ask."},
            "evaluation_criteria": criteria,
        } | fields
        (home / "tasks.json").write_text(json.dumps([task, task | {"id": "1"}]))
        (home / "split_tasks.json").write_text(json.dumps({"base": ["0", "gone"], "extra": ["1"]}))
        (home / "db.json").write_text(json.dumps(world.generate(customers=2, seed=0)))
        (home / "policy.md").write_text("Their own policy")
        return home

    return write


def read_vectors(tau, domain):
    return [
        json.loads(line) for line in (tau / "vectors" / f"{domain}.jsonl").read_text().splitlines()
    ]


def without_prose(value):
    if isinstance(value, list):
        return [without_prose(item) for item in value]
    if not isinstance(value, dict):
        return value
    prose = {"message", "description" if value.get("item_type") == "Charge" else None}
    return {key: without_prose(item) for key, item in value.items() if key not in prose}


@pytest.mark.parametrize(("domain", "count"), [("retail", 114), ("airline", 50), ("telecom", 114)])
def test_the_reference_passes_every_task(tau, agentgym, domain, count):
    result = agentgym(
        "run", tau / "tau2/domains" / domain, "--agent", "reference", "--no-judge", "--json"
    )
    assert [json.loads(result.stdout)[figure] for figure in ["planned", "scored", "passed"]] == [
        count
    ] * 3


def test_flaky_at_full_rate_passes_none(tau):
    assert ag.evaluate(tau / "tau2/domains/retail", "flaky:1", judge=False).failed == 114


@pytest.mark.parametrize(("domain", "count"), [("retail", 933), ("airline", 528), ("telecom", 846)])
@pytest.mark.slow
def test_every_conformance_episode_agrees(tau, agentgym, tmp_path, domain, count):
    vectors = read_vectors(tau, domain)
    with (tmp_path / "episodes.jsonl").open("w") as file:
        for vector in vectors:
            messages = [
                calling(call, role="user" if call["by"] == "user" else "assistant")
                for call in vector["calls"]
            ]
            messages += [{"role": "assistant", "content": text} for text in vector.get("said", [])]
            print(json.dumps({"task": vector["task"], "messages": messages}), file=file)
    output = agentgym(
        "grade", "episodes.jsonl", "--suite", tau / "tau2/domains" / domain, "--no-judge", "--json"
    )

    assert len(vectors) == count
    for line, (vector, graded) in enumerate(
        zip(vectors, map(json.loads, output.stdout.splitlines()), strict=True), 1
    ):
        assert graded["passed"] is vector.get("passed_fixed", vector["passed"]), line
        for expected, actual in zip(vector["calls"], graded["calls"], strict=True):
            if "quirk" not in expected:
                assert actual["ok"] is expected["ok"], (line, actual)
                assert "result" not in expected or canonical(actual["result"]) == canonical(
                    expected["result"]
                ), line
                if "partial" in expected:
                    assert canonical(without_prose(actual["result"])) == canonical(
                        expected["partial"]
                    ), line


def test_the_phone_agrees_after_every_write(tau):
    suite, compared = ag.load_suite(tau / "tau2/domains/telecom"), 0
    for line, vector in enumerate(read_vectors(tau, "telecom"), 1):
        task = suite.task(vector["task"])
        state = task.start.fork()
        for call in vector["calls"]:
            run_inline(task.domain.run(Call.of(call["name"], call["arguments"]), state, call["by"]))
            if "phone" in call and "quirk" not in call:
                with state.open() as db:
                    phone = Phone.of(db)
                    found = (
                        phone.service,
                        phone.network,
                        phone.signal,
                        phone.speed(db)[0],
                        phone.mms_works(db),
                    )
                assert (
                    dict(zip(["service", "network", "signal", "mbps", "mms"], found, strict=True))
                    == call["phone"]
                ), line
                compared += 1
    assert compared > 3000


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
    assert [[task.id for task in s.tasks] for s in (suite, suite.select(split="extra"))] == [
        ["0"],
        ["1"],
    ]


def test_judged_checks_need_a_judge_or_a_decision_to_leave_them_out(folder):
    home = folder({"nl_assertions": ["Is polite"], "reward_basis": ["NL_ASSERTION"]})
    with pytest.raises(ag.InputError, match="--no-judge"):
        ag.make(home)
    assert ag.make(home, judge=False).suite.grader_version != ag.load_suite(home).grader_version


@pytest.mark.parametrize(
    ("criteria", "fields", "name"),
    [
        (None, {"initial_state": {"message_history": [{"role": "user"}]}}, "message_history"),
        (
            None,
            {"initial_state": {"initialization_data": {"agent_data": {"users": {}}}}},
            "initialization_data",
        ),
        (
            None,
            {"initial_state": {"initialization_actions": [{"func_name": "melt_phone"}]}},
            "melt_phone",
        ),
        (None, {"user_tools": []}, "user_tools"),
        ({"env_assertions": [{"func_name": "assert_happy"}]}, {}, "assert_happy"),
        (
            {"env_assertions": [{"func_name": "assert_can_send_mms", "arguments": {"to": 1}}]},
            {},
            r"mms\(to\)",
        ),
        ({"actions": [{"name": "open_account"}]}, {}, "open_account"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(folder, criteria, fields, name):
    with pytest.raises(ag.InputError, match=name):
        ag.load_suite(folder(criteria, **fields))


def test_another_domain_is_refused_by_name(folder):
    home = folder(None).rename("banking")
    (home / "db.json").write_text('{"accounts": {}}')
    with pytest.raises(ag.InputError, match="the domain banking is not supported"):
        ag.load_suite(home)


def test_a_missing_database_is_named(folder):
    home = folder(None)
    (home / "db.json").unlink()
    with pytest.raises(ag.InputError, match=r"lacks its db\.json"):
        ag.load_suite(home)


def test_a_solo_agent_gets_the_ticket_the_solo_policy_and_the_phone(tau):
    home = tau / "tau2/domains/telecom"
    task = json.loads((home / "tasks.json").read_text())[0]
    for user, policy, tools in [
        (None, "main_policy_solo.md", 43),
        ("scripted", "main_policy.md", 13),
    ]:
        (system, *_, opening), info = ag.make(home, user=user).reset(options={"task": task["id"]})
        assert system["content"].startswith(
            f"<main_policy>\n{(home / policy).read_text()}\n</main_policy>\n<tech_"
        )
        assert (opening["content"] == task["ticket"], len(info["tools"])) == (user is None, tools)


def test_a_broken_database_is_named_by_field(folder):
    home = folder(None)
    (home / "db.json").write_text((home / "db.json").read_text().replace('"email"', '"mail"', 1))
    with pytest.raises(ag.InputError, match=r"db.json:1: users\.\w+: 'email' is missing"):
        ag.load_suite(home)


@pytest.mark.exhaustive
def test_the_audit_finds_the_weak_airline_and_telecom_tasks(tau, agentgym):
    def found(domain, kind):
        findings = json.loads(
            agentgym("audit", tau / "tau2/domains" / domain, "--json", status=1).stdout
        )["findings"]
        return {finding["task"] for finding in findings if finding["kind"] == kind}

    idle = [0, 1, 2, 4, 5, 6, 9, 10, 13, 26, 27, 28, 31, 34, 36, 38, 41, 43, 45, 46, 47, 48, 49]
    assert found("airline", "does-nothing") == set(map(str, idle))
    tasks = json.loads((tau / "tau2/domains/telecom/tasks.json").read_text())
    transfers = {
        task["id"] for task in tasks if "ACTION" in task["evaluation_criteria"]["reward_basis"]
    }
    assert found("telecom", "hands-over") == transfers
    assert len(transfers) == 20

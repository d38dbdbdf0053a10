import json
from pathlib import Path

import pytest

from agentgym_eval import Run
from agentgym_eval.runs.ledger import DEFAULT_LEDGER, Ledger

V1, AIRLINE, TELECOM = (
    "gpt-4o-airline.json",
    "tau2-results-sample.json",
    "tau2-results-sample-telecom.json",
)


@pytest.fixture
def recorded(tau):
    return lambda name: json.loads((tau / "recorded" / name).read_text())


@pytest.fixture
def grade(tau, agentgym):
    def run(results, *options, domain="airline", status=0):
        if not isinstance(results, Path):
            Path("results.json").write_text(json.dumps(results))
        file = results if isinstance(results, Path) else "results.json"
        return agentgym(
            "grade", file, "--suite", tau / "tau2/domains" / domain, *options, status=status
        )

    return run


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_gpt_4os_rewards_are_reproduced_and_the_rules_flag_what_the_docs_say(
    tau, recorded, grade, agentgym
):
    graded = lines(grade(tau / "recorded" / V1, "--json"))
    assert [trial["passed"] for trial in graded] == [
        result["reward"] == 1 for result in recorded(V1)
    ]
    report = json.loads(agentgym("report", "--json").stdout)
    assert [round(report["pass_hat"][k]["value"], 9) for k in "12"] == [0.43, 0.24]
    assert "cancel_reservation" in agentgym("show", "--task", "34").stdout

    passes = [trial for trial in Run(Ledger(DEFAULT_LEDGER)).trials if trial.passed]
    flagged = {(t.task, t.number): score.name for t in passes for score in t.scores if score.failed}
    unidentified = [("24", 2), ("35", 2), ("36", 1), ("36", 2), ("38", 1), ("38", 2), ("44", 1)]
    assert flagged == dict.fromkeys(unidentified, "own_account") | {("45", 1): "confirm_before"}
    assert "is a recording" in agentgym("regrade", status=2).stderr


@pytest.mark.parametrize(("name", "domain"), [(AIRLINE, "airline"), (TELECOM, "telecom")])
def test_tau2_results_agree_as_a_file_and_as_a_folder(recorded, grade, name, domain):
    results = recorded(name)
    rewards = [simulation["reward_info"]["reward"] == 1 for simulation in results["simulations"]]
    assert [trial["passed"] for trial in lines(grade(results, "--json", domain=domain))] == rewards

    Path("run/simulations").mkdir(parents=True)
    for index, simulation in enumerate(results.pop("simulations")):
        Path(f"run/simulations/{index}.json").write_text(json.dumps(simulation))
    Path("run/results.json").write_text(json.dumps(results))
    assert [
        trial["passed"] for trial in lines(grade(Path("run"), "--json", domain=domain))
    ] == rewards


def test_each_differing_verdict_is_listed_with_its_reason(recorded, grade, agentgym):
    results = recorded(AIRLINE)
    runs = results["simulations"]
    runs[1]["reward_info"]["reward"] = 1
    runs[2]["reward_info"] = {"reward": 0, "reward_breakdown": {"DB": 0, "COMMUNICATE": 1}}
    runs[3] |= {"termination_reason": "user_error", "messages": runs[3]["messages"][:2]}
    runs[4] |= {"termination_reason": "infrastructure_error", "messages": None, "reward_info": None}
    *_, heading, first, second, third = grade(results, status=3).stdout.splitlines()
    assert heading == "3 of 5 verdicts differ from the recorded ones"
    assert (
        "task 11, trial 2: recorded as passed, here failed: says: the user was never told" in first
    )
    assert "here passed: every required check holds; the recording failed it on DB" in second
    assert "here unscored: user_fault: tau2 recorded user_error" in third
    assert "is a recording" in agentgym("resume", status=2).stderr


def test_in_v1_text_beside_a_call_is_not_said_and_a_crash_is_unscored(grade):
    call = {"function": {"name": "calculate", "arguments": '{"expression": "6 * 7"}'}}
    info = {"task": {"instruction": "Ask.", "actions": [], "outputs": ["42"]}, "reward_info": {}}

    def result(beside, spoken):
        asked = [
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": beside, "tool_calls": [call]},
        ]
        told = [{"role": "tool", "content": "42.0"}, {"role": "assistant", "content": spoken}]
        return {
            "task_id": 0,
            "reward": 0,
            "info": info,
            "traj": [*asked, *told, {"role": "user", "content": "###STOP###"}],
        }

    crash = {"task_id": 0, "reward": 0, "info": {"error": "rate limit"}, "traj": []}
    graded = lines(
        grade([result("It is 42", "Bye"), result(None, "It is 42"), crash], "--json", status=3)
    )
    assert [trial["passed"] for trial in graded] == [False, True, None]


def test_a_solo_run_uses_the_phone_and_ends_with_done(recorded, grade):
    results = recorded(TELECOM)
    results["info"]["agent_info"]["implementation"] = "llm_agent_solo"
    run = results["simulations"][0]
    calls = [m | {"role": "assistant"} if m.get("tool_calls") else m for m in run["messages"]]
    done = [
        {"role": "assistant", "tool_calls": [{"name": "done"}]},
        {"role": "tool", "content": "###STOP###"},
    ]
    messages = [m for m in calls if m["role"] == "tool" or m["tool_calls"]] + done
    results["simulations"] = [run | {"messages": messages, "termination_reason": "agent_stop"}]
    (trial,) = lines(grade(results, "--json", domain="telecom"))
    assert trial["passed"]
    assert all(call["ok"] for call in trial["calls"])


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"ticks": [{}], "messages": None}, "voice runs are not supported"),
        ({"termination_reason": "hung_up"}, "'hung_up' is not supported"),
        ({"task_id": "lost"}, "unknown task 'lost'"),
        ({"messages": [{"role": "narrator"}]}, "simulations[0].messages[0].role"),
    ],
)
def test_what_would_be_misgraded_is_refused_and_nothing_is_stored(recorded, grade, change, error):
    results = recorded(AIRLINE)
    results["simulations"][0] |= change
    assert error in grade(results, status=2).stderr
    assert not Path(DEFAULT_LEDGER).exists()


def test_nan_and_numbers_in_quotes_are_read_and_a_cut_file_is_named(recorded, grade):
    results = recorded(TELECOM)
    results["simulations"][0]["agent_cost"] = float("nan")
    text = json.dumps(results, indent=1).replace(
        '"expected_status": true', '"expected_status": "true"'
    )
    file = Path("saved.json")
    file.write_text(text.replace('"expected_speed": 200', '"expected_speed": "200"'))
    assert "0 of 4 verdicts differ" in grade(file, domain="telecom").stdout
    file.write_text("\n".join(text.splitlines()[:70]))
    assert "line 70" in grade(file, domain="telecom", status=2).stderr


def test_another_world_is_refused(tau, grade, agentgym):
    file = tau / "recorded" / AIRLINE
    assert "of the domain airline" in grade(file, domain="telecom", status=2).stderr
    assert (
        "not recorded on the world"
        in agentgym("grade", file, "--suite", "airline", status=2).stderr
    )

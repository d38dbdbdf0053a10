import asyncio
import json
import os
import subprocess
from pathlib import Path

import pytest

import agentgym_eval as ag


@pytest.fixture
def airline(tau):
    return tau / "tau2/domains/airline"


def export(agentgym, out="out.json", status=0):
    return agentgym("export", "--format", "tau2", "--out", out, status=status)


def test_an_export_grades_back_to_the_same_outcomes(airline, agentgym):
    run = ag.evaluate(airline, "flaky:0.5", tasks=["11", "12"], trials=3, quiet=True)
    assert run.passed and run.failed
    export(agentgym)
    assert "custom" in json.loads(Path("out.json").read_text())["info"]["git_commit"]
    agentgym("grade", "out.json", "--suite", airline)
    assert [t.outcome for t in ag.load_run().trials] == [t.outcome for t in run.trials]


def test_an_undecided_trial_is_neither_passed_nor_dropped(airline, agentgym, clock):
    async def stalls(chat):
        chat.record("model", 7, 3, cost=0.5)
        clock.skip(5000)
        await asyncio.sleep(10_000)

    run = ag.evaluate(airline, stalls, tasks=["0"], user="scripted", quiet=True)
    assert run.undecided == 1
    assert "Undecided" in export(agentgym).stdout
    (simulation,) = json.loads(Path("out.json").read_text())["simulations"]
    assert simulation["reward_info"]["reward"] == 0
    assert simulation["termination_reason"] == "unexpected_error"
    agentgym("grade", "out.json", "--suite", airline, status=3)
    back = ag.load_run()
    assert (back.undecided, back.cost, back.tokens) == (1, 0.5, {"input": 7, "output": 3})


def test_what_would_get_another_score_is_refused(tau, airline, library, agentgym):
    async def down(chat):
        raise ag.Unscored("the provider is down")

    ag.evaluate(airline, down, tasks=["0"], user="scripted", quiet=True)
    assert "incomplete" in export(agentgym, status=2).stderr
    retail = tau / "tau2/domains/retail"
    judged = next(task.id for task in ag.load_suite(retail).tasks if task.rubrics)
    ag.evaluate(retail, "reference", tasks=[judged], judge=False, quiet=True)
    assert "provisional" in export(agentgym, status=2).stderr
    ag.evaluate(library, "reference", quiet=True)
    assert "tau2's own tasks" in export(agentgym, status=2).stderr
    assert not Path("out.json").exists()


def test_a_judges_verdicts_survive_an_export(tau, server, agentgym):
    retail = tau / "tau2/domains/retail"
    judged = next(task.id for task in ag.load_suite(retail).tasks if task.rubrics)

    def fails(request):
        case = json.loads(request["messages"][-1]["content"])
        return json.dumps({"explanation": "No.", "verdict": "fail", "case_id": case["case_id"]})

    judge = server.model("judge", fails)
    run = ag.evaluate(retail, "reference", tasks=[judged], judge=judge, quiet=True)
    assert run.failed == 1
    export(agentgym)
    agentgym("grade", "out.json", "--suite", retail)
    assert "as recorded" in ag.load_run().trial().reason
    assert ag.load_run().trial().usage["judge"] == run.trial().usage["judge"]
    agentgym("grade", "out.json", "--suite", retail, "--no-judge")
    assert "judge" not in ag.load_run().trial().usage


def test_a_banking_export_grades_back_under_its_own_configuration(tau, agentgym):
    folder = tau / "tau2/domains/banking_knowledge"
    suite = f"{folder}?retrieval=golden_retrieval"
    tasks = ["task_001", "task_004", "task_026", "task_051"]
    run = ag.evaluate(suite, "flaky:0.5", tasks=tasks, trials=3, quiet=True)
    assert run.passed and run.failed
    export(agentgym)
    refusal = agentgym("grade", "out.json", "--suite", folder, status=2).stderr
    assert "?retrieval=golden_retrieval" in refusal
    agentgym("grade", "out.json", "--suite", suite)
    assert [t.outcome for t in ag.load_run().trials] == [t.outcome for t in run.trials]


def test_grade_keeps_usage_cost_and_verdicts(tau, airline, agentgym):
    results = json.loads((tau / "recorded/tau2-results-sample.json").read_text())
    passing = results["simulations"][0]
    task = next(task for task in results["tasks"] if task["id"] == passing["task_id"])
    task["evaluation_criteria"] |= {"nl_assertions": ["Kind."], "reward_basis": ["NL_ASSERTION"]}
    passing["messages"][2]["usage"] = {"prompt_tokens": 100, "completion_tokens": 5}

    def judged(met, cost):
        verdicts = [{"nl_assertion": "Kind.", "met": met, "justification": "So."}]
        reward = {"reward": int(bool(met)), "nl_assertions": [] if met is None else verdicts}
        return passing | {"reward_info": reward, "agent_cost": cost, "user_cost": 0.125}

    results["simulations"] = [judged(True, 0.5), judged(False, 0.25), judged(None, 0.0)]
    Path("in.json").write_text(json.dumps(results))
    agentgym("grade", "in.json", "--suite", airline, status=3)
    run = ag.load_run()
    assert [trial.passed for trial in run.trials] == [True, False, None]
    assert [trial.usage["agent"]["cost"] for trial in run.trials] == [0.5, 0.25, None]
    assert run.trials[0].usage["user"]["cost"] == 0.125
    assert (run.tokens, run.spec.judge.name) == ({"input": 300, "output": 15}, "recorded")


@pytest.mark.tau2_checkout
def test_tau2s_own_commands_accept_the_export(agentgym):
    checkout = Path(os.environ["AGENTGYM_TAU2"])
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "COLUMNS": "200"}

    def tau2(*arguments, answers=""):
        done = subprocess.run(
            [checkout / ".venv/bin/python", "-m", "tau2.cli", *arguments],
            input=answers,
            env=os.environ | offline | {"TAU2_DATA_DIR": str(checkout / "data")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and "❌ Sub" not in done.stdout, done.stdout + done.stderr
        return done.stdout

    def rewards(file):
        return [s["reward_info"]["reward"] for s in json.loads(file.read_text())["simulations"]]

    folder = checkout / "data/tau2/domains/airline"
    run = ag.evaluate(folder, "flaky:0.3", trials=2, quiet=True)
    ours = [run.pass_hat[k].value for k in [1, 2]]
    assert 0 < ours[1] < ours[0] < 1
    export(agentgym)

    # Choose the file, show its metrics and first simulation, and leave.
    shown = tau2("view", "--file", "out.json", answers="1\n1\n2\n3\n1\n\n6\n")
    assert "Loaded 100 simulations" in shown
    assert all(f"{rate:.3f}" in shown for rate in ours)

    tau2("evaluate-trajs", "out.json", "-o", "again")
    (again,) = Path("again").iterdir()
    assert rewards(again) == rewards(Path("out.json"))

    answers = "\n\nOrg\nOrg\na@example.com\n\n\n\ncustom\n" + "\n" * 30
    tau2("submit", "prepare", "out.json", "-o", "entry", answers=answers)
    (file,) = Path("entry").rglob("submission.json")
    entry = json.loads(file.read_text())
    assert entry["submission_type"] == "custom"
    theirs = [entry["results"]["airline"][f"pass_{k}"] / 100 for k in [1, 2]]
    assert theirs == pytest.approx(ours)
    verdict = tau2("submit", "validate", str(file.parent))
    assert "metrics validation successful" in verdict and "❌" not in verdict

    # In telecom the user makes calls too, and an agent may work alone.
    folder = checkout / "data/tau2/domains/telecom"
    tasks = [task.id for task in ag.load_suite(folder).tasks[::30]]
    for user in ["scripted", "none"]:
        run = ag.evaluate(folder, "flaky:0.4", tasks=tasks, trials=2, user=user, quiet=True)
        assert run.passed and run.failed
        export(agentgym, f"{user}.json")
    tau2("evaluate-trajs", "scripted.json", "none.json", "-o", "telecom")
    for user in ["scripted", "none"]:
        (again,) = Path("telecom").glob(f"*{user}.json")
        assert rewards(again) == rewards(Path(f"{user}.json"))

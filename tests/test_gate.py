import json
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from helpers import ROOT, edit

import agentgym_eval as ag
from agentgym_eval.gate import Baseline, compare, gate, health, size_suite
from agentgym_eval.ledger import Ledger

LEDGER = ".agentgym/ledger.db"
BOT = """
import random, re
from pathlib import Path

BROKEN, FLAKY, RASH, COST = {}, {}, [], 0.01

async def agent(chat):
    task = int(re.search(r"case (\\d+)", chat.opening)[1])
    if Path(f"down-{task}").exists():
        raise ConnectionError("no route")
    chat.record("stand-in", 10, 1, cost=COST)
    if task in RASH:
        await chat.call("check_card", {"card": "40112"})
    fails = task in BROKEN or Path(f"drift-{task}").exists() or random.Random(chat.seed).random() < FLAKY.get(task, 0)
    await chat.say("No." if fails else "It is 5.")
"""


@pytest.fixture
def suite(library):
    """Writes a suite of 20 tasks, each with the fields given under its number."""

    def write(extra=None, tasks=20):
        graders = {"outcome": [{"says": 5}], "trajectory": [{"never_call": "check_card"}]}
        rows = [
            {"id": f"t{n}", "user": f"case {n}", "graders": graders} | (extra or {}).get(n, {}) for n in range(tasks)
        ]
        (library / "renew.yaml").write_text(json.dumps(rows))
        return library

    (library / "suite.yaml").write_text("domain: library.py:library\nuser: none\n")
    write()
    return write


def bot(name="bot", **settings):
    Path(f"{name}.py").write_text(BOT + "".join(f"{key} = {value!r}\n" for key, value in settings.items()))
    return f"{name}.py:agent"


def run(agent=None, trials=8, **options):
    return ag.evaluate("library", agent or bot(), trials=trials, quiet=True, **options)


@pytest.fixture
def cli_gate(agentgym):
    def call(agent, baseline, *options, status=0):
        arguments = ["library", "--agent", agent, "--baseline", getattr(baseline, "id", baseline), *options]
        return json.loads(agentgym("gate", *arguments, "--json", status=status).stdout)

    return call


def git(*arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def test_a_clean_build_stops_early_and_says_what_it_could_have_seen(suite, cli_gate, agentgym):
    base = run()
    found = cli_gate(bot("new", COST=0.02), base)
    assert (found["verdict"], found["trials"], [c["part"] for c in found["changed"]]) == ("pass", 60, ["agent"])
    assert 0.05 < found["detectable_drop"] <= 0.15
    assert found["ruled_out"] is None
    assert json.loads(agentgym("report", "--json").stdout)["pass_hat"]["1"]["value"] is None
    assert "not a full run" in agentgym("baseline", found["run"], status=2).stderr

    fixed = cli_gate("new.py:agent", base, "--fixed")
    assert (fixed["verdict"], fixed["trials"], fixed["drop"]) == ("pass", 100, 0)
    assert fixed["ruled_out"] == pytest.approx(1.645**2 * 4 / 160)


def test_one_broken_task_among_flaky_ones_is_named_and_retrying_changes_nothing(suite, cli_gate):
    flaky = dict.fromkeys(range(10), 0.4)
    base = run(bot(FLAKY=flaky))
    broken = bot("new", FLAKY=flaky, BROKEN=[15])
    first = cli_gate(broken, base, status=1)
    assert list(first["blamed"]) == ["t15"]
    assert "fails every time" in first["reasons"][0]
    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "try again")
    for options in [[], ["--seed", 7], ["--trials", 1], ["--fixed"]]:
        again = cli_gate(broken, base, *options, status=1)
        assert (again["run"], again["trials"], again["reasons"]) == (first["run"], 0, first["reasons"])
    assert cli_gate(broken, base, "--agent-version", "2", status=1)["run"] != first["run"]


def test_a_broad_drop_blocks_early_unless_it_is_within_the_margin(suite, cli_gate):
    base, worse = run(), bot("new", FLAKY=dict.fromkeys(range(20), 0.15))
    assert cli_gate(worse, base, "--margin", 0.6, "--tolerance", 0.9)["verdict"] == "pass"
    assert "margin of 0.1" in cli_gate(worse, base, "--margin", 0.1, status=1)["reasons"][0]
    found = cli_gate(worse, base, "--agent-version", "2", status=1)
    assert found["trials"] <= 60
    assert found["p"] < 0.02


def test_a_critical_task_blocks_although_the_mean_is_level(suite, cli_gate):
    suite({3: {"critical": True}})
    base = run(bot(BROKEN=[4]))
    found = cli_gate(bot("new", BROKEN=[3]), base, status=1)
    assert (list(found["blamed"]), found["trials"]) == (["t3"], 2)
    rash = cli_gate(bot("rash", BROKEN=[4], RASH=[3]), base, status=1)
    assert (list(rash["blamed"]), rash["trials"]) == (["t3"], 1)
    assert "forbidden action" in rash["reasons"][0]
    assert cli_gate("rash.py:agent", base, status=1)["trials"] == 0


def test_outages_are_listed_and_never_a_regression_or_a_pass(suite, cli_gate):
    base = run()
    for task in range(6):
        Path(f"down-{task}").touch()
    found = cli_gate(bot(), base, status=3)
    assert (found["verdict"], found["left_out"]) == ("inconclusive", [f"t{n}" for n in range(6)])
    assert (found["planned"], found["scored"], found["unscored"]) == (20, 14, 6)
    for task in range(1, 6):
        Path(f"down-{task}").unlink()
    assert "t0" in cli_gate(bot(), base, status=3)["reasons"][0], "one task that is never scored is no pass either"
    Path("down-0").unlink()
    after = cli_gate(bot(), base)
    assert (after["verdict"], after["run"], after["trials"]) == ("pass", found["run"], 3)


def test_lack_of_power_fails_only_when_strict(suite, cli_gate):
    suite(tasks=3)
    base = run(trials=4)
    assert cli_gate(bot(), base)["verdict"] == "inconclusive"
    assert cli_gate(bot(), base, "--strict", status=3)["verdict"] == "inconclusive"
    assert cli_gate(bot(), base, "--strict", "--tolerance", 0.95)["verdict"] == "pass"
    assert gate("library", bot(), run(trials=1, tasks=["t0"], agent_version="x"), tasks=["t0"]).detectable_drop is None


def test_the_floor_and_the_ceiling(suite, cli_gate):
    base = run(bot(BROKEN=[0, 1]), trials=4)
    assert "0.900, below" in cli_gate("bot.py:agent", base, "--min-pass-hat", 0.95, status=1)["reasons"][0]
    cli_gate("bot.py:agent", base, "--min-pass-hat", 0.9, "--max-cost-per-success", 0.012)
    assert "$0.0111" in cli_gate("bot.py:agent", base, "--max-cost-per-success", 0.011, status=1)["reasons"][0]
    flaky = run(bot("flaky", FLAKY=dict.fromkeys(range(20), 0.1)))
    for k, status in [(4, 1), (1, 0)]:  # a floor is for one k
        cli_gate("flaky.py:agent", flaky, "-k", k, "--min-pass-hat", 0.8, status=status)
    unpriced = bot("new", BROKEN=[0, 1], COST=None)
    assert "cannot be checked" in cli_gate(unpriced, base, "--max-cost-per-success", 1, status=3)["reasons"][0]


def test_interleaving_tells_drift_from_a_regression(suite, cli_gate, agentgym):
    base, new = run(), bot("new", COST=0.02)
    for task in range(5):
        Path(f"drift-{task}").touch()
    assert cli_gate(new, base, "--interleave", "bot.py:agent")["verdict"] == "pass"
    cli_gate(bot("worse", BROKEN=[9]), base, "--interleave", "bot.py:agent", status=1)
    cli_gate(new, base, "--agent-version", "alone", status=1)
    wrong = agentgym("gate", "library", "--agent", new, "--baseline", base.id, "--interleave", new, status=2)
    assert "cannot interleave" in wrong.stderr


@pytest.mark.parametrize(
    ("extra", "options", "named", "way"),
    [
        ({}, ["--user", "scripted"], "user (none -> scripted)", "agentgym run"),
        ({2: {"user": "case 2, urgently"}}, [], "edits to task t2", "agentgym run"),
        ({2: {"graders": {"outcome": [{"says": "is"}]}}}, [], "grader (task t2)", "agentgym regrade"),
        ({}, ["--max-steps", 9], "budgets", "agentgym run"),
    ],
)
def test_runs_that_are_not_comparable_are_refused_unless_forced(suite, agentgym, cli_gate, extra, options, named, way):
    base = run(trials=2)
    suite(extra)
    found = cli_gate(bot(), base, *options, status=3)
    assert (found["trials"], named in found["reasons"][0], way in found["reasons"][0]) == (0, True, True)
    agentgym("run", "library", "--agent", bot(), *options)
    assert named in agentgym("compare", base.id, status=2).stderr
    assert "Forced" in agentgym("compare", base.id, "--force").stdout
    assert named in cli_gate(bot(), base, *options, "--force")["warnings"][0]
    if "regrade" in way:
        cli_gate(bot(), ag.regrade(base))


def test_user_models_are_told_apart(suite, server):
    suite(tasks=1)
    a, b = (run("reference", 1, user=server.model(name, "case 0", "###STOP###")) for name in ["one", "two"])
    with pytest.raises(ag.InputError, match=r"user \(one.* -> two"):
        compare(a, b)


def test_a_new_policy_is_a_candidate_but_a_new_task_needs_a_baseline(suite, library, cli_gate):
    base = run(trials=2)
    edit(library / "library.py", "Check the card", "Look at the card")
    assert [change["part"] for change in cli_gate(bot(), base)["changed"]] == ["prompt"]
    suite(tasks=21)
    assert "task t20" in cli_gate(bot(), base, status=3)["reasons"][0]
    assert cli_gate(bot(), base, "--force")["left_out"] == ["t20"]


def test_compare_pairs_by_task_and_leaves_unscored_tasks_out_of_both_sides(suite, agentgym):
    base = run(bot(BROKEN=[0, 19]), trials=4)
    Path("down-0").touch()
    new = run(bot("new", BROKEN=[1, 2, 3], COST=0.02), trials=4)
    found = json.loads(agentgym("compare", base.id, new.id, "--json", "--markdown", "pr.md", status=3).stdout)
    shift = found["pass_hat"]["4"]
    assert (found["left_out"], shift["tasks"]) == (["t0"], 19)
    assert (shift["before"], shift["after"]) == pytest.approx((18 / 19, 16 / 19))
    assert shift["low"] < shift["change"] < shift["high"]
    assert [move["task"] for move in found["moved"]] == ["t1", "t2", "t3", "t19"]
    assert found["dimensions"]["outcome"]["change"] == pytest.approx(-2 / 19)
    assert found["cost_per_success"] == pytest.approx([0.01 * 19 / 18, 0.02 * 19 / 16])
    assert "| t19 | 0/4 | 4/4 |" in Path("pr.md").read_text()


def test_a_baseline_pools_full_runs_of_the_unchanged_agent_only(suite):
    suite(tasks=4)
    agent = bot(FLAKY={0: 0.5})
    first, second = run(agent), run(agent, trials=4, seed=1)
    ag.regrade(second)
    run(agent)  # the same seed gives the same trials again
    run(bot("other", BROKEN=[1]))
    run(agent, seed=2, max_cost=0.05)
    gate("library", agent, first, quiet=True)
    run(agent, trials=2, seed=3, tasks=["t1"])
    assert [len(task.results) for task in Baseline.of(first).tasks.values()] == [12, 14, 12, 12]


def test_a_baseline_is_found_by_commit_or_branch_and_by_suite(suite, cli_gate, agentgym, desk):
    suite(tasks=2)
    git("init", "-q", "-b", "main")
    git("commit", "-q", "--allow-empty", "-m", "one")
    commit, base = git("rev-parse", "HEAD"), run(trials=2)
    other = ag.evaluate(desk, "reference", quiet=True)
    git("commit", "-q", "--allow-empty", "-m", "two")
    git("switch", "-q", "-c", "feature")
    git("commit", "-q", "--allow-empty", "-m", "three")
    run(bot(COST=1), trials=2)
    assert {cli_gate(bot(), name)["baseline"] for name in ["main", commit[:8], base.id[-4:]]} == {base.id}
    assert gate(desk, "reference", "main", quiet=True).baseline == other.id
    assert "several suites" in agentgym("baseline", "main", status=2).stderr
    for name in [git("rev-parse", "main"), "nowhere", "--all"]:
        assert "no full run" in agentgym("gate", "library", "--agent", bot(), "--baseline", name, status=2).stderr


def test_an_exported_baseline_gates_one_tier_on_a_machine_with_no_ledger(suite, library, cli_gate, agentgym):
    suite({n: {"tier": "smoke"} for n in range(3)})
    run()
    agentgym("baseline", "--out", "base.json")
    assert str(library) not in Path("base.json").read_text()
    found = cli_gate(bot(BROKEN=[1]), "base.json", "--tier", "smoke", "--ledger", "ci.db", status=1)
    assert list(found["blamed"]) == ["t1"]
    edit(Path("base.json"), "PPPPPPPP", "PPxP")
    assert "t0" in agentgym("gate", "library", "--agent", bot(), "--baseline", "base.json", status=2).stderr


def test_ledgers_merge_once_and_keep_their_order_in_time(suite, agentgym):
    suite(tasks=2)
    older, newer = run(ledger="other.db"), run(seed=1)
    older.ledger.add_labels([{"case": "a"}])
    assert "1 new run, 16 new trials" in agentgym("merge", "other.db").stdout
    assert agentgym("merge", "other.db", LEDGER).stdout.count("0 new runs, 0 new trials") == 2
    merged = Ledger(LEDGER)
    assert (ag.Run(merged).id, merged.labels()) == (newer.id, [{"case": "a"}])
    assert ag.Run(merged, older.id).trials == older.trials
    assert Baseline.of(newer).pooled == (newer.id, older.id)
    assert "cannot use" in agentgym("merge", bot().partition(":")[0], status=2).stderr


def test_a_spending_cap_is_kept_and_the_run_or_gate_goes_on_later(suite, agentgym, cli_gate):
    options = ["--agent", bot(), "--trials", 8, "--json", "--max-cost"]
    stopped = agentgym("run", "library", *options, 0.255, status=3)
    assert (json.loads(stopped.stdout)["scored"], "cap of $0.255" in stopped.stderr) == (25, True)
    assert json.loads(agentgym("resume", "--json", status=3).stdout)["scored"] == 25, "a 26th would pass the cap"
    assert json.loads(agentgym("resume", "--json", "--max-cost", 0.305, status=3).stdout)["scored"] == 30
    assert json.loads(agentgym("resume", "--json", status=3).stdout)["scored"] == 30, "the run's own cap still holds"
    base = json.loads(agentgym("resume", "--json", "--max-cost", "inf").stdout)["run"]
    assert cli_gate(bot(), base, "--max-cost", 0.255, status=3)["trials"] == 25
    assert cli_gate(bot(), base)["trials"] == 35
    unpriced = agentgym("run", "library", "--agent", bot(COST=None), "--max-cost", 1, "--json", status=3)
    assert (json.loads(unpriced.stdout)["scored"], "no known price" in unpriced.stderr) == (1, True)


def test_selection_and_a_hold_out_that_runs_only_when_asked_for(suite):
    extra = {0: {"tier": "smoke", "tags": ["a"]}, 1: {"tags": ["a", "b"], "split": "test", "weight": 3}}
    suite(extra | {2: {"split": ["test", "hold-out"], "tags": ["a"]}}, tasks=4)

    def ids(**options):
        return list(run(trials=1, **options).counts)

    assert ids() == ids(tier="smoke,regression") == ["t0", "t1", "t3"]
    assert (ids(tag="a"), ids(tag=["a"], tier="smoke"), ids(split="test")) == (["t0", "t1"], ["t0"], ["t1"])
    assert ids(split="hold-out") == ids(tasks=["t2"]) == ["t2"]
    assert run(bot(BROKEN=[1])).pass_hat[1].value == 0.4
    with pytest.raises(ag.InputError, match="did you mean 'smoke'"):
        ids(tier="smok")


def test_health_and_the_planner(suite, agentgym):
    held = {n: {"split": "holdout"} for n in range(12, 20)}
    suite(held | {0: {"tier": "capability"}, 1: {"tier": "capability"}, 2: {"critical": True}})
    assert health(run()).saturated
    agent = bot(FLAKY={1: 0.5, 2: 0.5}, BROKEN=list(held))
    run(agent, split="holdout")
    found = health(latest := run(agent))
    assert (found.graduates, found.unreliable, len(found.never_passed), found.saturated) == (["t0"], ["t2"], 8, False)
    assert 0 < found.hold_out.low < found.hold_out.gap < found.hold_out.high
    assert "overfitted" in agentgym("health").stdout
    design = size_suite(latest, drop=0.05).designs[1]
    assert design.cost == pytest.approx(design.tasks_to_detect * 8 * 0.01)
    assert design.tasks_to_detect > size_suite(latest, drop=0.1).designs[1].tasks_to_detect
    agentgym("plan", "--drop", 0, status=2)


def test_ci_files_keep_text_as_text_and_the_three_outcomes_apart(suite, agentgym, cli_gate):
    odd = "<b>|@team [x](http://a.b) \x1b[2J"
    suite({0: {"id": odd}}, tasks=3)
    base = run()
    cli_gate(bot(BROKEN=[0]), base, "--markdown", "out/pr.md", "--junit", "out/gate.xml", status=1)
    page = Path("out/pr.md").read_text()
    assert page.startswith("### BLOCK")
    assert [raw for raw in ["<b>", ">|", "@team", "](", "://", "\x1b"] if raw in page.replace("\\](", "")] == []

    def problems(file):
        return [[child.tag for child in case] for case in ElementTree.parse(file).iter("testcase")]

    assert problems("out/gate.xml") == [["failure"], ["failure"], [], []]
    Path("down-1").touch()
    agentgym("run", "library", "--agent", "bot.py:agent", "--junit", "run.xml", status=3)
    assert problems("run.xml") == [["failure"], ["error"], []]
    agentgym("report", "--markdown", "run.md", status=3)
    assert "3 planned, 2 scored, 1 passed" in Path("run.md").read_text()


@pytest.mark.parametrize("options", [["-k", 9], ["--margin", 2], ["--tolerance", "nan"], ["--max-cost", 0]], ids=str)
def test_bad_options_are_refused_before_anything_is_played(suite, agentgym, options):
    suite(tasks=1)
    base = run()
    agentgym("gate", "library", "--agent", bot(), "--baseline", base.id, *options, status=2)
    assert len(base.ledger.runs()) == 1


def test_the_story_passes_the_harmless_change_and_names_the_broken_refunds(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples" / "gate")
    story = runpy.run_path(str(ROOT / "examples" / "gate" / "story.py"))
    harmless, broken = capsys.readouterr().out.split("BLOCK")
    assert "PASS" in harmless
    lost = [
        t.id for t in ag.load_suite("retail").tasks if any(map(story["stand_ins"].is_gift_card_return, t.reference))
    ]
    assert any(task in broken.split("Changed:")[0] for task in lost)


def test_the_example_workflows_commands_run(suite, library, agentgym):
    suite({0: {"tier": "smoke"}}, tasks=3)
    library.rename("evals")
    ag.evaluate("evals", bot("agent"), trials=8, quiet=True)
    agentgym("baseline", "--out", "baselines/evals.json")
    steps = yaml.safe_load((ROOT / "examples" / "gate" / "workflow.yml").read_text())["jobs"]["gate"]["steps"]
    for step in steps:
        if step.get("run", "").startswith("agentgym"):
            agentgym(*step["run"].replace('"$GITHUB_STEP_SUMMARY"', "summary.md").split()[1:])
    assert sorted(file.name for file in Path("results").iterdir()) == ["regression.xml", "smoke.xml"]


def test_the_pytest_plugin_makes_tasks_tests_and_is_inert_otherwise(suite):
    suite({3: {"tags": ["slow"]}}, tasks=4)
    Path("down-2").touch()
    Path("test_other.py").write_text("import sys\ndef test_it():\n    assert 'agentgym_eval' not in sys.modules")

    def pytest_says(*options):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_agentgym", *options]
        alone = {"PYTHONPATH": str(ROOT / "src"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(command, capture_output=True, text=True, env=alone, check=False).stdout

    assert "1 passed" in pytest_says()
    assert "4 passed" in pytest_says(
        "--agentgym=library", "--agentgym-agent=reference", "--agentgym-ledger=none", "-k", "not test_it"
    )
    assert not Path("none").exists()
    said = pytest_says("--agentgym=library", f"--agentgym-agent={bot(BROKEN=[1])}", "-k", "not slow and not test_it")
    assert "1 failed, 1 passed, 2 deselected, 1 error" in said
    assert ("FAILED library::t1" in said, "ERROR library::t2" in said, "agent | No." in said) == (True, True, True)
    assert list(ag.Run(Ledger(LEDGER)).counts) == ["t0", "t1", "t2"]

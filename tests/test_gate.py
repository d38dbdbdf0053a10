import json
import runpy
import sqlite3
import subprocess
import sys
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from helpers import ANSWER, RENEW, ROOT, edit

import agentgym_eval as ag
from agentgym_eval.gate import Baseline, compare, gate, health, size_suite
from agentgym_eval.report.changes import differences
from agentgym_eval.report.ci import run_markdown
from agentgym_eval.runs.ledger import Ledger
from agentgym_eval.runs.results import MAX_REPLAYS

LEDGER = ".agentgym/ledger.db"
BOT = """
import random, re
from pathlib import Path

from agentgym_eval.errors import Outage, Undecided, Unscored

BROKEN, FLAKY, RASH, COST = {}, {}, [], 0.01
UNDECIDED, GIVES_UP = {}, {}

async def agent(chat):
    task = int(re.search(r"case (\\d+)", chat.opening)[1])
    if Path(f"down-{task}").exists() or Path(f".agentgym/down-{task}").exists():
        raise Outage("no route")
    if random.Random(f"undecided {chat.seed}").random() < UNDECIDED.get(task, 0):
        raise Undecided("nobody can tell")
    tried = Path(f".agentgym/tried-{chat.seed}")
    gives_up = random.Random(f"gives up {chat.seed}").random() < GIVES_UP.get(task, 0)
    if gives_up and not tried.exists():
        tried.touch()
        raise Unscored("no answer in time")
    chat.record("stand-in", 10, 1, cost=COST)
    if task in RASH:
        await chat.call("check_card", {"card": "40112"})
    drifted = Path(f"drift-{task}").exists() or Path(f".agentgym/drift-{task}").exists()
    fails = task in BROKEN or drifted or random.Random(chat.seed).random() < FLAKY.get(task, 0)
    await chat.say("No." if fails else "It is 5.")
"""


@pytest.fixture
def suite(library):
    """Writes a suite of 20 tasks, each with the fields given under its number."""

    def write(extra=None, tasks=20):
        graders = {"outcome": [{"says": 5}], "trajectory": [{"never_call": "check_card"}]}
        rows = [
            {"id": f"t{n}", "user": f"case {n}", "graders": graders} | (extra or {}).get(n, {})
            for n in range(tasks)
        ]
        (library / "renew.yaml").write_text(json.dumps(rows))
        return library

    (library / "suite.yaml").write_text("domain: library.py:library\nuser: none\n")
    write()
    return write


@pytest.fixture
def outside():
    """Switches for the bot that are no part of the working tree, as a provider's state is not."""
    return lambda name: Path(".agentgym", name)


def bot(name="bot", **settings):
    Path(f"{name}.py").write_text(
        BOT + "".join(f"{key} = {value!r}\n" for key, value in settings.items())
    )
    return f"{name}.py:agent"


def run(agent=None, trials=8, **options):
    return ag.evaluate("library", agent or bot(), trials=trials, quiet=True, **options)


@pytest.fixture
def cli_gate(agentgym):
    def call(agent, baseline, *options, status=0):
        arguments = [
            "library",
            "--agent",
            agent,
            "--baseline",
            getattr(baseline, "id", baseline),
            *options,
        ]
        return json.loads(agentgym("gate", *arguments, "--json", status=status).stdout)

    return call


def git(*arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def test_a_clean_build_stops_early_and_says_what_it_could_have_seen(suite, cli_gate, agentgym):
    base = run()
    found = cli_gate(bot("new", COST=0.02), base)
    assert (found["verdict"], found["trials"], [c["part"] for c in found["changed"]]) == (
        "pass",
        60,
        ["agent"],
    )
    assert 0.05 < found["detectable_drop"] <= 0.15
    assert found["ruled_out"] is None
    assert json.loads(agentgym("report", "--json").stdout)["pass_hat"]["1"]["value"] is None
    assert "not a full run" in agentgym("baseline", found["run"], status=2).stderr

    fixed = cli_gate("new.py:agent", base, "--fixed")
    assert (fixed["verdict"], fixed["trials"], fixed["drop"]) == ("pass", 160, 0)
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
        assert (again["run"], again["trials"], again["reasons"]) == (
            first["run"],
            0,
            first["reasons"],
        )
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


def everywhere(rate):
    return dict.fromkeys(range(20), rate)


def cases(file):
    """What JUnit says is wrong with each case."""
    return {
        c.get("name"): (c[0].tag, c[0].get("message"))
        for c in ElementTree.parse(file).iter("testcase")
        if len(c)
    }


def test_outages_are_played_again_and_never_a_regression_or_a_pass(suite, cli_gate, outside):
    base = run()
    for task in range(6):
        outside(f"down-{task}").touch()
    found = cli_gate(bot(), base, status=3)
    assert (found["verdict"], "6 tasks: t0, t1" in found["reasons"][0]) == ("inconclusive", True)
    assert [found[name] for name in ["planned", "scored", "outages", "replays"]] == [20, 14, 6, 6]
    for task in range(1, 6):
        outside(f"down-{task}").unlink()
    assert "1 of 20 trials unscored (task t0)" in cli_gate(bot(), base, status=3)["reasons"][0]
    outside("down-0").unlink()
    after = gate("library", bot(), base)
    assert (after.verdict, after.run.id, after.trials) == ("pass", found["run"], 41)
    assert "Played again after an outage: 15 times" in str(after)


def test_an_outage_that_outlasts_every_replay_neither_passes_nor_blocks(suite, cli_gate, outside):
    base = run()
    for task in range(20):
        outside(f"down-{task}").touch()
    found = [cli_gate(bot(), base, status=3) for _ in range(MAX_REPLAYS + 2)]
    assert [each["trials"] for each in found] == [20] * (MAX_REPLAYS + 1) + [0]
    assert (found[-1]["undecided"], "--agent-version" in found[-1]["reasons"][0]) == (20, True)


def test_undecided_trials_block_are_played_once_and_are_never_called_failed(suite, cli_gate):
    base, vague = run(), bot("vague", UNDECIDED={4: 1})
    found = cli_gate(vague, base, "--junit", "gate.xml", "--markdown", "gate.md", status=1)
    assert (found["failed"], found["replays"], found["undecided"]) == (0, 0, found["unscored"])
    assert found["blamed"]["t4"].startswith("undecided: ")
    assert cases("gate.xml")["t4"] == (
        "error",
        f"0 of {found['undecided']} trials passed, {found['undecided']} undecided",
    )
    page = Path("gate.md").read_text()
    assert ("Undecided, and counted as not passed" in page, "fail" in page) == (True, False)


def test_undecided_trials_count_on_the_baselines_side_too(suite, cli_gate, agentgym):
    agent = bot(UNDECIDED=everywhere(0.1))
    base = run(agent)
    marks = "".join(task.results for task in Baseline.of(base).tasks.values())
    assert (len(marks), marks.count("U"), marks.count("F")) == (160, base.undecided, 0)
    assert cli_gate(agent, base, "--seed", 1)["baseline_undecided"] == base.undecided > 0
    assert health(base).undecided == size_suite(base).undecided == base.undecided
    assert health(base).pass_hat.value == pytest.approx(base.pass_hat[4].value)
    assert f"not passed: {base.undecided} trials" in agentgym("health", base.id).stdout


@pytest.mark.parametrize(("share", "status"), [(0.3, 0), (0.7, 3)])
def test_a_largely_undecided_baseline_gives_no_pass(suite, cli_gate, share, status):
    base = run(bot(UNDECIDED=everywhere(share)))
    found = cli_gate(bot("clear"), base, status=status)
    assert (found["verdict"], "baseline's trials are undecided" in found["reasons"][0]) == (
        "inconclusive",
        True,
    )


def test_a_task_that_is_never_scored_on_either_side_is_no_pass(suite, cli_gate):
    agent = bot(UNDECIDED={7: 1})
    base = run(agent)
    assert "no trial of task t7 could be scored" in cli_gate(agent, base, status=3)["reasons"][0]
    assert "task t7" in cli_gate(bot("clear"), base)["warnings"][0]


def test_more_reported_outages_than_the_baseline_had_never_exit_0(suite, cli_gate):
    base, slow = run(), bot("slow", GIVES_UP=everywhere(0.2))
    first = cli_gate(slow, base, status=3)
    assert ("clearly more outages" in first["reasons"][0], first["failed"], first["outages"]) == (
        True,
        0,
        0,
    )
    assert first["replays"] == first["reported_outages"] > 0
    for options in [[], ["--seed", 3], ["--tasks", "t0"], ["--trials", 1]]:
        Path("notes.txt").write_text(str(options))
        assert "clearly more outages" in str(cli_gate(slow, base, *options, status=3)["reasons"])

    as_slow = run(slow, seed=1)
    as_slow = run(slow, seed=1, resume=as_slow.id)
    Baseline.of(ag.regrade(as_slow)).save("slow.json")
    assert (
        sum((task.reported_outages or [0])[0] for task in Baseline.load("slow.json").tasks.values())
        == as_slow.replays
    )
    assert cli_gate(slow, "slow.json")["verdict"] == "pass"


def test_reported_outages_in_one_critical_task_are_not_lost_in_the_suite(suite, cli_gate):
    suite({3: {"critical": True}})
    found = cli_gate(bot("slow", GIVES_UP={3: 0.6}), run(), status=3)
    assert "(task t3)" in found["reasons"][0]


def test_after_exit_0_the_next_gate_plays_afresh_with_new_seeds(suite, outside):
    base = run()
    first, second = (gate("library", bot(), base) for _ in range(2))
    assert (first.verdict, second.verdict, first.trials, second.trials) == ("pass", "pass", 60, 60)
    assert not {trial.seed for trial in first.run.trials} & {
        trial.seed for trial in second.run.trials
    }
    assert ag.load_run().id == second.run.id
    outside("drift-2").touch()
    assert gate("library", bot(), base).verdict == "block"


def test_a_strict_gate_continues_until_one_exits_0(suite, cli_gate):
    suite(tasks=3)
    base = run(trials=4)
    played = [cli_gate(bot(), base, "--strict", status=3)["trials"] for _ in range(2)]
    played += [cli_gate(bot(), base)["trials"] for _ in range(2)]
    assert [count > 0 for count in played] == [True, False, False, True]


@pytest.mark.parametrize("repository", [False, True])
@pytest.mark.parametrize(
    ("file", "reused"),
    [
        ("project/data/articles.db", False),
        ("project/ignored.bin", False),
        ("library/notes.bin", False),
        ("agents/examples.bin", False),
        ("project/.venv/lib/python3/site-packages/client-2.0.dist-info/RECORD", False),
        ("project/__pycache__/x.pyc", True),
        ("project/out/gate.xml", True),
        ("elsewhere.txt", True),
    ],
)
def test_a_gate_that_stopped_reuses_its_passes_only_on_an_unchanged_tree(
    suite, library, agentgym, monkeypatch, tmp_path, repository, file, reused
):
    for folder in ["agents", "project/.venv", "project/deep"]:
        Path(folder).mkdir(parents=True)
    agent = str(tmp_path / bot("agents/bot"))
    Path("project/.venv/pyvenv.cfg").touch()
    Path("project/.gitignore").write_text("ignored.bin\n")
    Baseline.of(run(agent)).save("base.json")
    monkeypatch.chdir("project")
    if repository:
        git("init", "-q")
        monkeypatch.chdir("deep")
    command = [
        "gate",
        library,
        "--agent",
        agent,
        "--baseline",
        tmp_path / "base.json",
        "--ledger",
        "own.db",
        "--json",
    ]
    agentgym(*command, "--junit", tmp_path / "project/out/gate.xml", "--max-cost", 0.255, status=3)
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("new")
    assert json.loads(agentgym(*command).stdout)["trials"] == (35 if reused else 60)


def test_a_tree_too_large_to_see_is_taken_to_have_changed(suite, cli_gate, monkeypatch):
    base = run()
    monkeypatch.setattr("agentgym_eval.gate.tree.MAX_FILES", 2)
    cli_gate(bot(), base, "--max-cost", 0.255, status=3)
    assert cli_gate(bot(), base)["trials"] == 60


def test_the_trials_of_a_gate_that_stopped_can_still_block_but_not_clear(suite, cli_gate):
    base = run()
    cli_gate(bot(), base, "--max-cost", 0.555, status=3)
    Path("drift-1").touch()
    assert list(cli_gate(bot(), base, status=1)["blamed"]) == ["t1"], (
        "its passes came from another tree"
    )

    label = ["--agent-version", "2"]
    for task in range(10):
        Path(f"drift-{task}").touch()
    stopped = cli_gate(bot(), base, *label, "--max-cost", 0.155, status=3)
    for task in range(10):
        Path(f"drift-{task}").unlink()
    cli_gate(bot(), base, *label, "--tasks", "t19")
    found = cli_gate(bot(), base, *label, "--trials", 2, status=1)
    assert (found["run"], stopped["run"] in found["warnings"][0]) == (stopped["run"], True)


def test_a_block_stands_on_any_tasks_and_in_a_merged_ledger_until_a_version_changes(
    suite, library, cli_gate, agentgym, outside
):
    Baseline.of(run()).save("base.json")
    outside("drift-1").touch()
    first = cli_gate(bot(), "base.json", status=1)
    assert "stands until the version" in first["reasons"][1]
    outside("drift-1").unlink()
    agentgym("merge", LEDGER, "--ledger", outside("other.db"))
    for options in [["--tasks", "t5"], ["-k", 1], ["--ledger", outside("other.db")]]:
        again = cli_gate(bot(), "base.json", *options, status=1)
        assert (again["trials"], again["blamed"], again["moved"]) == (
            0,
            first["blamed"],
            first["moved"],
        )
    edit(library / "library.py", "9 to 5", "9 to 6")
    assert cli_gate(bot(), "base.json")["verdict"] == "pass"


def test_a_fix_that_the_identity_misses_lifts_a_block(suite):
    suite(tasks=5)
    base = run()
    Path("drift-1").touch()
    assert gate("library", bot(), base).verdict == "block"
    Path("drift-1").unlink()
    fixed, again = (gate("library", bot(), base) for _ in range(2))
    assert (fixed.changed, fixed.exit_status, again.exit_status) == ([], 0, 0)
    Path("drift-1").touch()
    reverted = gate("library", bot(), base)
    assert (reverted.verdict, reverted.trials) == ("block", 0)


def test_a_new_file_and_a_lucky_try_lift_no_block(suite, outside):
    suite({0: {"critical": True}}, tasks=2)
    base = run()
    agent = bot("rash", RASH=[])
    edit(Path("rash.py"), "task in RASH", 'task == 0 and Path(".agentgym/unlucky").exists()')
    outside("unlucky").touch()
    assert gate("library", agent, base).verdict == "block"
    outside("unlucky").unlink()
    Path("notes.txt").touch()
    lucky = gate("library", agent, base)
    assert (lucky.verdict, lucky.exit_status, lucky.trials > 0) == ("inconclusive", 3, True)
    assert gate("library", agent, base, agent_version="fixed")


@pytest.mark.parametrize("trials", [[8], [1, 1, 1]])
def test_a_baseline_takes_in_no_later_run_and_none_that_plainly_differs(suite, trials):
    suite(tasks=3)
    first = run()
    Path("drift-1").touch()
    broken = [run(trials=count, seed=seed).id for seed, count in enumerate(trials, 1)]
    assert Baseline.of(first).pooled == (first.id,)
    assert gate("library", bot(), first).verdict == "block"
    Path("drift-1").unlink()
    fixed = Baseline.of(run(seed=9))
    assert (fixed.tasks["t1"].results, sorted(fixed.differing)) == ("P" * 16, sorted(broken))


def test_accepting_a_blocked_agent_as_the_baseline_lifts_its_block(suite, cli_gate):
    base, worse = run(), bot("worse", BROKEN=[1])
    cli_gate(worse, base, status=1)
    cli_gate(worse, run(worse))


def test_breaking_a_module_that_a_tool_imports_is_seen(library, agentgym):
    (library / "opening.py").write_text("def hours():\n    return '9 to 5'\n")
    edit(library / "library.py", 'return "9 to 5"', "return opening.hours()")
    edit(
        library / "library.py",
        "import agentgym_eval as ag",
        "import agentgym_eval as ag\nimport opening",
    )
    Path("careful.py").write_text(
        "async def agent(chat):\n"
        "    if await chat.call('opening_hours', {}) == '9 to 5':\n"
        f"        await chat.call(**{RENEW!r})\n"
        f"    return {ANSWER!r}\n"
    )

    def status(command, *options):
        arguments = [command, "library", "--agent", "careful.py:agent", "--user", "none", *options]
        return subprocess.run(
            [sys.executable, "-B", "-m", "agentgym_eval", *arguments], capture_output=True
        ).returncode

    assert status("run", "--trials", "8") == 0
    agentgym("baseline", "--out", "base.json")
    assert status("gate", "--baseline", "base.json") == 0
    edit(library / "opening.py", "9 to 5", "never")
    assert status("gate", "--baseline", "base.json") == 1


@pytest.mark.parametrize("wrap", [lambda n: Namespace(weeks=n), lambda n: Path(str(n)), Decimal])
def test_a_bad_closure_does_not_inherit_the_passes_of_a_good_one(library, wrap):
    def make(setting):
        async def agent(chat):
            await chat.call(
                "renew", {"loan_id": "L7", "weeks": int(str(getattr(setting, "weeks", setting)))}
            )
            return ANSWER

        return agent

    base = run(make(wrap(2)), user=None)
    assert [gate(library, make(wrap(weeks)), base, user=None).exit_status for weeks in [2, 1]] == [
        0,
        1,
    ]


def test_a_moved_end_state_is_named_and_keeps_runs_apart(library, cli_gate, agentgym):
    edit(
        library / "library.py",
        "[weeks, loan_id]",
        '[weeks * int(Path("rate").read_text()), loan_id]',
    )
    edit(library / "library.py", "from typing", "from pathlib import Path\nfrom typing")

    def command(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "agentgym_eval", *arguments], capture_output=True, text=True
        )

    Path("rate").write_text("1")
    assert command("run", "library", "--agent", "reference", "--trials", "8").returncode == 0
    base = ag.load_run()
    Path("rate").write_text("10")
    (reason,) = cli_gate("reference", base, status=3)["reasons"]
    assert ("expected end state (task renew)" in reason, "agentgym baseline" in reason) == (
        True,
        True,
    )
    cli_gate("reference", ag.regrade(base), status=3)
    new = run("reference", seed=1)
    assert "expected end state" in agentgym("compare", base.id, new.id, status=2).stderr
    assert Baseline.of(new).pooled == (new.id,)
    cli_gate("reference", new)


def test_what_graders_import_is_compared_where_both_sides_recorded_it(suite):
    suite(tasks=1)
    spec = run().spec

    def importing(version):
        facts = spec.task_facts["t0"]._replace(grader_imports=version)
        return replace(spec, task_facts={"t0": facts})

    assert [(d.part, d.comparable) for d in differences(importing("a"), importing("b"))] == [
        ("grader", False)
    ]
    assert differences(importing(None), importing("b")) == []


def test_a_change_in_what_a_grader_imports_takes_a_regrade(suite, library, cli_gate):
    (library / "wanted.py").write_text("WORD = 'is'\n")
    (library / "own.py").write_text(
        "import wanted\n\ndef says(trial):\n    return wanted.WORD in trial.messages[-1].text\n"
    )
    suite({0: {"graders": {"outcome": [{"python": "own.py:says"}]}}}, tasks=2)
    base = run()
    edit(library / "wanted.py", "'is'", "'It is'")
    assert "agentgym regrade" in cli_gate(bot(), base, status=3)["reasons"][0]
    cli_gate(bot(), ag.regrade(base))


HEAD = "from pathlib import Path\nHERE = Path(__file__).parent\n"


def test_an_edit_to_a_graders_data_takes_a_regrade_that_reads_it_anew(suite, library, cli_gate):
    (library / "word.txt").write_text("never said")
    (library / "own.py").write_text(
        f"{HEAD}WORD = (HERE / 'word.txt').read_text()\n"
        "def says(trial):\n    return WORD in trial.messages[-1].text\n"
    )
    suite({0: {"graders": {"outcome": [{"python": "own.py:says"}]}}}, tasks=2)
    base = run()
    (library / "word.txt").write_text("is")
    assert "agentgym regrade" in cli_gate(bot(), base, status=3)["reasons"][0]
    again = ag.regrade(base)
    assert base.failed and not again.failed
    cli_gate(bot(), again)


@pytest.mark.parametrize(
    ("top", "body", "counts"),
    [
        ("", "open(HERE / 'data' / 'a_1.txt')", True),
        ("", "open(HERE / f'data/{trial.task}.txt')", True),
        ("", "open(HERE / 'data' / f'a_{trial.number}.txt')", True),
        ("", "open(HERE / given)", True),
        ("from helper import load as get", "get()", True),
        (
            "ALL = {}\nfor line in (HERE / 'data/a_1.txt').read_text():\n    ALL[line] = 1",
            "ALL",
            True,
        ),
        ("PROMPT = (HERE / 'data/a_1.txt').read_text()", "open(HERE / 'data/b.txt')", False),
        ("import helper", "helper.__name__", False),
        ("", "open(given, 'w')", False),
        ("", "trial.usage['data']", False),
        ("LOG = HERE / 'data/a_1.txt'", "LOG.open('a')", False),
        ("import os", "open(os.environ['WORDS'])", True),
        ("import os", "open(os.path.join(os.getenv('FOLDER'), trial.task))", True),
        ("import os", "open(os.path.join(os.getenv('TMPDIR'), trial.task))", False),
        ("import os", "1\n    path = os.environ['WORDS']\n    open(path, 'a')", False),
        ("", "open('library/da' + 'ta/a_' + trial.task + '.txt')", True),
        ("", "open('data/a_{}.txt'.format(trial.number))", True),
        ("", "open('data/a_%d.txt' % trial.number)", True),
        ("FILE = HERE / 'txt.1_a/atad'[::-1]", "FILE.read_text()", True),
        ("class Config:\n    file = HERE / 'txt.1_a/atad'[::-1]", "open(Config.file)", True),
    ],
)
def test_a_graders_version_covers_the_files_that_it_reads(
    suite, library, monkeypatch, top, body, counts
):
    monkeypatch.setenv("WORDS", str(library / "data/a_1.txt"))
    monkeypatch.setenv("FOLDER", str(library / "data"))
    monkeypatch.setenv("TMPDIR", str(library / "data"))
    (library / "data").mkdir()
    (library / "data/b.txt").write_text("")
    (library / "helper.py").write_text(f"{HEAD}def load():\n    return open('data/a_1.txt')\n")
    (library / "own.py").write_text(f"{HEAD}{top}\ndef says(trial, given):\n    return {body}\n")
    grader = {"python": "own.py:says", "arguments": {"given": "data/a_1.txt" * ("given" in body)}}
    suite({0: {"graders": {"outcome": [grader]}}}, tasks=1)
    versions = set()
    for text in ["one", "other"]:
        (library / "data/a_1.txt").write_text(text)
        versions.add(ag.load_suite(library).grader_version)
    assert len(versions) == 1 + counts


@pytest.mark.parametrize(
    "word", ["Path('txt.drow'[::-1]).read_text()", "__import__('os').environ['WORD']"]
)
def test_a_grader_whose_unnamed_input_changed_is_not_compared(suite, library, monkeypatch, word):
    def expect(text):
        Path("word.txt").write_text(text)
        monkeypatch.setenv("WORD", text)

    (library / "own.py").write_text(f"{HEAD}def says(trial):\n    return {word} in trial.said[0]\n")
    suite({0: {"graders": {"outcome": [{"python": "own.py:says"}]}}}, tasks=2)
    expect("never said")
    base = run(trials=2)
    Baseline.of(base).save("base.json")
    assert gate("library", bot(), base, quiet=True)
    expect("is")
    for given in [base, base.id, "base.json"]:
        verdict = gate("library", bot(), given, quiet=True)
        assert (verdict.exit_status, verdict.trials) == (3, 0)
        assert "the score 0, and now gives 1" in verdict.reasons[0]
    assert gate("library", bot(), base, quiet=True, force=True)


@pytest.mark.parametrize(("arguments", "status"), [({}, 3), ({"file": "word.txt"}, 0)])
def test_without_the_baselines_trials_a_grader_must_name_its_file(
    suite, library, arguments, status
):
    Path("word.txt").write_text("is")
    body = "Path('txt.drow'[::-1]).read_text() in trial.said[0]"
    (library / "own.py").write_text(f"{HEAD}def says(trial, file=None):\n    return {body}\n")
    grader = {"python": "own.py:says", "arguments": arguments}
    suite({0: {"graders": {"outcome": [grader]}}}, tasks=2)
    verdict = gate("library", bot(), Baseline.of(run(trials=2)), quiet=True, ledger=None)
    assert verdict.exit_status == status
    assert ("does not name" in verdict.reasons[0]) == bool(status)


def test_a_suite_in_python_follows_its_graders_data(library):
    words = library / "words.txt"
    words.write_text("one")
    task = ag.Task("t", user="Hello", graders=[lambda trial: words.read_text() in trial.said])
    made = ag.Suite(f"{library}/library.py:library", [task])
    before = ag.load_suite(made).grader_version
    assert ag.load_suite(made).grader_version == before
    words.write_text("other")
    assert ag.load_suite(made).grader_version != before


def test_how_a_gate_ended_is_not_taken_for_a_persons_label(suite, cli_gate, agentgym):
    cli_gate(bot(), run())
    assert "no labels yet" in agentgym("label", "--freeze", "labels.jsonl", status=2).stderr


@pytest.mark.parametrize("source", ["file", "ledger"])
def test_a_baseline_of_the_first_release_works_and_the_gate_says_what_it_lacks(
    library, cli_gate, source
):
    stored = ROOT / "tests" / "released_gate"
    base = stored / "baseline.json"
    if source == "ledger":
        Path(LEDGER).parent.mkdir()
        with closing(sqlite3.connect(LEDGER)) as db:
            db.executescript((stored / "ledger.sql").read_text())
        base = ag.load_run()
        Baseline.of(base).save("again.json")
        again = Baseline.load("again.json")
        assert (again.agentgym_baseline, again.unscored_left_out, again.tasks["renew"].results) == (
            2,
            True,
            "P" * 12,
        )
    end_state, unscored = cli_gate("reference", base, "--user", "none")["unchecked"]
    assert ("expected end state" in end_state, "left unscored trials out" in unscored) == (
        True,
        True,
    )
    cli_gate("flaky:1", base, "--user", "none", status=1)
    assert cli_gate("reference", run("reference"))["unchecked"] == []


def test_lack_of_power_fails_only_when_strict(suite, cli_gate):
    suite(tasks=3)
    base = run(trials=4)
    assert cli_gate(bot(), base)["verdict"] == "inconclusive"
    assert cli_gate(bot(), base, "--strict", status=3)["verdict"] == "inconclusive"
    assert cli_gate(bot(), base, "--strict", "--tolerance", 0.95)["verdict"] == "pass"
    assert (
        gate(
            "library", bot(), run(trials=1, tasks=["t0"], agent_version="x"), tasks=["t0"]
        ).detectable_drop
        is None
    )


def test_the_floor_and_the_ceiling(suite, cli_gate):
    base = run(bot(BROKEN=[0, 1]), trials=4)
    assert (
        "0.900, below"
        in cli_gate("bot.py:agent", base, "--min-pass-hat", 0.95, status=1)["reasons"][0]
    )
    cli_gate("bot.py:agent", base, "--min-pass-hat", 0.9, "--max-cost-per-success", 0.012)
    assert (
        "$0.0111"
        in cli_gate("bot.py:agent", base, "--max-cost-per-success", 0.011, status=1)["reasons"][0]
    )
    flaky = run(bot("flaky", FLAKY=dict.fromkeys(range(20), 0.1)))
    for k, status in [(4, 1), (1, 0)]:  # a floor is for one k
        cli_gate("flaky.py:agent", flaky, "-k", k, "--min-pass-hat", 0.8, status=status)
    unpriced = bot("new", BROKEN=[0, 1], COST=None)
    assert (
        "cannot be checked"
        in cli_gate(unpriced, base, "--max-cost-per-success", 1, status=3)["reasons"][0]
    )


def test_interleaving_tells_drift_from_a_regression(suite, cli_gate, agentgym):
    base, new = run(), bot("new", COST=0.02)
    for task in range(5):
        Path(f"drift-{task}").touch()
    assert cli_gate(new, base, "--interleave", "bot.py:agent")["verdict"] == "pass"
    cli_gate(bot("worse", BROKEN=[9]), base, "--interleave", "bot.py:agent", status=1)
    cli_gate(new, base, "--agent-version", "alone", status=1)
    wrong = agentgym(
        "gate", "library", "--agent", new, "--baseline", base.id, "--interleave", new, status=2
    )
    assert "cannot interleave" in wrong.stderr


def test_a_candidate_is_not_interleaved_with_itself(suite, monkeypatch):
    Path("bot.py").write_text(
        "import os\nasync def agent(chat):\n    await chat.say(os.environ['ANSWER'])\n"
    )
    suite(tasks=2)
    monkeypatch.setenv("ANSWER", "It is 5.")
    base = run("bot.py:agent")
    Path("old").mkdir()
    Path("old/bot.py").write_text(Path("bot.py").read_text())
    assert gate("library", "bot.py:agent", base, interleave="old/bot.py:agent", quiet=True)
    monkeypatch.setenv("ANSWER", "No.")
    with pytest.raises(ag.InputError, match="its settings"):
        gate("library", "bot.py:agent", base, interleave="old/bot.py:agent", quiet=True)


@pytest.mark.parametrize(
    ("extra", "options", "named", "way"),
    [
        ({}, ["--user", "scripted"], "user (none -> scripted)", "agentgym run"),
        ({2: {"user": "case 2, urgently"}}, [], "edits to task t2", "agentgym run"),
        (
            {2: {"graders": {"outcome": [{"says": "is"}]}}},
            [],
            "grader (task t2)",
            "agentgym regrade",
        ),
        ({}, ["--max-steps", 9], "budgets", "agentgym run"),
    ],
)
def test_runs_that_are_not_comparable_are_refused_unless_forced(
    suite, agentgym, cli_gate, extra, options, named, way
):
    base = run(trials=2)
    suite(extra)
    found = cli_gate(bot(), base, *options, status=3)
    assert (found["trials"], named in found["reasons"][0], way in found["reasons"][0]) == (
        0,
        True,
        True,
    )
    agentgym("run", "library", "--agent", bot(), *options)
    assert named in agentgym("compare", base.id, status=2).stderr
    assert "Forced" in agentgym("compare", base.id, "--force").stdout
    assert named in cli_gate(bot(), base, *options, "--force")["warnings"][0]
    if "regrade" in way:
        cli_gate(bot(), ag.regrade(base))


def test_user_models_are_told_apart(suite, server):
    suite(tasks=1)
    a, b = (
        run("reference", 1, user=server.model(name, "case 0", "###STOP###"))
        for name in ["one", "two"]
    )
    with pytest.raises(ag.InputError, match=r"user \(one.* -> two"):
        compare(a, b)


def test_a_new_policy_is_a_candidate_but_a_new_task_needs_a_baseline(suite, library, cli_gate):
    base = run(trials=2)
    edit(library / "library.py", "Check the card", "Look at the card")
    assert [change["part"] for change in cli_gate(bot(), base)["changed"]] == ["prompt"]
    suite(tasks=21)
    assert "task t20" in cli_gate(bot(), base, status=3)["reasons"][0]
    assert cli_gate(bot(), base, "--force")["left_out"] == ["t20"]


def test_a_gate_names_the_tasks_that_have_left_the_suite(suite, cli_gate):
    base = run(trials=2)
    assert cli_gate(bot(), base, "--tasks", "t1")["changed"] == []
    suite(tasks=19)
    (change,) = cli_gate(bot(), base)["changed"]
    assert change["detail"] == "the suite no longer has task t19"


def test_compare_pairs_by_task_and_leaves_unscored_tasks_out_of_both_sides(suite, agentgym):
    base = run(bot(BROKEN=[0, 19]), trials=4)
    Path("down-0").touch()
    new = run(bot("new", BROKEN=[1, 2, 3], COST=0.02), trials=4)
    found = json.loads(
        agentgym("compare", base.id, new.id, "--json", "--markdown", "pr.md", status=3).stdout
    )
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
    last = Baseline.of(run(agent, trials=2, seed=3, tasks=["t1"]))
    assert [len(last.tasks[f"t{n}"].results) for n in range(4)] == [12, 14, 12, 12]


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
    assert {cli_gate(bot(), name)["baseline"] for name in ["main", commit[:8], base.id[-4:]]} == {
        base.id
    }
    assert gate(desk, "reference", "main", quiet=True).baseline == other.id
    assert "several suites" in agentgym("baseline", "main", status=2).stderr
    for name in [git("rev-parse", "main"), "nowhere", "--all"]:
        assert (
            "no full run"
            in agentgym("gate", "library", "--agent", bot(), "--baseline", name, status=2).stderr
        )


def test_an_exported_baseline_gates_one_tier_on_a_machine_with_no_ledger(
    suite, library, cli_gate, agentgym
):
    suite({n: {"tier": "smoke"} for n in range(3)})
    run()
    agentgym("baseline", "--out", "base.json")
    assert str(library) not in Path("base.json").read_text()
    found = cli_gate(bot(BROKEN=[1]), "base.json", "--tier", "smoke", "--ledger", "ci.db", status=1)
    assert list(found["blamed"]) == ["t1"]
    edit(Path("base.json"), "PPPPPPPP", "PPxP")
    assert (
        "t0"
        in agentgym("gate", "library", "--agent", bot(), "--baseline", "base.json", status=2).stderr
    )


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
    assert json.loads(agentgym("resume", "--json", status=3).stdout)["scored"] == 25, (
        "a 26th would pass the cap"
    )
    assert (
        json.loads(agentgym("resume", "--json", "--max-cost", 0.305, status=3).stdout)["scored"]
        == 30
    )
    assert json.loads(agentgym("resume", "--json", status=3).stdout)["scored"] == 30, (
        "the run's own cap still holds"
    )
    base = json.loads(agentgym("resume", "--json", "--max-cost", "inf").stdout)["run"]
    assert cli_gate(bot(), base, "--max-cost", 0.255, status=3)["trials"] == 25
    assert cli_gate(bot(), base)["trials"] == 35
    unpriced = agentgym(
        "run", "library", "--agent", bot(COST=None), "--max-cost", 1, "--json", status=3
    )
    assert (json.loads(unpriced.stdout)["scored"], "no known price" in unpriced.stderr) == (1, True)


def test_selection_and_a_hold_out_that_runs_only_when_asked_for(suite):
    extra = {
        0: {"tier": "smoke", "tags": ["a"]},
        1: {"tags": ["a", "b"], "split": "test", "weight": 3},
    }
    suite(extra | {2: {"split": ["test", "hold-out"], "tags": ["a"]}}, tasks=4)

    def ids(**options):
        return list(run(trials=1, **options).counts)

    assert ids() == ids(tier="smoke,regression") == ["t0", "t1", "t3"]
    assert (ids(tag="a"), ids(tag=["a"], tier="smoke"), ids(split="test")) == (
        ["t0", "t1"],
        ["t0"],
        ["t1"],
    )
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
    assert (found.graduates, found.unreliable, len(found.never_passed), found.saturated) == (
        ["t0"],
        ["t2"],
        8,
        False,
    )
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
    assert [
        raw
        for raw in ["<b>", ">|", "@team", "](", "://", "\x1b"]
        if raw in page.replace("\\](", "")
    ] == []

    def problems(file):
        return [[child.tag for child in case] for case in ElementTree.parse(file).iter("testcase")]

    assert problems("out/gate.xml") == [["failure"], ["failure"], [], []]
    Path("down-1").touch()
    agentgym("run", "library", "--agent", "bot.py:agent", "--junit", "run.xml", status=3)
    assert problems("run.xml") == [["failure"], ["error"], []]
    agentgym("report", "--markdown", "run.md", status=3)
    assert "3 planned, 2 scored, 1 passed" in Path("run.md").read_text()


@pytest.mark.parametrize(
    "options", [["-k", 9], ["--margin", 2], ["--tolerance", "nan"], ["--max-cost", 0]], ids=str
)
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
        t.id
        for t in ag.load_suite("retail").tasks
        if any(map(story["stand_ins"].is_gift_card_return, t.reference))
    ]
    assert any(task in broken.split("Changed:")[0] for task in lost)


def test_the_example_workflows_commands_run(suite, library, agentgym):
    suite({0: {"tier": "smoke"}}, tasks=3)
    library.rename("evals")
    ag.evaluate("evals", bot("agent"), trials=8, quiet=True)
    agentgym("baseline", "--out", "baselines/evals.json")
    steps = yaml.safe_load((ROOT / "examples" / "gate" / "workflow.yml").read_text())["jobs"][
        "gate"
    ]["steps"]
    for step in steps:
        if step.get("run", "").startswith("agentgym"):
            agentgym(*step["run"].replace('"$GITHUB_STEP_SUMMARY"', "summary.md").split()[1:])
    assert sorted(file.name for file in Path("results").iterdir()) == [
        "regression.xml",
        "smoke.xml",
    ]


def test_the_pytest_plugin_makes_tasks_tests_and_is_inert_otherwise(suite):
    suite({3: {"tags": ["slow"]}}, tasks=4)
    Path("down-2").touch()
    Path("test_other.py").write_text(
        "import sys\ndef test_it():\n    assert 'agentgym_eval' not in sys.modules"
    )

    def pytest_says(*options):
        command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_agentgym", *options]
        alone = {"PYTHONPATH": str(ROOT / "src"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(
            command, capture_output=True, text=True, env=alone, check=False
        ).stdout

    assert "1 passed" in pytest_says()
    assert "4 passed" in pytest_says(
        "--agentgym=library",
        "--agentgym-agent=reference",
        "--agentgym-ledger=none",
        "-k",
        "not test_it",
    )
    assert not Path("none").exists()
    said = pytest_says(
        "--agentgym=library",
        f"--agentgym-agent={bot(BROKEN=[1])}",
        "-k",
        "not slow and not test_it",
    )
    assert "1 failed, 1 passed, 2 deselected, 1 error" in said
    assert ("FAILED library::t1" in said, "ERROR library::t2" in said, "agent | No." in said) == (
        True,
        True,
        True,
    )
    assert list(ag.Run(Ledger(LEDGER)).counts) == ["t0", "t1", "t2"]


@pytest.mark.parametrize("broken", [[0], [0, 1, 2], list(range(10))])
def test_tasks_like_these_never_get_the_narrower_interval(suite, broken):
    found = compare(run(trials=4), run(bot("new", FLAKY=dict.fromkeys(broken, 0.5)), trials=4))
    for k, own in found.pass_hat.items():
        assert found.general[k].low <= own.low < own.high <= found.general[k].high


def test_reports_tell_the_selection_from_the_suite_and_name_the_weights(suite, library):
    suite({0: {"weight": 3}}, tasks=3)
    edit(library / "suite.yaml", "user: none", "user: none\nversion: '7'")
    whole, even = run(trials=1), run(trials=1, tasks=["t1", "t2"])
    content = even.spec.versions.suite.removeprefix("7+")
    assert f"suite library 7, 2 tasks (selection {content})" in str(even)
    assert "suite library 7, 3 tasks (selection " in str(whole)
    assert "selection (3 -> 2 tasks, 2 in common)" in str(compare(whole, even))
    for report in [str, run_markdown, lambda it: compare(it, it)]:
        assert "by their weights, from 1 to 3" in str(report(whole))
        assert "weights" not in str(report(even))
    assert "by their weights" in str(health(whole))


@pytest.mark.parametrize(
    "command",
    [
        ["baseline", "--out"],
        ["report", "--markdown"],
        ["report", "--junit"],
        ["compare", "--table", "latest", "--csv"],
        ["run", "library", "--agent", "bot.py:agent", "--markdown"],
    ],
)
def test_no_output_is_written_over_a_ledger(suite, agentgym, command):
    base = run(trials=1)
    assert "is the ledger" in agentgym(*command, LEDGER, status=2).stderr
    assert ag.load_run().id == base.id

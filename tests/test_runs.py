import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import ANSWER, LIBRARY, RENEW, edit, good_agent

import agentgym_eval as ag

LEDGER = ".agentgym/ledger.db"
SLOW_AGENT = f"""
import asyncio, os
async def agent(chat):
    print("agents may print")
    with open("started.txt", "a") as log:
        print(chat.seed, file=log)
    await asyncio.sleep(float(os.environ.get("PAUSE", 0)))
    await chat.call(**{RENEW})
    await chat.say({ANSWER!r})
"""


def query(sql):
    with closing(sqlite3.connect(LEDGER)) as db, db:
        return db.execute(sql).fetchall()


def stop_after(trials, how, *arguments):
    with subprocess.Popen(
        [sys.executable, "-m", "agentgym_eval", *arguments], stderr=subprocess.PIPE
    ) as process:
        while process.poll() is None:
            with suppress(sqlite3.OperationalError):
                if Path(LEDGER).exists() and len(query("SELECT 1 FROM trials")) >= trials:
                    process.send_signal(how)
                    break
            time.sleep(0.01)
        return process.communicate(timeout=30)[1].decode(), process.returncode


def test_a_run_survives_kill_and_ctrl_c_and_repeats_no_stored_trial(agentgym, monkeypatch):
    Path("bot.py").write_text(SLOW_AGENT)
    monkeypatch.setenv("PAUSE", "0.2")
    options = [
        "--agent",
        "bot.py:agent",
        "--user",
        "scripted",
        "--trials",
        "50",
        "--concurrency",
        "4",
    ]
    assert stop_after(12, signal.SIGKILL, "run", str(LIBRARY), *options)[1] == -signal.SIGKILL
    first = [str(seed) for (seed,) in query("SELECT seed FROM trials")]
    started = Counter(Path("started.txt").read_text().split())
    assert json.loads(agentgym("report", "--json", status=3).stdout)["missing"] == 50 - len(first)

    errors, status = stop_after(len(first) + 1, signal.SIGINT, "resume", "--concurrency", "2")
    assert (status, "agentgym resume" in errors, "Traceback" in errors) == (3, True, False)
    monkeypatch.setenv("PAUSE", "0")
    assert json.loads(agentgym("resume", "--json").stdout)["passed"] == 50
    assert query("SELECT count(*), count(DISTINCT number) FROM trials WHERE stop != 'outage'") == [
        (50, 50)
    ]
    assert all(
        Path("started.txt").read_text().split().count(seed) == started[seed] == 1 for seed in first
    )


def test_resume_tries_unscored_trials_again_but_never_failed_ones():
    moods = iter(["bug", "outage", "outage", "fine", "fine", "fine"])

    async def agent(chat):
        if (mood := next(moods)) != "fine":
            raise KeyError if mood == "bug" else ConnectionError
        await good_agent(chat)

    options = {"user": "scripted", "trials": 4, "concurrency": 1}
    first = ag.evaluate(LIBRARY, agent, **options)
    assert (first.passed, first.failed, first.unscored, first.pass_hat[3].value) == (1, 1, 2, None)
    assert "4 planned, 2 scored (1 passed, 1 failed), 2 unscored" in str(first)
    second = ag.evaluate(LIBRARY, agent, resume=first.id, **options)
    assert (second.passed, second.failed, second.unscored, second.pass_hat[2].value) == (
        3,
        1,
        0,
        0.5,
    )
    assert len(query("SELECT 1 FROM trials")) == 6, "attempts are appended"


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("library.py", "Check the card", "Skip the card", "the prompt"),
        ("renew.yaml", "the atlas", "the map", "the suite"),
        ("renew.yaml", "says: 5", "says: 55", "the grader"),
        ("bot.py", "down", "still down", "the agent"),
    ],
)
def test_resume_after_an_edit_is_refused_by_name(agentgym, library, file, old, new, named):
    (library / "bot.py").write_text("def agent(chat):\n    raise ConnectionError('down')")
    agentgym("run", library, "--agent", library / "bot.py:agent", "--user", "none", status=3)
    agentgym("resume", status=3)
    edit(library / file, old, new)
    assert named in agentgym("resume", status=2).stderr


def test_each_trial_is_stamped_and_the_ledger_is_append_only():
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    run = ag.evaluate(LIBRARY, "reference")
    versions = run.spec.versions
    assert query(
        'SELECT "commit", model, prompt_version, suite_version, grader_version, seed FROM trials'
    ) == [
        (
            commit,
            "reference",
            versions.prompt,
            versions.suite,
            versions.grader,
            run.trials[0].seed,
        )
    ]
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        query("DELETE FROM trials")


def test_a_newer_ledger_or_another_database_is_refused_and_left_alone(agentgym):
    ag.evaluate(LIBRARY, "reference")
    query(
        "INSERT INTO _sqlite_migrations (migration_set, name, applied_at) "
        "VALUES ('agentgym', '999', '')"
    )
    assert "newer agentgym-eval" in agentgym("report", status=2).stderr
    with closing(sqlite3.connect("shop.db")) as db:
        db.execute("CREATE TABLE orders (id)")
    before = Path("shop.db").read_bytes()
    assert (
        "not a ledger"
        in agentgym("run", LIBRARY, "--agent", "reference", "--ledger", "shop.db", status=2).stderr
    )
    assert Path("shop.db").read_bytes() == before


def test_two_processes_may_create_and_share_a_ledger():
    command = [
        sys.executable,
        "-m",
        "agentgym_eval",
        "run",
        str(LIBRARY),
        "--agent",
        "reference",
        "--trials",
        "200",
    ]
    assert [process.wait() for process in [subprocess.Popen(command) for _ in range(2)]] == [0, 0]
    assert query("SELECT count(*) FROM trials GROUP BY run") == [(200,), (200,)]


def test_trials_overlap_up_to_the_concurrency_and_both_entry_points_work_inside_a_loop():
    live, peak = set(), []

    async def agent(chat):
        live.add(chat.seed)
        await chat.call(**RENEW)
        await asyncio.sleep(0.01)
        peak.append(len(live))
        live.remove(chat.seed)
        return ANSWER

    async def cell():
        options = {"user": None, "trials": 12, "concurrency": 5}
        return ag.evaluate(LIBRARY, agent, **options), await ag.aevaluate(LIBRARY, agent, **options)

    assert [run.passed for run in asyncio.run(cell())] == [12, 12]
    assert max(peak) == 5


def test_cost_per_success_is_the_agents_spending_on_scored_trials():
    async def agent(chat):
        chat.record("m", 10, 1, cost=0.25)
        await (good_agent(chat) if next(good) else chat.say("No."))

    good = iter([True, False, True, False])
    run = ag.evaluate(LIBRARY, agent, user=None, trials=4)
    assert (run.cost, run.cost_per_success, run.tokens) == (1.0, 0.5, {"input": 40, "output": 4})
    assert ag.evaluate(LIBRARY, good_agent, user=None).cost_per_success is None


def test_the_trial_to_read_is_a_failed_one_before_an_unscored_one():
    faults = iter([ag.Unscored("down"), RuntimeError("a bug")])

    async def agent(chat):
        raise next(faults)

    run = ag.evaluate(
        LIBRARY, agent, user="scripted", trials=2, concurrency=1, ledger=None, quiet=True
    )
    assert [trial.outcome for trial in [*run.trials, run.trial()]] == [
        "unscored",
        "failed",
        "failed",
    ]


def test_two_runs_of_one_second_that_draw_the_same_digits_are_both_stored(library, monkeypatch):
    run = ag.evaluate(library, "reference", user="none")
    digits = iter(["aaaa", "aaaa", "bbbb"])
    noon = datetime(2027, 1, 1, 12, tzinfo=UTC)
    monkeypatch.setattr("agentgym_eval.runs.ledger.token_hex", lambda size: next(digits))
    monkeypatch.setattr("agentgym_eval.runs.ledger.datetime", SimpleNamespace(now=lambda _: noon))
    ids = [run.ledger.add_run(run.spec) for _ in range(2)]
    assert ids == ["20270101-120000-aaaa", "20270101-120000-bbbb"]

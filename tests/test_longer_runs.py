"""Adding trials to a run, what a resume refuses, progress in a log, and repeated options."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path

import click
import pytest
from helpers import LIBRARY, edit, good_agent

import agentgym_eval as ag
from agentgym_command import main
from agentgym_eval.gate import gate
from agentgym_eval.runs.writer import RunWriter

AGENT = """
import os
import agentgym_eval as ag

async def agent(chat):
    if os.environ["SHOP_MODEL"] == "missing":
        raise ag.Unscored("no such model")
    return "Goodbye."
"""


def rows(table):
    with closing(sqlite3.connect(".agentgym/ledger.db")) as db:
        return db.execute(f"SELECT * FROM {table}").fetchall()


def test_added_trials_are_those_of_a_run_that_planned_them_all(agentgym):
    whole = ag.evaluate(LIBRARY, "flaky:0.5", trials=6, ledger=None)
    ag.evaluate(LIBRARY, "flaky:0.5", trials=2)
    runs, trials = rows("runs"), rows("trials")
    for _ in range(2):
        agentgym("resume", "--trials", 6)
    assert (rows("runs"), rows("trials")[:2], len(rows("trials"))) == (runs, trials, 6)
    assert "fewer trials: it has 6" in agentgym("resume", "--trials", 5, status=2).output

    agentgym("merge", ".agentgym/ledger.db", "--ledger", "copy.db")
    for run in [ag.load_run(), ag.load_run(ledger="copy.db")]:
        assert (run.planned, run.complete, run.pass_hat) == (6, True, whole.pass_hat)
        assert [t.seed for t in run.trials] == [t.seed for t in whole.trials]
        assert run.ledger.runs()[0][1].tasks == {"renew": 6}


def test_no_trials_are_added_to_a_regrade_or_to_a_run_that_is_being_played(agentgym):
    run = ag.evaluate(LIBRARY, "reference")
    assert "is a regrade" in agentgym("resume", ag.regrade(run).id, "--trials", 2, status=2).output
    with closing(RunWriter(run)) as writer:
        writer.open()
        assert "another process" in agentgym("resume", run.id, "--trials", 2, status=2).output
    assert ag.load_run(run.id).planned == 1


def test_an_agents_settings_may_change_only_until_it_has_played(agentgym, monkeypatch):
    Path("shop_agent.py").write_text(AGENT)
    monkeypatch.setenv("SHOP_MODEL", "missing")
    agentgym("run", LIBRARY, "--agent", "shop_agent.py:agent", "--user", "none", status=3)
    monkeypatch.setenv("SHOP_MODEL", "small")
    agentgym("resume")
    agentgym("resume", "--trials", 2)
    monkeypatch.setenv("SHOP_MODEL", "large")
    assert "settings changed" in agentgym("resume", "--trials", 3, status=2).output
    assert ag.load_run().planned == 2
    agentgym("resume", "--trials", 3, "--force")
    assert ag.load_run().scored == 3


def test_a_run_whose_agent_changed_midway_says_so():
    moods = ["fine"]

    async def agent(chat):
        if moods.pop() == "down":
            raise KeyboardInterrupt
        await good_agent(chat)

    options = {"user": "none", "trials": 2, "concurrency": 1, "quiet": True}
    moods[:] = ["down", "fine"]
    with pytest.raises(KeyboardInterrupt):
        ag.evaluate(LIBRARY, agent, **options)
    moods[:] = ["fine"]
    run = ag.evaluate(LIBRARY, agent, resume=ag.load_run().id, **options)
    assert run.passed == 2 and "may mix two agents" in run.warnings[0]


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("'wanted.txt'", "the grader changed"),
        ("os.environ['WANTED']", "the grader changed"),
        ("'txt.detnaw'[::-1]", "score 1, and now gives 0"),
    ],
)
def test_a_resume_notices_that_a_graders_data_file_was_edited(library, monkeypatch, path, why):
    monkeypatch.setenv("WANTED", "wanted.txt")
    Path("wanted.txt").write_text("weeks")
    (library / "wording.py").write_text(
        "import os\nfrom pathlib import Path\n"
        "def check(trial):\n"
        f"    return Path({path}).read_text() in trial.said[-1]\n"
    )
    edit(library / "renew.yaml", "says: 5", "python: wording.py:check")
    run = ag.evaluate(library, good_agent, user="none")
    assert ag.evaluate(library, good_agent, user="none", resume=run.id, trials=2).passed == 2
    Path("wanted.txt").write_text("months")
    with pytest.raises(ag.InputError, match=f"cannot resume .*{why}"):
        ag.evaluate(library, good_agent, user="none", resume=run.id, trials=3)


@pytest.mark.parametrize("quiet", [False, True])
def test_a_long_run_prints_its_progress_without_a_terminal(clock, capsys, quiet):
    waits = iter([0, 31, 0])

    async def agent(chat):
        chat.record("own", 1, 1, cost=0.25)
        clock.skip(next(waits))
        await asyncio.sleep(0.001)
        await good_agent(chat)

    ag.evaluate(LIBRARY, agent, user="none", trials=3, concurrency=1, quiet=quiet)
    lines = capsys.readouterr().err.splitlines()[1:]
    line = "  1 of 3 trials: 1 passed, 0 failed, 0 unscored; cost so far: $0.2500"
    assert lines == ([] if quiet else [line])


def test_a_gate_prints_its_cost_so_far(capsys):
    async def agent(chat):
        chat.record("own", 1, 1, cost=0.25)
        await good_agent(chat)

    base = ag.evaluate(LIBRARY, agent, user="none", trials=4, quiet=True)
    gate(LIBRARY, agent, user="none", baseline=base.id, fixed=True)
    assert "  4 trials played; cost so far: $1.00" in capsys.readouterr().err


def single_valued_options(command, path=()):
    for option in command.params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            yield path, option
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from single_valued_options(command.get_command(context, name), (*path, name))


def test_no_option_of_any_command_drops_an_earlier_value(agentgym):
    found = list(single_valued_options(main))
    assert {("run",), ("gate",)} < {path for path, _ in found}
    assert any(len(path) == 2 for path, _ in found)
    for path, option in found:
        values = ["1"] * option.nargs
        refused = agentgym(*path, option.opts[0], *values, option.opts[-1], *values, status=2)
        assert "takes one value, and was given more than once" in refused.output, (path, option)

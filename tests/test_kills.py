"""What a kill, a signal or a second process does to the cap, the replays and the ledger's file."""

import asyncio
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from helpers import ANSWER, LIBRARY, RENEW, edit, good_agent
from test_judge import RUBRICS

import agentgym_eval as ag
from agentgym_eval.gate import gate
from agentgym_eval.integrations.mcp.host import Host
from agentgym_eval.runs.ledger import Ledger
from agentgym_eval.runs.results import MAX_REPLAYS

LEDGER = ".agentgym/ledger.db"
COMMAND = [sys.executable, "-m", "agentgym_eval"]
AGENT = ["--agent", "bot.py:agent", "--user", "none"]
# Each trial pays two dollars. While the file `hold` exists, all but the first trial wait before
# they pay the second dollar.
PAYING = f"""
import asyncio, pathlib

def pay(chat):
    chat.record("m", 1, 1, cost=1)
    with open("bill", "a") as bill:
        bill.write("$")

async def agent(chat):
    first = not pathlib.Path("bill").exists()
    pay(chat)
    while not first and pathlib.Path("hold").exists():
        await asyncio.sleep(0.01)
    pay(chat)
    await chat.call(**{RENEW})
    return {ANSWER!r}
"""
DEADLY = f"""
import asyncio, os, signal

async def agent(chat):
    await asyncio.sleep(0)
    if "deadly" in chat.opening:
        os.kill(os.getpid(), signal.SIGKILL)
    await asyncio.sleep(0.01)
    await chat.call(**{RENEW})
    return {ANSWER!r}
"""


def bill():
    return len(Path("bill").read_text()) if Path("bill").exists() else 0


@contextmanager
def held(*arguments, dollars):
    """Run a command in another process until its trials have paid this much. Kill it at the end."""
    Path("bot.py").write_text(PAYING)
    Path("hold").touch()
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.DEVNULL) as process:
        try:
            while bill() < dollars:
                assert process.poll() is None
                time.sleep(0.01)
            yield process
        finally:
            process.kill()
    if "--workers" not in arguments:  # whose workers may outlive it for a moment
        Path("hold").unlink()


@pytest.mark.parametrize("where", [[], ["--workers", 2]], ids=["here", "workers"])
def test_the_cap_holds_across_a_kill_and_a_second_resume_is_refused(agentgym, where):
    with held("run", LIBRARY, *AGENT, "--trials", 9, "--max-cost", 10, *where, dollars=6):
        assert "another process is playing run" in agentgym("resume", status=2).stderr
    assert "$6 is spent, or up to $10" in agentgym("resume", status=3).stderr
    assert (bill(), ag.load_run().cost, ag.load_run().outages) == (6, 6, 4)

    if not where:
        agentgym("resume", "--max-cost", "inf")
        run = ag.load_run()
        assert (run.passed, run.replays, run.cost, bill()) == (9, 4, 22, 22)
    assert not [*Path(".agentgym").glob("*.journal"), *Path(".agentgym").glob("*.lock")]


def test_a_gate_is_played_by_one_process_and_keeps_its_cap_across_a_kill(agentgym):
    Path("bot.py").write_text(PAYING)
    base = ag.evaluate(LIBRARY, "reference", user=None, trials=8)
    command = ["gate", LIBRARY, *AGENT, "--baseline", base.id, "--fixed", "--max-cost", 6]
    with held(*command, dollars=4):
        assert "another process is playing run" in agentgym(*command, status=2).stderr
    assert "cap of $6" in agentgym(*command, status=3).output
    assert bill() == 4


@pytest.mark.slow
def test_a_trial_that_kills_its_process_runs_out_of_tries_and_the_others_do_not(library):
    task = (library / "renew.yaml").read_text()
    for name in ["a", "deadly", "z"]:
        (library / f"{name}.yaml").write_text(
            task.replace("id: renew\n", f"id: {name}\n").replace("atlas", name)
        )
    Path("bot.py").write_text(DEADLY)
    command, kills = ["run", library, *AGENT], 0
    while (
        kills < 20
        and subprocess.run([*COMMAND, *command], capture_output=True).returncode == -signal.SIGKILL
    ):
        command, kills = ["resume"], kills + 1
    run = ag.load_run()
    assert (kills, run.passed, run.undecided, run.complete) == (MAX_REPLAYS + 1, 3, 1, True)


def test_an_interrupted_run_stores_what_was_in_flight_and_uses_up_no_try():
    started = asyncio.Event()

    async def agent(chat):
        chat.record("m", 1, 1, cost=1)
        started.set()
        await asyncio.Event().wait()

    async def interrupt(**options):
        playing = asyncio.create_task(ag.aevaluate(LIBRARY, agent, user=None, **options))
        await asyncio.wait_for(started.wait(), 30)
        playing.cancel()
        with suppress(asyncio.CancelledError):
            await playing
        started.clear()

    async def main():
        await interrupt()
        for _ in range(MAX_REPLAYS + 1):
            await interrupt(resume=ag.load_run().id)

    asyncio.run(main())
    run = ag.load_run()
    assert [attempt.cut_off for attempt in run.attempts] == ["interrupted"] * (MAX_REPLAYS + 2)
    assert (run.outages, run.replays, run.cost) == (1, MAX_REPLAYS + 1, MAX_REPLAYS + 2)


def test_a_cap_refuses_an_agent_that_reports_nothing_and_a_resume_does_not_try_it_again():
    options = {"user": None, "trials": 5, "quiet": True}
    with pytest.raises(ag.InputError, match=r"reported no usage.*chat\.record"):
        ag.evaluate(LIBRARY, good_agent, max_cost=1, **options)
    with pytest.raises(ag.InputError, match="reported no usage"):
        ag.evaluate(LIBRARY, good_agent, resume=ag.load_run().id, **options)
    assert len(ag.load_run().attempts) == 1
    assert (
        ag.evaluate(
            LIBRARY, good_agent, resume=ag.load_run().id, max_cost=float("inf"), **options
        ).passed
        == 5
    )

    base = ag.evaluate(LIBRARY, "flaky:0", max_cost=1, **options)
    assert base.passed == 5
    assert "reported no usage" in str(
        gate(LIBRARY, good_agent, base, max_cost=1, fixed=True, **options)
    )


def test_an_mcp_host_holds_its_run_and_stops_serving_a_client_that_reports_nothing():
    async def serve():
        options = {"user": "none", "trials": 3, "max_cost": 1}
        host = await Host.open(LIBRARY, **options)
        with pytest.raises(ag.InputError, match="another process is playing"):
            await Host.open(LIBRARY, resume=host.run.id, **options)
        await host.end(host.start())
        assert (host.start(), "record_usage" in host.halted) == (None, True)
        await host.close("done")

    asyncio.run(serve())


@pytest.mark.parametrize("role", ["agent", "user", "judge"])
def test_a_cap_refuses_a_model_with_no_price_before_anything_is_spent(server, library, role):
    edit(library / "renew.yaml", "says: 5", RUBRICS)
    models = {
        name: ag.Model(server.model(name), price=[1, 1]) for name in ["agent", "user", "judge"]
    }
    with pytest.raises(ag.InputError, match=f"{role}@.* has no known price"):
        ag.evaluate(library, max_cost=1, **models | {role: server.model(role)})
    assert not server.requests


def copied(name="copy.db"):
    """Copy the ledger in another process, since closing a file drops our SQLite locks on it."""
    subprocess.run(["cp", LEDGER, name], check=True)
    return name


def test_a_copy_is_whole_as_soon_as_a_run_has_ended():
    run = ag.evaluate(LIBRARY, "reference", trials=3)
    assert ag.load_run(ledger=copied()).trials == run.trials


@pytest.mark.parametrize(
    ("how", "cut_off"), [(signal.SIGTERM, "killed"), (signal.SIGINT, "interrupted")]
)
def test_a_copy_is_whole_after_a_signal_and_holds_what_was_in_flight(how, cut_off):
    with held("run", LIBRARY, *AGENT, "--trials", 3, "--max-cost", 10, dollars=4) as process:
        process.send_signal(how)
        assert process.wait() == 3
    run = ag.load_run(ledger=copied())
    assert ([attempt.cut_off for attempt in run.attempts], run.cost) == (
        [None, cut_off, cut_off],
        4,
    )


def test_a_copy_after_a_kill_is_refused_until_the_original_has_been_opened(agentgym):
    with held("run", LIBRARY, *AGENT, "--trials", 3, "--max-cost", 10, dollars=4):
        pass
    shutil.copytree(".agentgym", "folder")
    copy = copied()
    for command in [
        ["merge", copy, "--ledger", "new.db"],
        ["report", "--ledger", copy],
        ["runs", "--ledger", copy],
    ]:
        assert "copy.db may lack trials" in agentgym(*command, status=2).stderr
    assert ag.load_run(ledger="folder/ledger.db").passed == 1

    with closing(sqlite3.connect(LEDGER)) as other_program:  # which removes the log as it closes
        assert other_program.execute("SELECT count(*) FROM trials").fetchall() == [(1,)]
    agentgym("runs")
    assert ag.load_run(ledger=copied("again.db")).passed == 1


def test_a_copy_is_refused_while_one_of_two_writers_goes_on():
    run = ag.evaluate(LIBRARY, "reference")
    going_on = Ledger(LEDGER)
    going_on.add_trial(going_on.add_run(run.spec), run.trials[0], run.spec)
    ag.evaluate(LIBRARY, "reference")
    assert len(Ledger(copied("whole.db")).runs()) == 3
    going_on.add_run(run.spec)
    with pytest.raises(ag.InputError, match="may lack trials"):
        Ledger(copied())

import json
import os
import socket
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from distributed import LocalCluster
from helpers import ANSWER, LIBRARY, RENEW, edit

import agentgym_eval as ag
from agentgym_eval.gate import gate
from agentgym_eval.runs import executors, workers

QUIET = {"ledger": None, "quiet": True}
# It kills its own process at the first deadly task, or at every one if the file `always` exists.
FRAGILE = f"""
import os, pathlib, signal

HERE = pathlib.Path(__file__).parent


async def agent(chat):
    print("Noise from the agent.")
    (HERE / f"pid-{{os.getpid()}}").touch()
    chat.record("m", 1, 1, cost=1)
    if "deadly" in chat.opening and ((HERE / "always").exists() or not (HERE / "killed").exists()):
        (HERE / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    await chat.call(**{RENEW})
    await chat.say({ANSWER!r})
"""


@pytest.fixture(scope="module")
def cluster():
    # Even without a dashboard Dask takes port 8787, which another test process may hold.
    free = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(2, 1, processes=True, silence_logs=50, **free) as running:
        yield running.scheduler_address


@pytest.fixture(params=["workers", "cluster"])
def elsewhere(request):
    return (
        {"workers": 2}
        if request.param == "workers"
        else {"cluster": request.getfixturevalue("cluster")}
    )


@pytest.fixture
def fragile(library):
    """A suite whose last task of twenty is deadly to the agent's process."""
    task = (library / "renew.yaml").read_text()
    for number in range(18):
        (library / f"safe{number}.yaml").write_text(
            task.replace("id: renew\n", f"id: safe{number}\n")
        )
    (library / "z.yaml").write_text(
        task.replace("id: renew\n", "id: z\n").replace("atlas", "deadly atlas")
    )
    Path("fragile.py").write_text(FRAGILE)
    return library


def test_a_trial_is_the_same_wherever_it_ran(elsewhere, desk):
    here, there = (
        ag.evaluate(desk, "flaky:0.5", trials=6, **QUIET, **where) for where in ({}, elsewhere)
    )
    assert 0 < here.passed < here.planned
    assert [replace(t, seconds=0) for t in here.trials] == [
        replace(t, seconds=0) for t in there.trials
    ]


@pytest.mark.slow
def test_a_lost_workers_trials_are_outages_that_are_played_again_and_counted(elsewhere, fragile):
    run = ag.evaluate(
        fragile,
        "fragile.py:agent",
        user="scripted",
        trials=2,
        concurrency=2,
        quiet=True,
        **elsewhere,
    )
    assert (run.passed, len(run.attempts)) == (40, 40 + run.replays)
    assert {(attempt.stop, attempt.cut_off) for attempt in run.replayed} == {("outage", "killed")}
    assert {"agent": {"input": 1, "output": 1, "cost": 1}} in [
        a.usage for a in run.replayed if a.task == "z"
    ]
    assert Path("killed").exists() and not Path(f"pid-{os.getpid()}").exists()
    assert len(list(Path().glob("pid-*"))) >= 2


@pytest.mark.slow
def test_a_trial_that_always_kills_its_worker_is_undecided_and_spares_its_batch(fragile):
    Path("always").touch()
    options = "--agent fragile.py:agent --user scripted --workers 2 --json"
    command = f"-m agentgym_eval run {fragile} {options}"
    done = subprocess.run([sys.executable, *command.split()], capture_output=True, timeout=120)
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"], report["failed"]) == (3, 19, 0)
    assert [(t["task"], "worker was lost" in t["reason"]) for t in report["unscored_trials"]] == [
        ("z", True)
    ]
    run = ag.load_run()
    assert [(a.stop, a.usage["agent"]["cost"]) for a in run.attempts if a.task == "z"] == [
        ("outage", 1),
        ("undecided", 1),
    ]
    assert run.complete
    assert b"Noise from the agent." in done.stderr
    for path in Path().glob("pid-*"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(path.name[4:]), 0)


def test_a_gate_keeps_its_workers_from_round_to_round(fragile):
    options = {"user": "scripted", "tasks": ["safe0", "safe1", "safe2"], "trials": 4, **QUIET}
    base = ag.evaluate(fragile, "reference", **options)
    verdict = gate(fragile, "fragile.py:agent", base, workers=2, **options)
    assert verdict.rounds > 1 and verdict.run.passed == verdict.trials == 3 * verdict.rounds
    pids = [int(path.name[4:]) for path in Path().glob("pid-*")]
    assert len(pids) in (1, 2)
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_closures_and_models_travel_and_a_batch_is_played_side_by_side(cluster, server):
    barrier, calls = threading.Barrier(4, timeout=30), [RENEW]

    async def agent(chat):
        await chat.call(**calls[0])
        await chat.say(ANSWER)

    def customer(request):
        if ANSWER not in str(request):
            return "Hello."  # a worker's first request goes alone
        barrier.wait()
        return "###STOP###"

    run = ag.evaluate(
        LIBRARY, agent, user=server.model("user", customer), trials=4, cluster=cluster, **QUIET
    )
    assert (run.passed, run.tokens["input"]) == (4, 800)


def test_a_worker_with_other_files_plays_nothing(cluster, fragile, monkeypatch):
    connect = workers.connect_to_cluster

    def edit_then_connect(*arguments):
        edit(*change)
        return connect(*arguments)

    monkeypatch.setattr(workers, "connect_to_cluster", edit_then_connect)
    for change in [
        (Path("fragile.py"), "Noise", "Sound"),
        (fragile / "renew.yaml", "says: 5", "says: [5]\n    - {says: 6, required: false}"),
        (fragile / "library.sql", "Maps", "Charts"),
    ]:
        with pytest.raises(ag.InputError, match=r"another version|has changed"):
            ag.evaluate(fragile, "fragile.py:agent", user="scripted", cluster=cluster, **QUIET)
        assert not list(Path().glob("pid-*")), change


def test_wrong_settings_are_named(monkeypatch):
    for options in [
        {"workers": 0},
        {"workers": "2"},
        {"workers": 10_000},
        {"workers": 2, "cluster": "tcp://127.0.0.1:1"},
    ]:
        with pytest.raises(ag.InputError, match="either a cluster, or workers"):
            ag.evaluate(LIBRARY, "reference", **QUIET, **options)
    lock = threading.Lock()
    with pytest.raises(ag.InputError, match=r"cannot be sent to a worker .* file.py:name"):
        ag.evaluate(LIBRARY, lambda chat: lock, user="scripted", workers=2, **QUIET)
    for address in ["http://127.0.0.1:1", "127.0.0.1:port"]:
        with pytest.raises(ag.InputError, match="cannot use the Dask cluster"):
            ag.evaluate(LIBRARY, "reference", cluster=address, **QUIET)
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    with (
        socket.socket() as closed,
        pytest.raises(ag.InputError, match="cannot use the Dask cluster"),
    ):
        closed.bind(("127.0.0.1", 0))
        ag.evaluate(LIBRARY, "reference", cluster=f"127.0.0.1:{closed.getsockname()[1]}", **QUIET)

"""A full disk and a read-only folder. The soak is perf/soak.py."""

import json
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers import DESK, LIBRARY

import agentgym_eval as ag

LEDGER = Path(".agentgym/ledger.db")
RUN = ["run", LIBRARY, "--agent", "reference"]


@contextmanager
def room_for(size):
    """Writes past this size of file fail, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        with patch.object(
            sys, "dont_write_bytecode", True
        ):  # Python would keep a cut-off .pyc file
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_write_that_fails_on_a_retry_keeps_the_earlier_attempt_and_a_resume_finishes(library):
    down = [True]

    async def agent(chat):
        if down[0]:
            raise ConnectionError("down")
        return "No. " * 50_000

    options = {"user": None, "trials": 3, "quiet": True}
    first = ag.evaluate(library, agent, **options)
    down[0] = False
    with room_for(150_000), pytest.raises(ag.InputError, match=r"cannot use the ledger.*disk"):
        ag.evaluate(library, agent, resume=first.id, **options)
    with closing(sqlite3.connect(LEDGER)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert (
            db.execute("SELECT stop, reason LIKE '%down' FROM trials").fetchall()[:3]
            == [("outage", 1)] * 3
        )
        assert db.execute("SELECT DISTINCT stop FROM trials").fetchall() == [("outage",)]
    assert ag.evaluate(library, agent, resume=first.id, **options).failed == 3


@pytest.mark.parametrize("command", [["baseline"], ["dataset"], ["export", "--content"]])
def test_a_full_disk_leaves_no_half_file_and_spares_the_old_one(agentgym, command):
    run = ag.evaluate(
        LIBRARY, "reference", trials=2, quiet=True
    )  # keeps the ledger open, so reading writes nothing
    old = {"out": "the old baseline"} if command == ["baseline"] else {}
    Path("files").mkdir()
    for name, text in old.items():
        Path("files", name).write_text(text)
    with room_for(100):
        refusal = agentgym(*command, run.id, "--out", "files/out", status=2).stderr
    assert "cannot write files/out" in refusal
    assert {file.name: file.read_text() for file in Path("files").iterdir()} == old


def test_output_to_a_full_disk_is_not_taken_for_a_failed_check():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "agentgym_eval", *RUN], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr.endswith(b"the output: No space left on device\n")) == (
        2,
        True,
    )


AS_A_USER = """
import ctypes, json, os, sys
from click.testing import CliRunner
from agentgym_command import main
if os.geteuid() == 0:  # without its capabilities, root is held to a file's mode
    assert ctypes.CDLL(None).prctl(28, 4, 0, 0, 0) == 0  # so that access() does not give them back
    header, capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, capabilities) == 0
commands = json.loads(sys.argv[1])
results = [CliRunner().invoke(main, command, catch_exceptions=False) for command in commands]
print(json.dumps([[result.exit_code, result.output] for result in results]))
"""


def test_in_a_read_only_folder_a_ledger_can_be_read_and_each_write_is_refused_by_name(tmp_path):
    subprocess.run([sys.executable, "-m", "agentgym_eval", *RUN], check=True, capture_output=True)
    reads = [["report"], ["show"], ["audit", DESK]]
    writes = [
        RUN,
        [*RUN, "--ledger", "new.db"],
        ["regrade"],
        ["init"],
        ["report", "--html", "r.html"],
    ]
    writes += [[command, "--out", "out"] for command in ["baseline", "dataset", "export"]]
    before = sorted(tmp_path.rglob("*"))
    for path in [tmp_path, *before]:
        path.chmod(0o555)
    done = subprocess.run(
        [sys.executable, "-c", AS_A_USER, json.dumps(reads + writes, default=str)],
        capture_output=True,
    )
    assert not done.stderr
    results = json.loads(done.stdout)
    assert [status for status, _ in results] == [0] * len(reads) + [2] * len(writes), results
    assert all("Error: cannot" in output for _, output in results[len(reads) :])
    assert sorted(tmp_path.rglob("*")) == before

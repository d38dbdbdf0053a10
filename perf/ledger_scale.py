"""Time `report` and `compare` in a ledger of 2,000 trials and in one of 200,000.

Run it with: python perf/ledger_scale.py

The commands run in this process, since starting Python would hide any difference.
"""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from click.testing import CliRunner

import agentgym_eval as ag
from agentgym_command import main

SIZES, TASKS, TRIALS = [2_000, 200_000], 20, 5


def fill(path, size):
    """Two real runs, among copies of the first."""
    tasks = [task.id for task in ag.load_suite("retail").tasks[:TASKS]]
    options = {"tasks": tasks, "trials": TRIALS, "ledger": path, "quiet": True}
    runs = [ag.evaluate("retail", agent, **options) for agent in ["flaky:0.1", "flaky:0.2"]]
    with closing(sqlite3.connect(path)) as db, db:
        columns = ", ".join(
            f'"{row[1]}"' for row in db.execute("PRAGMA table_info(trials)").fetchall()[2:]
        )
        for copy in range(size // runs[0].planned - 2):
            ids = f"copy-{copy}", runs[0].id
            db.execute("INSERT INTO runs SELECT ?, started, plan FROM runs WHERE id = ?", ids)
            db.execute(
                f"INSERT INTO trials (run, {columns}) SELECT ?, {columns} FROM trials "
                "WHERE run = ?",
                ids,
            )
        assert db.execute("SELECT count(*) FROM trials").fetchone() == (size,)
    return [run.id for run in runs]


def milliseconds(*arguments):
    times = []
    for _ in range(15):
        start = time.process_time()
        result = CliRunner().invoke(main, arguments)
        times.append(time.process_time() - start)
        assert result.exit_code == 0, result.output
    return 1000 * min(times)


if __name__ == "__main__":
    found = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            ledger = str(Path(folder) / "ledger.db")
            a, b = fill(ledger, size)
            commands = {"report RUN": ["report", a], "report": ["report"]}
            commands |= {"compare A B": ["compare", a, b], "compare A": ["compare", a]}
            for name, command in commands.items():
                found.setdefault(name, []).append(milliseconds(*command, "--ledger", ledger))
    for name, (small, large) in found.items():
        print(
            f"{name:<12} {small:6.1f} ms at {SIZES[0]:,}, {large:6.1f} ms at {SIZES[1]:,}: "
            f"{large / small:.2f} times"
        )
    sys.exit(any(large > 2 * small for small, large in found.values()))

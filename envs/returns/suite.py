"""The two sources of tasks: suites of the test kind, and the training stream."""

import itertools
import json
import random
import sqlite3
from pathlib import Path

from agentgym_eval import InputError

from .drawing import draw
from .task import Json, task_fields

_TURNS = (1, 4, 2, 4, 3, 4)
"""The levels take turns, so that half of a suite is at the top one."""
_PAIR_ONE_IN = 7
_HOLD_OUT_ONE_IN = 5
_MANIFEST = """\
name: returns-{seed}
version: "2"
domain: returns
generated: true
budgets: {{max_steps: 200}}
user_prompt: v1
"""


def write_suite(folder: Path, count: int, seed: int, difficulty: int | str | None = None) -> int:
    """Write `count` tasks of the test kind, at one difficulty or at all, and return the count."""
    if count < 1:
        raise InputError(f"a suite needs a count of at least 1, not {count}")
    if difficulty is not None and str(difficulty) not in ("1", "2", "3", "4"):
        raise InputError(f"a difficulty is 1, 2, 3 or 4, not {difficulty!r}")
    tasks: list[Json] = []
    for number, level in enumerate(itertools.cycle([int(difficulty)] if difficulty else _TURNS), 1):
        drawn = draw(f"{seed} {number}", level, "test")
        group = [task_fields(drawn)]
        if number % _PAIR_ONE_IN == 0 and len(tasks) + 2 <= count:
            group.append(task_fields(drawn._replace(rules=drawn.twin)))
            for task in group:
                task["tags"].append(f"pair:{number}")
        for task in group:
            task["split"] = "holdout" if number % _HOLD_OUT_ONE_IN == 0 else "test"
            task["tier"] = "capability" if level > 2 else "regression"
        tasks += group
        if len(tasks) == count:
            break
    random.Random(seed).shuffle(tasks)
    tasks.sort(key=lambda task: task["split"] == "holdout")
    lines = [
        json.dumps({"id": f"returns-{number:03}", **task}, separators=(",", ":"))
        for number, task in enumerate(tasks, 1)
    ]
    files = {
        "suite.yaml": _MANIFEST.format(seed=seed),
        "tasks.json": "[\n" + ",\n".join(lines) + "\n]\n",
    }
    for name, text in files.items():
        with (folder / name).open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    return count


class TrainingWorld:
    """Every task brings its own rules and records, so all the numbered worlds are alike."""

    def __init__(self, number: int) -> None:
        self._schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")

    def fill(self, connection: sqlite3.Connection) -> None:
        connection.executescript(self._schema)

    def task(self, seed: int, difficulty: int) -> Json:
        return task_fields(draw(str(seed), difficulty, "train"))

"""Arrange generated tasks as a suite, and write its files.

The world is written beside the tasks, since the code that made it may later give other records.
"""

import itertools
import json
import math
import random
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError
from ..message import Json

_SMOKE_TASKS = 20
_HOLD_OUT_ONE_IN = 5
_PLAIN_TASKS_FIRST = 3
_JSON_WIDTH = 200
_MANIFEST = """\
{name}
version: "2"
{domain}
seed: world.sql
generated: true
budgets: {{max_steps: 100}}
user_prompt: v1
"""


def arrange(groups: list[list[Json]], name: str, seed: int) -> list[Json]:
    """Shuffle single tasks and pairs into one list, and give them splits, a smoke tier and ids."""
    chance = random.Random(seed)
    chance.shuffle(groups)
    _assign_splits(groups)
    tasks = [task for group in groups for task in group]
    chance.shuffle(tasks)
    # People try a suite's first tasks first, so those are plain ones.
    plain = [task for task in tasks if task["split"] == "test" and _is_plain(task)]
    first = plain[:_PLAIN_TASKS_FIRST]
    tasks.sort(key=lambda task: (task["split"] == "holdout", task not in first))
    _choose_smoke_tier(tasks)
    return [{"id": f"{name}-{number:03}", **task} for number, task in enumerate(tasks, 1)]


def write(
    folder: Path, name: str, domain: str, tasks: list[Json], world: sqlite3.Connection
) -> None:
    """Write the three files of a suite. None of them may exist yet."""
    manifest = _MANIFEST.format(name=_yaml_line("name", name), domain=_yaml_line("domain", domain))
    files = {
        "suite.yaml": manifest,
        "tasks.json": _readable_json(tasks) + "\n",
        "world.sql": "".join(_dump(world)),
    }
    for file in files:
        if (folder / file).exists():
            raise InputError(f"{folder / file} already exists; write the suite to another folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def _assign_splits(groups: list[list[Json]]) -> None:
    """Hold out the first groups, so that both tasks of a pair are in one split."""
    room = sum(map(len, groups)) // _HOLD_OUT_ONE_IN
    for group in groups:
        split = "test"
        if len(group) <= room:
            split = "holdout"
            room -= len(group)
        for task in group:
            task["split"] = split


def _is_plain(task: Json) -> bool:
    """Whether the task asks for one change, with no twist."""
    first, *others = task["user"]["requests"]
    if others or first.keys() - {"ask", "mentions"}:
        return False
    return {"question", "hand-over", "refusal"}.isdisjoint(task["tags"])


def _choose_smoke_tier(tasks: list[Json]) -> None:
    """Move easy tasks to the smoke tier, each time the one that adds the most new tags."""
    easy = [task for task in tasks if task["split"] == "test" and task["tier"] == "regression"]
    covered: set[str] = set()

    def new_tags(task: Json) -> int:
        return sum(tag not in covered and not tag.startswith("pair:") for tag in task["tags"])

    for _ in range(min(_SMOKE_TASKS, len(easy) // 2)):
        best = max(easy, key=new_tags)
        best["tier"] = "smoke"
        covered.update(best["tags"])
        easy.remove(best)


def _yaml_line(key: str, value: str) -> str:
    return yaml.safe_dump({key: value}, allow_unicode=True, width=math.inf).rstrip("\n")


def _readable_json(value: Any, indent: str = "") -> str:
    """Return JSON that is broken into lines only where they would be long."""
    flat = json.dumps(value)
    if len(flat) <= _JSON_WIDTH or not isinstance(value, dict | list):
        return flat
    inner = indent + " "
    if isinstance(value, list):
        lines = [inner + _readable_json(item, inner) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    lines = [
        f"{inner}{json.dumps(str(key))}: {_readable_json(item, inner)}"
        for key, item in value.items()
    ]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _dump(connection: sqlite3.Connection) -> Iterator[str]:
    """Yield SQL with one INSERT a table, which loads several times faster than one a row."""
    for insert, statements in itertools.groupby(connection.iterdump(), _start_of_insert):
        if insert:
            rows = [row.removeprefix(f"{insert} VALUES").removesuffix(";") for row in statements]
            yield f"{insert} VALUES\n" + ",\n".join(rows) + ";\n"
        else:
            yield from (f"{statement}\n" for statement in statements)


def _start_of_insert(statement: str) -> str:
    """Return `INSERT INTO "table"` for a row of a dump, and "" for any other statement."""
    if not statement.startswith('INSERT INTO "'):
        return ""
    return statement.partition(" VALUES(")[0]

"""Write generated tasks as a suite, with their world beside them, since Faker's output changes between releases."""

import itertools
import json
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from .cases import Json
from .generator import DIFFICULTIES, Generator

SMOKE, HOLD_OUT_EVERY, OPENERS = 20, 5, 3
_WIDTH = 200
_MANIFEST = """\
name: {name}
version: "1"
domain: {domain}
seed: world.sql
generated: true
budgets: {{max_steps: 100}}
user_prompt: v1
"""


def write_suite(generator: Generator, folder: Path, count: int, seed: int) -> int:
    world = generator.make_world(min(30 + count // 8, 2000), seed)
    tasks = _arranged(generator, list(_groups(generator, world, count, seed)), seed)
    files = {
        "suite.yaml": _MANIFEST.format(name=f"{generator.name}-{seed}", domain=generator.name),
        "tasks.json": _readable(tasks) + "\n",
        "world.sql": "".join(_dump(generator, world)),
    }
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
    return len(tasks)


def _groups(generator: Generator, world: Any, count: int, seed: int) -> Iterator[list[Json]]:
    """Single tasks and pairs. The families take turns to lead, and each goes through the difficulties."""
    leads = generator.leads
    for number in itertools.count():
        lap, place = divmod(number, len(leads))
        lead = leads[place]
        difficulty = max(DIFFICULTIES[(lap + place) % len(DIFFICULTIES)], 1 if lead.alone else 2)
        sides = [True, False] if lead.paired and count > 1 else [True]
        group = [
            generator.task(world, f"suite {seed} {number}", difficulty, lead, allowed)
            for allowed in sides
        ]
        for task in group:
            task["tags"] += [f"pair:{number}"] if len(group) == 2 else []
            task |= {
                "tier": "capability" if difficulty > 2 else "regression",
                "weight": (1 + difficulty) / 2,
            }
        yield group
        count -= len(group)
        if count <= 0:
            return


def _arranged(generator: Generator, groups: list[list[Json]], seed: int) -> list[Json]:
    """With splits, the smoke tier and ids. A pair stays in one split, and is shuffled apart."""
    chance, total = random.Random(seed), sum(map(len, groups))
    chance.shuffle(groups)
    held = 0
    for group in groups:
        holds = held + len(group) <= total // HOLD_OUT_EVERY
        held += len(group) if holds else 0
        for task in group:
            task["split"] = "holdout" if holds else "test"
    tasks = [task for group in groups for task in group]
    chance.shuffle(tasks)
    openers = [task for task in tasks if task["split"] == "test" and _is_plain(task)][:OPENERS]
    tasks.sort(key=lambda task: (task["split"] == "holdout", task not in openers))
    easier = [task for task in tasks if (task["split"], task["tier"]) == ("test", "regression")]
    covered: set[str] = set()
    for _ in range(min(SMOKE, len(easier) // 2)):
        # Whichever adds the most that the tier lacks.
        best = max(
            easier,
            key=lambda task: sum(
                t not in covered for t in task["tags"] if not t.startswith("pair:")
            ),
        )
        best["tier"] = "smoke"
        covered.update(best["tags"])
        easier.remove(best)
    return [{"id": f"{generator.name}-{number:03}", **task} for number, task in enumerate(tasks, 1)]


def _is_plain(task: Json) -> bool:
    """One change, with no twist. People try a suite's first tasks first."""
    first, *others = task["user"]["requests"]
    return (
        not others
        and first.keys() == {"ask", "mentions"}
        and not {"question", "hand-over"} & set(task["tags"])
    )


def _readable(value: Any, indent: str = "") -> str:
    """JSON that is broken into lines only where they would be long."""
    flat, inner = json.dumps(value), indent + " "
    if len(flat) <= _WIDTH or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _readable(item, inner) for item in value) + f"\n{indent}]"
    return (
        "{\n"
        + ",\n".join(f'{inner}"{k}": {_readable(v, inner)}' for k, v in value.items())
        + f"\n{indent}}}"
    )


def _dump(generator: Generator, world: Any) -> Iterator[str]:
    """SQL with one INSERT for each table, which loads several times faster than one for each row."""
    with closing(sqlite3.connect(":memory:")) as connection:
        generator.fill(connection, world)
        for start, lines in itertools.groupby(
            connection.iterdump(), lambda line: line.partition(" VALUES(")[0]
        ):
            rows = [line.removeprefix(f"{start} VALUES").removesuffix(";") for line in lines]
            yield (
                f"{start} VALUES\n" + ",\n".join(rows) + ";\n"
                if start.startswith("INSERT")
                else f"{start}\n"
            )

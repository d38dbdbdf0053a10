"""The task generator, on a domain that has nothing to do with the bundled ones."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import agentgym_eval as ag
from agentgym_eval.generator import Case, Generator, call

DOMAIN = '''
import agentgym_eval as ag

house = ag.Domain("house", policy="Switch lamps on, unless they are broken.")

@house.tool
def look(db, room: str) -> list[dict]:
    """Look at a room's lamp."""
    return list(db.query("SELECT * FROM lamps WHERE room = ?", [room]))

@house.tool(writes=True)
def switch_on(db, room: str) -> str:
    """Switch a room's lamp on."""
    db.execute("UPDATE lamps SET lit = 1 WHERE room = ?", [room])
    return "It is on."

@house.tool(hands_over=True)
def call_electrician(db, why: str) -> str:
    """Hand over to an electrician."""
    return "Called."
'''
SCHEMA = """
CREATE TABLE lamps (room TEXT PRIMARY KEY, watts INTEGER, lit INTEGER, broken INTEGER);
CREATE TABLE log (room TEXT PRIMARY KEY);
CREATE TRIGGER logged AFTER UPDATE OF lit ON lamps BEGIN REPLACE INTO log VALUES(new.room); END;
"""


def make_world(size, seed):
    chance = random.Random(seed)
    return {f"Ann's room {number}": chance.randint(200, 900) for number in range(size)}


def fill(connection, world):
    connection.executescript(SCHEMA)
    connection.executemany("INSERT INTO lamps VALUES (?, ?, 0, 0)", world.items())


def pick_room(case):
    room = case.pick(case.world)
    case.take(room)
    case.justify("look", room=room)
    return room


def light(case):
    room = pick_room(case)
    case.ask(f"[Please light|Light] {room}.")
    if case.request.allowed:
        case.change("I will switch it on.", call("switch_on", room=room))
    else:
        case.set_row("lamps", "broken = 1", room=room)
        case.refuse("the lamp is broken")


def watts(case):
    room = pick_room(case)
    case.ask(f"How strong is the lamp in {room}?")
    case.tell(str(case.world[room]), f"It has {case.world[room]} watts.")
    case.act()


def sparks(case):
    case.ask("There are sparks.")
    case.hand_over(why="sparks")


def whole_house(case):
    case.take("house")
    light(case)


class Resident(Case):
    hand_over_tool = "call_electrician"


def house(**options):
    generator = Generator("house", make_world, fill, **options)
    generator.family(paired=True)(light)
    generator.family()(watts)
    return generator


GENERATOR = house()
training_world = GENERATOR.training


def write(generator, folder="suite", count=24, seed=3):
    Path("my #1 house.py").write_text(DOMAIN)
    assert generator.write_suite(folder, count, seed, "../my #1 house.py:house") == count
    return json.loads(Path(folder, "tasks.json").read_text())


def test_a_suite_for_an_own_domain_passes_its_audit_and_fails_an_idle_agent():
    tasks = write(house())
    assert ag.audit_suite("suite") == ag.audit_suite("suite", split="holdout") == []
    assert Counter(task["split"] for task in tasks) == {"test": 20, "holdout": 4}
    assert {len(task["user"]["requests"]) for task in tasks} == {1, 2}
    assert not any("never_call" in json.dumps(task) for task in tasks)
    options = {"user": "scripted", "trials": 1, "ledger": None, "judge": False}
    assert ag.evaluate("suite", "reference", **options).passed == 20
    assert ag.evaluate("suite", lambda chat: "No.", **options).failed == 20


def test_the_files_depend_only_on_the_seed():
    assert write(house(), "a") == write(house(), "b") != write(house(), "c", seed=4)
    assert Path("a/world.sql").read_text() == Path("b/world.sql").read_text()


def test_a_pair_differs_in_the_deciding_fact_and_stays_in_one_split():
    pairs = {}
    for task in write(house(max_difficulty=1)):
        if task["tags"][-1].startswith("pair:"):
            pairs.setdefault(task["tags"][-1], []).append(task)
    assert len(pairs) == 8
    for first, second in pairs.values():
        assert (first["user"], first["split"]) == (second["user"], second["split"])
        assert ("setup" in first) != ("setup" in second)


def test_a_hand_over_comes_last_and_is_forbidden_elsewhere():
    generator = house(case=Resident)
    generator.family(alone=False)(sparks)
    tasks = write(generator)
    assert {"hand-over" in task["tags"] for task in tasks} == {True, False}
    for task in tasks:
        forbidden = {"never_call": "call_electrician"} in task["graders"]["trajectory"]
        assert forbidden == ("hand-over" not in task["tags"])
        assert forbidden or task["reference"][-1] == call("call_electrician", why="sparks")
    assert ag.audit_suite("suite") == []


@pytest.mark.parametrize("hook", ["generate", "training"])
def test_an_own_domain_gets_endless_training_tasks(hook, agentgym):
    source = f"{__file__}:GENERATOR" if hook == "generate" else f"{__file__}:training_world"
    Path("house.py").write_text(DOMAIN.replace('"house",', f'"house", {hook}={source!r},'))
    if hook == "generate":
        agentgym("generate", "house.py:house", "--count", "6", "--out", "suite")
    else:
        GENERATOR.write_suite("suite", 6, 1, "../house.py:house")
    run = ag.evaluate("suite", "reference", user="scripted", split="train", judge=False)
    assert run.passed == run.planned == 100
    assert run.trials[0].task.startswith("house-train-")


def test_a_training_task_is_about_its_own_world():
    world = house().training(2)
    task = world.task(5, 4)
    assert task == house().training(2).task(5, 4)
    assert "difficulty:2" in task["tags"]
    with closing(sqlite3.connect(":memory:")) as connection:
        world.fill(connection)
        lamps = dict(connection.execute("SELECT room, watts FROM lamps"))
    looked_at = [
        step["arguments"]["room"] for step in task["reference"] if step.get("name") == "look"
    ]
    (fact,) = task["graders"]["outcome"][1]["says"]
    assert int(fact) in [lamps[room] for room in looked_at]


@pytest.mark.parametrize(
    ("families", "message"),
    [
        ([], "has no family"),
        ([lambda case: case.act()], "asks for nothing"),
        ([lambda case: case.ask("Hello?")], "unanswered"),
        ([lambda case: case.need(False)], "fits the family"),
        ([whole_house, lambda case: whole_house(case)], "lower max_difficulty"),
        ([sparks], "needs a hand_over_tool"),
    ],
)
def test_a_mistake_in_the_families_is_named(families, message):
    generator = Generator("house", make_world, fill)
    for family in families:
        generator.family()(family)
    with pytest.raises(ag.InputError, match=message):
        write(generator)
    assert not Path("suite").exists()


def test_an_existing_suite_is_not_overwritten():
    tasks = write(house())
    with pytest.raises(ag.InputError, match="already exists"):
        write(house(), seed=4)
    assert json.loads(Path("suite/tasks.json").read_text()) == tasks
    with pytest.raises(ag.InputError, match="at least 1"):
        write(house(), "empty", count=0)

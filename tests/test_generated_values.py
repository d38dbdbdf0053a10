"""A task's clock, and end states with timestamps and random ids."""

import asyncio
import json
import random
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

import agentgym_eval as ag
from agentgym_eval._util import clock
from agentgym_eval.message import Call, Message
from agentgym_eval.trial import Stop

DAY = 86400
NOON = datetime(2031, 3, 12, 12, 0, 7, 250000, UTC).timestamp()
HEAD = """
import json, random, secrets, time, uuid
from datetime import UTC, date, datetime, timedelta
import agentgym_eval as ag
"""
SEED = """
CREATE TABLE notes (id TEXT PRIMARY KEY, title, value);
CREATE TABLE links (note, label);
CREATE TABLE loans (id INTEGER PRIMARY KEY, due, seen);
INSERT INTO loans VALUES (1, '2031-03-15', '2020-01-01 10:00:00');
"""
PUT = {
    "sql": 'db.execute("INSERT INTO notes VALUES (?, ?, ?)", [title, title, {}])',
    "object": 'state["notes"][title] = {{"title": title, "value": {}}}',
}


class Calendar:
    """Sets the machine's clock, for us and for the tools of these tests."""

    def __init__(self, monkeypatch):
        self.time = NOON
        calendar = self

        class Moved(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.fromtimestamp(calendar.read(), tz)

        self.datetime = Moved
        monkeypatch.setattr(time, "time", self.read)  # which date.today() follows
        monkeypatch.setattr(clock, "datetime", Moved)

    def read(self):
        self.time += 0.0001
        return self.time


@pytest.fixture
def calendar(monkeypatch):
    return Calendar(monkeypatch)


def load(tools, reference, kind="sql", seed=SEED, options="", calendar=None, **fields):
    folder = Path(f"suite{len(list(Path().iterdir()))}")
    folder.mkdir()
    world = 'seed="seed.sql"' if kind == "sql" else 'state=lambda: {"notes": {}, "links": []}'
    code = f"{HEAD}d = ag.Domain('d', {world}{options})\n"
    for signature, body in tools.items():
        code += f'@d.tool(writes=True)\ndef {signature}:\n    "A tool."\n    {body}\n'
    (folder / "seed.sql").write_text(seed)
    (folder / "d.py").write_text(code)
    calls = [{"name": name, "arguments": arguments} for name, arguments in reference]
    task = {"id": "t", "domain": "d.py:d", "user": "Hi", "reference": calls}
    (folder / "t.json").write_text(
        json.dumps(task | {"graders": {"outcome": ["matches_reference"]}} | fields)
    )
    task = ag.load_suite(folder).tasks[0]
    if calendar:
        next(iter(task.domain.tools.values())).function.__globals__["datetime"] = calendar.datetime
    return task


def putting(expression, kind, days=14, **more):
    first = "db" if kind == "sql" else "state"
    tools = {f"put({first}, title: str, days: int)": PUT[kind].format(expression)}
    return load(tools, [("put", {"title": "a", "days": days})], kind, **more)


def play(task, *calls, wait=lambda: None):
    """A trial. An argument that is a number in a list stands for the result of that call."""
    world, messages, began = task.start.fork(), [], time.time()
    for name, arguments in calls:
        wait()
        results = [message.text for message in messages[1::2]]
        call = Call.of(
            name, {k: results[v[0]] if isinstance(v, list) else v for k, v in arguments.items()}
        )
        messages += [
            Message("assistant", calls=(call,)),
            asyncio.run(task.fixture.run(call, world, "agent")),
        ]
    wait()
    changes = world.changes(task.start)
    return ag.Trial(
        "t", 0, Stop.AGENT_STOP, tuple(messages), changes, span=(began, time.time()), world=world
    )


def put(days, title="a"):
    return "put", {"title": title, "days": days}


def passes(task, trial):
    return asyncio.run(task.grade(trial)).passed


def differs(task, trial):
    return task.expected.differences(asyncio.run(task.expected.target()), trial.changes, trial.span)


def digest(task):
    return asyncio.run(task.expected.digest())


@pytest.mark.parametrize(
    "stored",
    [
        '{"password_hash": secrets.token_hex(16)}',
        '{"code": f"SAVE{amount}{secrets.token_hex(4).upper()}"}',
        '{"price": round(amount * random.uniform(1.08, 1.09), 4)}',
    ],
)
def test_chance_does_not_hide_a_wrong_argument(stored):
    task = load(
        {"set(state, amount: int)": f'state["notes"]["a"] = {stored}'},
        [("set", {"amount": 10})],
        "object",
    )
    trials = [play(task, ("set", {"amount": amount})) for amount in [10, 90]]
    assert [passes(task, trial) for trial in trials] == [True, None]


@pytest.mark.parametrize("field", ["pw", "stored"])
@pytest.mark.parametrize(
    ("calls", "verdict"),
    [
        ([("ben", "two"), ("ada", "one")], True),
        ([("ada", "two"), ("ada", "one"), ("ben", "two")], True),
        ([("ada", "ada"), ("ben", "two")], None),
        ([("ada", "one!"), ("ben", "two")], None),
        ([("ada", "two"), ("ben", "one")], None),
        ([("ada", "one"), ("ben", "two"), ("ada", "two")], None),
    ],
)
def test_a_hash_does_not_hide_an_argument_that_the_reference_gives_elsewhere(field, calls, verdict):
    def setting(pairs):
        return [("set", {"name": name, "word": word}) for name, word in pairs]

    body = f'state["notes"][name] = {{"{field}": secrets.token_hex(32), "at": str(ag.now())}}'
    reference = setting([("ada", "one"), ("ben", "two")])
    task = load({"set(state, name: str, word: str)": body}, reference, "object")
    assert passes(task, play(task, *setting(calls))) is verdict


def test_a_random_code_leaves_room_for_another_route():
    tools = {
        "new(state, a: str)": 'state["notes"]["n"] = {"a": a, "code": secrets.token_hex(6) + "Z"}',
        "amend(state, a: str)": 'state["notes"]["n"]["a"] = a',
    }
    task = load(tools, [("new", {"a": "x"}), ("amend", {"a": "y"})], "object")
    assert passes(task, play(task, ("new", {"a": "y"})))


@pytest.mark.parametrize(
    ("text", "verdict"),
    [('{"b": 2, "a": 1}', True), ('{"b":1,"a":2}', False), ('{\n"a":1,"b":2}', False)],
)
def test_the_order_of_keys_in_json_text_is_no_difference(text, verdict):
    tools = {"set(db, text: str)": "db.execute('UPDATE loans SET seen = ?', [text])"}
    task = load(tools, [("set", {"text": '{"a":1,"b":2}'})])
    assert passes(task, play(task, ("set", {"text": text}))) is verdict


def test_the_references_own_call_passes_whatever_a_tool_draws():
    body = (
        'state["notes"]["a"] = {"owner": DICE.choice(["Tom", "Alexander"])}\n'
        "DICE = random.Random(1)"
    )
    task = load({"assign(state, note: str)": body}, [("assign", {"note": "a"})], "object")
    assert all(passes(task, play(task, ("assign", {"note": "a"}))) for _ in range(20))


OFFSETS = [
    "(date.today() + timedelta(days)).isoformat()",
    "(datetime.now() + timedelta(days)).isoformat()",
    "(datetime.now(UTC) + timedelta(days)).isoformat(timespec='seconds')",
    "(datetime.now() + timedelta(days)).strftime('%Y-%m-%d %H:%M')",
    "time.time() + days * 86400",
    "int(time.time()) + days * 86400",
    "int(time.time() * 1000) + days * 86400000",
    "f'Due {date.today() + timedelta(days):%A, %B %d, %Y}, as of {datetime.now():%H:%M:%S}.'",
    "f'INV-{datetime.now() + timedelta(days):%Y%m%d}-{secrets.token_hex(4)}'",
    "json.dumps({'id': str(uuid.uuid4()), 'until': [str(datetime.now() + timedelta(days))]})",
    "(ag.now() + timedelta(days)).isoformat()",
    "(ag.now() + timedelta(days)).strftime('%d/%m/%Y')",
]


@pytest.mark.parametrize("kind", ["sql", "object"])
@pytest.mark.parametrize("expression", OFFSETS)
def test_a_date_counts_by_its_offset_for_a_slow_agent_and_days_later(calendar, expression, kind):
    def slowly():
        calendar.time += 100

    task = putting(expression, kind, calendar=calendar)
    first = digest(task)
    trials = {days: play(task, put(days), wait=slowly) for days in (7, 14, 21)}
    for later in (
        0,
        7 * DAY + 4000,
        400 * DAY,
    ):  # after a week, the trial of 21 days has today + 14
        calendar.time += later
        assert {days: passes(task, trial) for days, trial in trials.items()} == {
            7: False,
            14: True,
            21: False,
        }
        assert {days: not differs(task, trial) for days, trial in trials.items()} == {
            7: False,
            14: True,
            21: False,
        }
        assert [passes(task, replace(trials[days], span=None)) for days in (7, 14)] == [False, True]
        assert digest(putting(expression, kind, calendar=calendar)) == first
    assert digest(putting(expression, kind, 7, calendar=calendar)) != first
    assert asyncio.run(task.expected.end_state(trials[7])).changes(task.start)


@pytest.mark.parametrize("today", ["date.today()", "ag.now().date()"])
@pytest.mark.parametrize("seconds_left", [50, 150])
def test_across_midnight_a_day_more_or_less_still_fails(calendar, today, seconds_left):
    def slowly():
        calendar.time += 100

    task = putting(f"str({today} + timedelta(days))", "sql", calendar=calendar)
    for days in (13, 14, 15):
        calendar.time = NOON // DAY * DAY + DAY - seconds_left
        asyncio.run(task.expected.target())
        assert passes(task, play(task, put(days), wait=slowly)) is (days == 14)


@pytest.mark.parametrize("now", ["datetime.now()", "ag.now()"])
def test_a_constant_date_near_today_is_no_offset(calendar, now):
    tools = {
        "renew(db, days: int)": "db.execute('UPDATE loans SET due = date(due, ?), seen = ?', "
        f"[f'+{{days}} days', str({now})])",
        "book(db, day: str)": "db.execute('INSERT INTO links VALUES (1, ?)', [day])",
    }

    def steps(days, day):
        return [("renew", {"days": days}), ("book", {"day": day})]

    task = load(tools, steps(14, "2031-03-20"), calendar=calendar)
    first = digest(task)
    trials = [
        play(task, *steps(*each))
        for each in [(14, "2031-03-20"), (13, "2031-03-20"), (14, "2031-03-19")]
    ]
    calendar.time += DAY
    assert [passes(task, trial) for trial in trials] == [True, False, False]
    assert [not differs(task, trial) for trial in trials] == [True, False, False]
    assert digest(task) == first


@pytest.mark.parametrize("now", ["datetime.now()", "ag.now()"])
def test_a_fee_that_depends_on_the_weekday_moves_the_digest_and_no_verdict(calendar, now):
    task = putting(f"days + {now}.weekday()", "sql", calendar=calendar)
    first = digest(task)
    right, wrong, lucky = (play(task, put(days)) for days in (14, 13, 15))
    calendar.time += DAY
    assert digest(task) != first
    assert [passes(task, right), passes(task, wrong)] == [True, False]
    # This one has today's fee. What a tool would have done yesterday, only our own clock can show.
    assert passes(task, lucky) is (False if now == "ag.now()" else None)


IDS = [
    "str(uuid.uuid4())",
    "secrets.token_urlsafe(12)",
    "f'T-{uuid.uuid4().hex[:8]}'",
    "str(random.getrandbits(40))",
]


@pytest.mark.parametrize("kind", ["sql", "object"])
@pytest.mark.parametrize("new_id", IDS)
def test_random_ids_may_be_any_but_links_must_hold(new_id, kind):
    if kind == "sql":
        tools = {
            "add(db, title: str)": f"id = {new_id}; "
            "db['notes'].insert(dict(id=id, title=title)); return id",
            "link(db, title: str, label: str)": "db.execute("
            "'INSERT INTO links SELECT ? || id, ? FROM notes "
            "WHERE title = ?', ['see https://x.test/n/', label, title])",
            "tie(db, id: str, label: str)": "db['links'].insert("
            "dict(note=f'see https://x.test/n/{id}', label=label))",
        }
    else:
        tools = {
            "add(state, title: str)": f"id = {new_id}; "
            "state['notes'][id] = dict(title=title); return id",
            "link(state, title: str, label: str)": "[tie(state, id, label) "
            "for id, note in state['notes'].items() if note['title'] == title]",
            "tie(state, id: str, label: str)": "state.setdefault(id, {})[label] = "
            "{'of': {id: {id, 'x'}}}",
        }
    adds = [("add", {"title": title}) for title in "abc"]
    reference = [
        *adds,
        ("link", {"title": "a", "label": "x"}),
        ("link", {"title": "b", "label": "y"}),
    ]
    task = load(tools, reference, kind)

    def ties(*positions):
        return [
            ("tie", {"id": [at], "label": label})
            for at, label in zip(positions, "xy", strict=False)
        ]

    chance = random.Random(0)
    for _ in range(5):
        order = chance.sample(adds, 3)
        a, b, c = map(order.index, adds)
        right = play(task, *order, *ties(a, b))
        assert passes(task, right)
        assert len(asyncio.run(task.expected.end_state(right)).changes(task.start)) == len(
            right.changes
        )
        for wrong in [ties(b, a), ties(a, a), ties(a, c), ties(a), [*ties(a, b), adds[0]]]:
            assert passes(task, play(task, *order, *wrong)) is False
    assert len({digest(load(tools, reference, kind)) for _ in range(3)}) == 1
    assert digest(
        load(tools, [*reference[:4], ("link", {"title": "a", "label": "y"})], kind)
    ) != digest(task)

    some = [Call.of(*call) for call in reference[:2]]
    expected, actual = (
        asyncio.run(task.expected.changes_after(some)),
        play(task, *reference[:2]).changes,
    )
    assert not task.expected.differences(expected, actual)
    assert not task.expected.differences(expected[:1], actual[:1])
    assert task.expected.differences(expected[:1], actual[1:])


def test_many_equal_rows_are_paired_and_one_too_few_is_named():
    tools = {
        "add(db, count: int)": "[db['notes'].insert(dict(id=str(uuid.uuid4()), title='x')) "
        "for _ in range(count)]"
    }
    task = load(tools, [("add", {"count": 100})])
    assert not differs(task, play(task, ("add", {"count": 100})))
    assert len(differs(task, play(task, ("add", {"count": 99})))) == 1


@pytest.mark.parametrize(
    "value", ["CURRENT_TIMESTAMP", "julianday()", "hex(randomblob(9))", "random()"]
)
def test_a_generated_value_that_is_left_null_or_unchanged_fails(value):
    tools = {
        "stamp(db)": f"db.execute('UPDATE loans SET due = 1, seen = {value}')",
        "clear(db)": "db.execute('UPDATE loans SET due = 1, seen = NULL')",
        "leave(db)": "db.execute('UPDATE loans SET due = 1')",
    }
    old = (
        "'2020-01-01 10:00:00'"
        if value == "CURRENT_TIMESTAMP"
        else f"substr({value}, 1, 0) || '{'A' * 18}'"
    )
    task = load(tools, [("stamp", {})], seed=SEED.replace("'2020-01-01 10:00:00'", old))
    assert passes(task, play(task, ("stamp", {})))
    for name in ("clear", "leave"):
        (line,) = asyncio.run(task.expected.compare(play(task, (name, {}))))
        assert line.startswith("loans[id=1].seen: expected ")


def test_the_seeds_own_stamps_and_ids_do_not_count():
    def loaded(stamp):
        seed = SEED.replace("'2020-01-01 10:00:00'", f"'{stamp} ' || hex(randomblob(4))")
        return load(
            {"pay(db, n: int)": "db.execute('UPDATE loans SET due = ?', [n])"},
            [("pay", {"n": 1})],
            seed=seed,
        )

    then, now = loaded("2026-01-01 10:00:01"), loaded("2026-01-09 11:30:02")
    assert [passes(now, play(then, ("pay", {"n": n}))) for n in (1, 2)] == [True, False]
    assert digest(then) == digest(now)


def test_the_digest_respects_ignore_and_is_empty_without_an_expected_state():
    ignoring = {"options": ", ignore=['notes.value']"}
    assert digest(putting("days", "sql", 1, **ignoring)) == digest(
        putting("days", "sql", 2, **ignoring)
    )
    assert digest(putting("days", "sql", 1)) != digest(putting("days", "sql", 2))
    assert digest(putting("days", "sql", options=", open_ended=True")) == ""
    assert digest(putting("1 / 0", "sql", skip_failed_reference=True)) == ""


def test_a_reference_that_needs_a_generated_id_is_refused_with_the_reason():
    tools = {
        "add(db)": "db['notes'].insert(dict(id=uuid.uuid4().hex))",
        "close(db, id: str)": "raise ag.ToolError('no such note')",
    }
    with pytest.raises(
        ag.InputError, match=r"no such note\. An earlier call makes an id that is new each time"
    ):
        asyncio.run(load(tools, [("add", {}), ("close", {"id": "3f9a"})]).expected.target())


def test_a_right_trial_of_a_plain_task_takes_no_second_play():
    task = putting("globals().setdefault('calls', []).append(1)", "sql")
    assert passes(task, play(task, put(14)))
    assert len(task.domain.tools["put"].function.__globals__["calls"]) == 2


def test_now_is_the_time_of_tools_sql_setup_and_graders():
    seed = f"""{SEED}
    CREATE TABLE log (what, at DEFAULT CURRENT_TIMESTAMP, day AS (date(at)));
    CREATE INDEX by_month ON log (strftime('%m', at));
    CREATE TRIGGER note AFTER UPDATE ON loans BEGIN
        INSERT INTO log (what) VALUES (date('now', '+1 day')); END;"""
    query = (
        "SELECT current_date, current_time, datetime(), strftime('%s'), "
        "julianday('NOW'), date(2451545)"
    )
    row = ["2001-02-03", "03:00:00", "2001-02-03 03:00:00", "981169200", 2451943.625, "2000-01-01"]
    checks = [
        {"sql": query, "expect": [row]},
        {"sql": "SELECT what, at FROM log", "expect": [["2001-02-04", "2001-02-03 03:00:00"]] * 2},
        {
            "sql": "SELECT due, seen FROM loans",
            "expect": [["2001-02-03", "2001-02-03T04:00:00+01:00"]],
        },
    ]
    tools = {"see(db)": "db.execute('UPDATE loans SET seen = ?', [ag.now().isoformat()])"}
    fields = {
        "setup": "UPDATE loans SET due = date('now')",
        "graders": {"outcome": ["matches_reference", *checks]},
    }
    task = load(tools, [("see", {})], seed=seed, now="2001-02-03T04:00+01:00", **fields)
    trial = play(task, ("see", {}))
    assert passes(task, trial)
    with trial.state() as db:
        assert (db.execute("SELECT date()").fetchone(), ag.now().year) == (("2001-02-03",), 2001)

    unset = load(tools, [("see", {})], seed=seed, **fields)
    with unset.start.fork().open() as db:
        assert db.execute("SELECT date() > '2020'").fetchone() == (1,)
    assert abs(ag.now().timestamp() - time.time()) < 60
    assert (unset.version, unset.start_version) != (task.version, task.start_version)
    with pytest.raises(ag.InputError, match="now: 'Monday' is not a time"):
        load(tools, [], now="Monday")


@pytest.mark.parametrize(
    ("query", "expect", "passed"),
    [
        ("SELECT '94110'", 94110, True),
        ("SELECT '1.5'", 1.5, True),
        ("VALUES ('10'), ('x'), ('9'), (2)", [9, 2, "x", 10], True),
        ("SELECT '094110'", 94110, False),
        ("SELECT '94110.0'", 94110, False),
        ("SELECT '1'", True, False),
        ("SELECT 94110", "94110", False),
        ("SELECT '1.10'", 1.1, None),
    ],
)
def test_a_bare_number_in_a_sql_check_matches_the_text_that_spells_it(query, expect, passed):
    task = putting("1", "sql", graders={"outcome": [{"sql": query, "expect": expect}]})
    assert passes(task, play(task)) is passed

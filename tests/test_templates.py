"""Tasks made from rows with `for_each`, and how the statistics count them."""

import re

import numpy as np
import pytest
import yaml

import agentgym_eval as ag
from agentgym_eval.gate.checks import Alarm, Checks, Criteria
from agentgym_eval.report.comparison import compare
from agentgym_eval.stats import paired, pass_hat
from agentgym_eval.suites import templates
from agentgym_eval.worlds.postgres import Postgres

ODD = [
    "O'Hara'); DELETE FROM people; --",
    "a\\",
    "100% ? $1 %s",
    "{{id}}",
    "(.*",
    "007",
    "x\n\\q\né",
]
SCHEMA = "CREATE TABLE people (id integer PRIMARY KEY, name text, owed integer, note text);"


def seed(names):
    rows = [f"({id}, '{name.replace(chr(39), chr(39) * 2)}', -5, NULL)" for id, name in names]
    return f"{SCHEMA} INSERT INTO people VALUES {', '.join(rows)};"


@pytest.fixture
def build(tmp_path):
    def build(names=((1, "Ann"), (2, "Bo")), world=None, **fields):
        path = tmp_path / f"seed{len(list(tmp_path.glob('*.sql')))}.sql"
        path.write_text(seed(names))
        domain = ag.Domain("people", policy="Help.", seed=path, world=world)

        @domain.tool
        def greet(db, id: int, name: str) -> str:
            """Greet somebody."""
            return name

        task = {
            "id": "greet-{{id}}",
            "for_each": "SELECT * FROM people",
            "user": "I am {{ name }}.",
            "reference": [{"name": "greet", "arguments": {"id": "{{id}}", "name": "{{name}}"}}],
            "graders": [{"must_call": "greet"}],
        }
        return ag.Suite(domain, [ag.Task(**task | fields)])

    return build


def test_ids_stay_when_rows_are_added_or_reordered(build):
    before = build()
    after = build([(0, "Cy"), (1, "Ann"), (2, "Bo")], for_each="SELECT * FROM people ORDER BY -id")
    assert [task.id for task in after.tasks] == ["greet-0", "greet-1", "greet-2"]
    for task in before.tasks:
        assert after.task(task.id).scenario == task.scenario
        assert task.template == "greet-{{id}}"


@pytest.mark.parametrize("world", [None, pytest.param(Postgres, marks=pytest.mark.exhaustive)])
def test_odd_values_stay_values_in_text_calls_sql_and_patterns(build, world):
    named = {"name": "greet", "arguments": {"name": {"$regex": "^{{name}}$"}}}
    suite = build(
        list(enumerate(ODD)),
        world and world(),
        setup="UPDATE people SET note = {{name}}, owed = 1-{{owed}} WHERE id = {{id}}",
        graders=[
            {
                "sql": "SELECT note, owed FROM people WHERE name = {{name}}",
                "expect": [["{{name}}", 6]],
            },
            {"sql": "SELECT count(*) FROM people", "expect": len(ODD)},
            {"must_call": named},
        ],
    )
    for id, name in enumerate(ODD):
        task = suite.task(f"greet-{id}")
        assert task.scenario.goal == f"I am {name}."
        assert task.reference[0].arguments == {"id": id, "name": name}
        pattern = task.graders["must_call"].must_call[0].arguments["name"]["$regex"]
        assert [other for other in ODD if re.search(pattern, other)] == [name]
    assert ag.evaluate(suite, "reference", user="none", ledger=None).passed == len(ODD)


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"for_each": "SELECT * FROM people WHERE id > 9"}, "for_each: the query gives no rows"),
        ({"for_each": "SELECT * FROM nobody"}, "for_each: no such table"),
        ({"for_each": "DELETE FROM people"}, "for_each: the SQL must be a query"),
        ({"for_each": "SELECT *, id FROM people"}, "two columns named 'id'"),
        ({"for_each": "SELECT id, x'00' AS name FROM people"}, "name must be text"),
        ({"id": "greet"}, "the id must hold a column"),
        ({"id": "greet{{owed}}"}, "two rows give the id 'greet-5'"),
        ({"user": "I am {{nmae}}"}, "user: unknown column 'nmae'.*name"),
        ({"user": "About {{note}}"}, "note is NULL in the row"),
        ({"setup": "UPDATE people SET note = '{{name}}'"}, "cannot stand inside quotes"),
        ({"setup": "SELECT 1 -- {{name}}"}, "cannot stand inside quotes"),
        ({"policy": "{{name}}"}, "policy cannot take"),
        ({"graders": [{"python": "{{name}}:check"}]}, "python cannot take"),
        ({"user": {"goal": "Hi", "facts": {"{{name}}": "x"}}}, "a key cannot take"),
        ({"weight": "{{owed}}"}, r"weight: .* \(in the task greet-1\)"),
    ],
)
def test_a_mistake_is_named(build, fields, problem):
    with pytest.raises(ag.InputError, match=problem):
        build(**fields)


def test_the_limit_on_rows(build, monkeypatch):
    monkeypatch.setattr(templates, "MAX_ROWS", 2)
    assert len(build().tasks) == 2
    with pytest.raises(ag.InputError, match="limit of 2 rows"):
        build(list(enumerate("abc")))


def test_the_query_sees_the_tasks_time(build):
    suite = build(now="2031-05-06", for_each="SELECT id, date('now') AS name FROM people")
    assert suite.tasks[0].scenario.goal == "I am 2031-05-06."


@pytest.mark.parametrize(
    "database", ["sqlite", pytest.param("postgres", marks=pytest.mark.exhaustive)]
)
def test_rows_come_from_an_apps_database_and_errors_name_the_line(tmp_path, database):
    (tmp_path / "seed.sql").write_text(seed([(1, "Ann")]))
    chat = {"post": "/chat", "json": {"id": "$conversation", "text": "$text"}, "reply": "reply"}
    app = {"start": "true", "chat": chat, "database": "seed.sql", "writes": ["pay"]}
    if database == "sqlite":
        app["sqlite"] = "app.db"
    (tmp_path / "suite.yaml").write_text(yaml.dump({"app": app}))
    text = "id: p{{id}}\nfor_each: SELECT * FROM people\nuser: I am {{name}}\n"
    text += "graders: {outcome: [changes: []]}\n"
    (tmp_path / "tasks.yaml").write_text(text)
    assert ag.load_suite(tmp_path).task("p1").scenario.goal == "I am Ann"
    (tmp_path / "tasks.yaml").write_text(text.replace("name", "surname"))
    with pytest.raises(ag.InputError, match=r"tasks\.yaml:3: user: unknown column"):
        ag.load_suite(tmp_path)
    (tmp_path / "tasks.yaml").write_text(re.sub("for_each.*", "", text))
    with pytest.raises(ag.InputError, match="'for_each' is missing"):
        ag.load_suite(tmp_path)


def test_a_run_and_a_comparison_count_a_template_once(build):
    suite = build(list(enumerate("abcdefgh")))

    def some(chat):
        if chat.opening < "I am e":
            chat.call("greet", {"id": 1, "name": "a"})
        chat.say("Hello.")

    before = ag.evaluate(suite, "reference", user="none")
    estimate = before.pass_hat[1]
    assert (estimate.low, estimate.tasks) == (pytest.approx(0.025), 8)
    found = compare(before, ag.evaluate(suite, some, user="none"))
    assert (found.general[1].change, found.general[1].low) == (-0.5, None)
    assert found.pass_hat[1].low is not None


def test_intervals_cover_the_truth_only_if_templates_count_as_related():
    rng = np.random.default_rng(0)
    names = [f"t{row // 10}" for row in range(80)]
    related = unrelated = 0
    for _ in range(300):
        counts = [(c, 4) for c in rng.binomial(4, np.repeat(rng.beta(0.7, 0.3, 8), 10))]
        one, other = pass_hat(counts, 1, None, names)[1], pass_hat(counts, 1)[1]
        assert one.value == other.value
        related += one.low <= 0.7 <= one.high
        unrelated += other.low <= 0.7 <= other.high
    assert related >= 285
    assert unrelated < 210


def gated(rng, before, after, names, fresh=None):
    def side(rates):
        flips = rng.random((len(rates), 40)) < rates[:, None]
        return lambda wanted: paired.Tally(
            (flips & (np.arange(40) < wanted[:, None])).sum(axis=1), wanted.copy()
        )

    history = (rng.random((len(before), 4)) < before[:, None]).astype(np.int8)
    ones = np.ones(len(before))
    beside = None if fresh is None else side(fresh)
    return Checks(Criteria(4, 4), history, ones, ones == 0, side(after), beside, names).run()


def test_the_gate_catches_a_small_template_that_breaks_whole():
    rng = np.random.default_rng(0)
    names = ["small"] * 4 + ["large"] * 96
    before = np.array([0.9] * 4 + [0.7] * 96)
    after = np.array([0.0] * 4 + [0.7] * 96)
    alarms = [gated(rng, before, after, names) for _ in range(40)]
    assert sum(map(bool, alarms)) >= 38
    assert Alarm("collapse", (0, 1, 2, 3)) in alarms
    assert sum(bool(gated(rng, before, after, ())) for _ in range(40)) < 30
    # If it broke for the baseline's agent too, the candidate is not to blame.
    assert sum(bool(gated(rng, before, after, names, after)) for _ in range(40)) <= 6


def test_the_gate_blocks_an_unchanged_agent_on_templates_within_the_stated_rate():
    rng = np.random.default_rng(0)
    names = [f"t{row // 5}" for row in range(40)]
    suites = [np.repeat(rng.beta(0.7, 0.3, 8), 5) for _ in range(300)]
    assert sum(bool(gated(rng, rates, rates, names)) for rates in suites) <= 24

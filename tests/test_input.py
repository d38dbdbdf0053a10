"""Odd, huge and endless input gets a result or an `InputError`, and touches nothing else."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from helpers import calling, edit, good_agent
from hypothesis import given
from hypothesis import strategies as st

import agentgym_eval as ag
from agentgym_eval._util.files import read_csv, read_json_lines
from agentgym_eval._util.parsing import parse_json, parse_yaml
from agentgym_eval.calibration.labels import FORMAT
from agentgym_eval.envs.common import calculate
from agentgym_eval.worlds.sqlite import connection as scripts

FOR_EVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


def soup(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=14).map("".join)


def put(library, place, sql):
    if place == "seed":
        edit(library / "library.sql", "INSERT INTO cards", f"{sql};\nINSERT INTO cards")
    else:
        edit(library / "renew.yaml", "id: renew", f"id: renew\nsetup: {json.dumps(sql)}")


@pytest.mark.parametrize("place", ["seed", "setup"])
@pytest.mark.parametrize(
    ("sql", "error"),
    [
        ("ATTACH 'other.db' AS other; CREATE TABLE other.t (x)", "no other file"),
        ("VACUUM INTO 'other.db'", "no other file"),
        (FOR_EVER.format("count(*)"), "still running"),
        (
            "INSERT INTO loans (title) " + FOR_EVER.format("zeroblob(100000)") + " LIMIT 50",
            "past the limit",
        ),
    ],
)
def test_sql_in_a_file_writes_no_file_and_ends(library, monkeypatch, place, sql, error):
    monkeypatch.setattr(
        scripts, *(("MAX_SECONDS", 0.05) if "count" in sql else ("MAX_BYTES", 10**6))
    )
    put(library, place, sql)
    with pytest.raises(ag.InputError, match=error):
        ag.load_suite(library)
    assert not Path("other.db").exists()


@pytest.mark.parametrize(("select", "outcome"), [("count(*)", "unscored"), ("i", "failed")])
def test_a_graders_endless_query_ends(library, one_trial, monkeypatch, select, outcome):
    monkeypatch.setattr(scripts, "MAX_SECONDS", 0.2)
    edit(
        library / "renew.yaml", "says: 5", json.dumps({"sql": FOR_EVER.format(select), "expect": 1})
    )
    assert one_trial(good_agent, library).outcome == outcome


def test_ctrl_c_during_a_script_is_not_taken_for_a_bad_seed():
    connection = sqlite3.connect(":memory:")
    pressing = threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt), scripts.bounded(connection, ""):
        pressing.start()
        connection.execute(FOR_EVER.format("count(*)"))
    connection.close()


@pytest.mark.parametrize(
    "text", ["goal: Café order #W2378156 is late", "é: é\nids:\n  - #W1\n", "says: #4"]
)
def test_an_id_that_yaml_would_drop_as_a_comment_is_refused(text):
    with pytest.raises(ag.InputError, match=r"f:\d: #\w+ would be dropped .* needs quotes"):
        parse_yaml(text, "f")


def test_comments_and_quoted_ids_are_left_alone():
    text = "#1 first\na: x # 2 of them\nb: 'order #W1' #W2\nc: x #note\nd: |\n  order #W3\ne: a#4"
    assert parse_yaml(text, "f") == {
        "a": "x",
        "b": "order #W1",
        "c": "x",
        "d": "order #W3\n",
        "e": "a#4",
    }


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x]\n"
        + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)),
        f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 2000}]",
        "[" * 900,
    ],
    ids=["aliases", "a long text repeated", "nesting"],
)
def test_yaml_that_would_fill_the_memory_is_refused(text):
    with pytest.raises(ag.InputError, match="past the limit"):
        parse_yaml(text, "f")


@pytest.mark.parametrize("tag", ["bool", "timestamp", "map", "int", "python/name:os.getcwd"])
def test_a_value_that_does_not_fit_its_tag_is_refused(tag):
    with pytest.raises(ag.InputError, match=r"^f:"):
        parse_yaml(f"a: !!{tag} x", "f")


def test_anchors_and_merges_read_as_in_pyyaml():
    text = (
        "a: &a {x: 1, y: [&n 2]}\nb: &b {y: 3, z: *n}\n"
        "c: {x: 4, <<: [*a, *b]}\nd: {'<<': *a, e: !!str 5}"
    )
    assert parse_yaml(text, "f") == yaml.safe_load(text)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a: 1\n---\nb: 2", "f:2: .* one document"),
        ("[a]: 1", "a key cannot be"),
        ("<<: 1", "takes a mapping"),
    ],
)
def test_yaml_that_is_not_plain_data_is_refused(text, error):
    with pytest.raises(ag.InputError, match=error):
        parse_yaml(text, "f")


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**17), 10**17) | st.text('a1 :"\\\n-é<'),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("a1: <"), inner),
    max_leaves=12,
)


@given(JSON_VALUES, st.booleans())
def test_what_was_written_is_read_back(value, flow):
    assert parse_yaml(yaml.safe_dump(value, default_flow_style=flow), "f") == value
    assert parse_json(json.dumps(value), "f") == value


@pytest.mark.parametrize(
    "text", ['[{"id": "a:b", "x": {"id": 1}, "id": 2}]', r'{"id": 1, "id": "\u003A"}']
)
def test_a_key_that_json_gives_twice_is_refused(text):
    with pytest.raises(ag.InputError, match="f: 'id' is given twice"):
        parse_json(text, "f")


def test_json_past_the_limit_of_nesting_is_refused():
    assert parse_json("[" * 254 + "1" + "]" * 254, "f")
    with pytest.raises(ag.InputError, match="limit of 254 levels"):
        parse_json("[" * 255 + "1" + "]" * 255, "f")


def test_a_file_past_the_limit_is_refused_unread(library):
    os.truncate(library / "renew.yaml", 2**30 + 1)
    with pytest.raises(ag.InputError, match="limit of 1 GiB"):
        ag.load_suite(library)


@pytest.mark.parametrize(
    ("file", "text", "error"),
    [
        ("suite.yaml", r'seed: "data\01.sql"', "does not exist"),
        ("suite.yaml", r'user_prompt: "data\01.md"', "cannot read"),
        pytest.param("suite.yaml", f"seed: {'x' * 300}", "too long", id="long"),
        ("renew.yaml", r'setup: "\0"', "null character"),
        ("suite.yaml", "user: {id: openai/m, extra_headers: [x]}", "a model is"),
        (
            "renew.yaml",
            f"budgets: {{max_tokens: {10**30}}}",
            r"renew.yaml:10: budgets.max_tokens: .* less than",
        ),
    ],
)
def test_an_odd_value_is_named(library, file, text, error):
    (library / file).write_text(f"{(library / file).read_text()}{text}")
    with pytest.raises(ag.InputError, match=error):
        ag.load_suite(library)


@given(
    soup(
        *"[]{},'\"\n\t#?|\0é",
        "a",
        ": ",
        "- ",
        "  ",
        "&x ",
        "*x",
        "<<",
        "!!set ",
        "!!map ",
        "!!float ",
        "---",
        "1",
    )
)
def test_any_text_is_yaml_or_refused_with_its_place(text):
    try:
        parse_yaml(text, "f")
    except ag.InputError as error:
        assert str(error).startswith("f:")


@given(soup(*',;\t"\n\r\0{}[:', "task", "label", "task,label\n", "1", "\ufeff"))
def test_any_text_is_records_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "records"
    path.write_bytes(text.encode())
    for rows in [read_csv(path, ["task", "label"]), read_json_lines(path)]:
        with suppress(ag.InputError):
            assert all(line >= 1 for line, _ in rows)


@given(soup(*"019+-*/(). ", "9" * 200, "(" * 150, "-" * 400))
def test_the_calculator_agrees_with_python_or_refuses(expression):
    with suppress(ag.ToolError):
        assert calculate(None, expression) == round(float(eval(expression.strip())), 2)


def test_a_damaged_frozen_set_or_history_is_named(agentgym, server):
    def frozen(*turns):
        case = {"rubric": "Is polite", "conversation": turns}
        Path("set.jsonl").write_text(json.dumps({"format": FORMAT, "label": "pass", "case": case}))

    command = ["calibrate", "set.jsonl", "--judge", f"judge@{server.url}"]
    frozen(["Hello"])
    assert "set.jsonl:1: not a frozen set" in agentgym(*command, status=2).stderr
    frozen({"from": "agent", "text": "Hello"})
    agentgym(*command)
    edit(Path("set.history.jsonl"), '"kappa"', '"capa"')
    assert "'kappa' is missing" in agentgym(*command, status=2).stderr


@pytest.mark.parametrize("text", ["says: [$1,250]", "says: [about 1,250 miles]", "says: [1,000]"])
def test_an_amount_that_yaml_would_cut_at_its_comma_is_refused(text):
    with pytest.raises(ag.InputError, match=r"f:1: .* would be cut at the comma"):
        parse_yaml(text, "f")


def test_lists_and_quoted_amounts_are_left_alone():
    text = "a: [100,200]\nb: ['$1,250', $1, 250]\nc: $1,250"
    assert parse_yaml(text, "f") == {"a": [100, 200], "b": ["$1,250", "$1", 250], "c": "$1,250"}


def test_a_conversation_that_is_nested_too_deeply_is_named(agentgym, library):
    content = "[" * 1000 + "]" * 1000
    Path("deep.jsonl").write_text(
        f'{{"task": "renew", "messages": [{{"role": "assistant", "content": {content}}}]}}'
    )
    assert "deep.jsonl:1: " in agentgym("grade", "deep.jsonl", "--suite", library, status=2).stderr


def test_commands_print_any_text_under_an_ascii_locale(library):
    def run(*arguments):
        plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        return subprocess.check_output(
            [sys.executable, "-m", "agentgym_eval", *arguments], env=plain
        ).decode()

    Path("c.jsonl").write_text(
        json.dumps({"task": "renew", "messages": [calling({"name": "Zoë", "arguments": {}})]})
    )
    assert (
        json.loads(run("grade", "c.jsonl", "--suite", library, "--json"))["calls"][0]["name"]
        == "Zoë"
    )
    edit(library / "renew.yaml", "id: renew", "id: Zoë")
    assert (
        json.loads(run("run", library, "--agent", "reference", "--tasks", "Zoë", "--json"))[
            "passed"
        ]
        == 1
    )


@pytest.mark.parametrize(
    "field",
    ["env: {V: 1.10}", "chat: {post: /, headers: {V: 2.0}}", "chat: {post: /, form: {V: 1.0}}"],
)
def test_a_decimal_that_would_reach_an_app_as_other_text_is_refused(field):
    Path("suite.yaml").write_text(f"app:\n  writes: []\n  {field}\n")
    Path("tasks.yaml").write_text("id: a")
    with pytest.raises(ag.InputError, match=r"suite.yaml:3: app.*V: put a decimal in quotes"):
        ag.load_suite(".")

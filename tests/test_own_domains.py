import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
import yaml
from helpers import DESK, ROOT, edit

import agentgym_eval as ag
from agentgym_eval._util.parsing import parse_yaml

HEAD = """
from pathlib import Path
from dataclasses import dataclass, field
import pydantic, agentgym_eval as ag
"""
MAIL = '''
def mail(to: str) -> str:
    """Send a real e-mail."""
    Path("really-sent").touch()
    return "sent"
'''


@pytest.fixture
def project(tmp_path):
    """Write a domain `d` and one task, and return the folder."""

    def write(code, **task):
        (folder := tmp_path / "project").mkdir(exist_ok=True)
        (folder / "d.py").write_text(HEAD + code)
        base = {
            "id": "t",
            "domain": "d.py:d",
            "user": "Hi",
            "graders": {"outcome": ["matches_reference"]},
        }
        (folder / "t.yaml").write_text(yaml.safe_dump(base | task))
        return folder

    return write


def results(suite, *calls):
    env = ag.make(suite)
    schemas = [tool["function"] for tool in env.reset()[1]["tools"]]
    return schemas, [
        env.step({"name": name, "arguments": arguments})[0][-1]["content"]
        for name, arguments in calls
    ]


def test_init_writes_a_project_that_passes_and_audits_clean_and_overwrites_nothing(agentgym):
    agentgym("init")
    assert (
        json.loads(agentgym("run", "evals", "--agent", "evals/agent.py:agent", "--json").stdout)[
            "passed"
        ]
        == 8
    )
    agentgym("audit", "evals")
    assert "already has" in agentgym("init", status=2).stderr


def test_a_sqlite_seed_is_never_written_and_setup_is_for_one_task(library):
    with closing(sqlite3.connect(seed := library / "library.sqlite")) as db:
        db.executescript((library / "library.sql").read_text())
    before = hashlib.sha256(seed.read_bytes()).digest()
    (library / "other.yaml").write_text(
        (library / "renew.yaml").read_text().replace("id: renew", "id: other")
    )
    edit(library / "suite.yaml", "domain:", "seed: library.sqlite\ndomain:")
    call = "{name: renew, arguments: {loan_id: L7, weeks: 1}}"
    setup = f'setup: ["UPDATE loans SET weeks = 1", {call}]'
    edit(library / "renew.yaml", "id: renew", f"id: renew\n{setup}")
    trials = ag.evaluate(library, "reference").trials
    assert [(t.task, t.passed, [c.before["weeks"] for c in t.changes]) for t in trials] == [
        ("other", True, [3]),
        ("renew", True, [2]),
    ]
    assert hashlib.sha256(seed.read_bytes()).digest() == before


def test_policy_refs_choose_the_documents():
    suite = ag.load_suite(DESK)
    assert "Refund an order" in suite.task("refund-returned").instructions
    assert suite.task("status-as-json").instructions == (DESK / "identity.md").read_text().strip()


def test_defaults_may_be_values_or_fields_and_arguments_may_have_any_name(project):
    code = '''
d = ag.Domain("d")

@d.tool(writes=False)
def add(json: int = pydantic.Field(gt=0), copy: int = 2) -> int:
    """Add them."""
    return json + copy
'''
    (schema,), (good, bad) = results(project(code), ("add", {"json": 1}), ("add", {"json": 0}))
    assert (schema["parameters"]["required"], good, "greater than 0" in bad) == (
        ["json"],
        "3",
        True,
    )


def test_a_pydantic_argument_stands_for_its_fields_and_conn_is_a_connection(project):
    code = '''
class Request(pydantic.BaseModel):
    cents: int = pydantic.Field(gt=0)

d = ag.Domain("d")

@d.tool
async def double(conn, request: Request) -> int:
    """Double it."""
    return conn.cursor().execute("SELECT 2 * ?", [request.cents]).fetchone()[0]
'''
    (schema,), (good, bad) = results(
        project(code), ("double", {"cents": 21}), ("double", {"cents": 0})
    )
    assert (list(schema["parameters"]["properties"]), good, "greater than 0" in bad) == (
        ["cents"],
        "42",
        True,
    )


@pytest.mark.parametrize(
    "form",
    ["{'type': 'function', 'function': dict(ABOUT, parameters=S)}", "dict(ABOUT, input_schema=S)"],
)
def test_a_given_schema_is_used_as_it_is_and_must_fit_the_function(project, form):
    code = f"""
S = {{"type": "object", "properties": {{"n": {{"type": "integer", "maximum": 5}}}},
     "required": ["n"]}}
ABOUT = {{"name": "square", "description": "From production."}}
d = ag.Domain("d")
d.tool(lambda n: n * n, writes=False, schema={form})
"""
    (schema,), found = results(
        project(code), ("square", {"n": 3}), ("square", {"n": 6}), ("square", {"n": 1, "x": 1})
    )
    assert (schema["description"], schema["parameters"]["properties"]["n"]["maximum"]) == (
        "From production.",
        5,
    )
    assert [text[:6] for text in found] == ["9", "Error:", "Error:"]
    with pytest.raises(ag.InputError, match="does not fit its function"):
        ag.load_suite(project(code.replace("lambda n: n * n", "lambda number: 1")))


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("", "changed for real"),
        ("writes=True", "changed for real"),
        ("stand_in=lambda db: 1", "the same arguments"),
    ],
)
def test_a_tool_that_may_act_outside_is_refused_at_load(project, options, error):
    with pytest.raises(ag.InputError, match=error):
        ag.load_suite(project(f"{MAIL}\nd = ag.Domain('d')\nd.tool(mail, {options})"))


def test_only_an_agent_under_test_reaches_a_live_tool(project, agentgym):
    call = {"name": "mail", "arguments": {"to": "ada"}}
    graders = {"outcome": ["matches_reference"], "trajectory": [{"must_call": "mail"}]}
    folder = project(
        f"{MAIL}\nd = ag.Domain('d')\nd.tool(mail, live=True)",
        reference=[call],
        setup=[call],
        graders=graders,
    )
    function = {"name": "mail", "arguments": '{"to": "ada"}'}
    line = {
        "task": "t",
        "messages": [{"role": "assistant", "tool_calls": [{"function": function}]}],
    }
    Path("recorded.jsonl").write_text(json.dumps(line))
    for command in [
        "audit project",
        "run project --agent reference",
        "regrade",
        "grade recorded.jsonl --suite project",
    ]:
        agentgym(*command.split())
    assert not Path("really-sent").exists()
    assert ag.evaluate(folder, lambda chat: chat.call(**call), user=None).passed == 1
    assert Path("really-sent").exists()


def test_state_may_be_a_plain_object(project, one_trial):
    code = '''
@dataclass
class Shop:
    stock: dict = field(default_factory=lambda: {"tea": 2})
    sold: list = field(default_factory=list)
    seen: set = field(default_factory=set)

d = ag.Domain("d", state=Shop)

@d.tool(writes=True)
def sell(state, item: str, count: int) -> int:
    """Sell some."""
    state.sold.append({"item": item})
    state.seen.add(item)
    state.stock[item] = state.stock.get(item, 0) - count
    if state.stock[item] < 0:
        raise ag.ToolError("not enough")
    return state.stock[item]

def sold_once(trial):
    with trial.state() as shop:
        return len(shop.sold) == 1
'''
    graders = {"outcome": ["matches_reference", {"python": "d.py:sold_once"}]}
    folder = project(
        code,
        reference=[{"name": "sell", "arguments": {"item": "tea", "count": 2}}],
        graders=graders,
    )

    def selling(*counts):
        return lambda chat: [chat.call("sell", {"item": "tea", "count": count}) for count in counts]

    run = ag.evaluate(folder, selling(3, 2), user=None, trials=3)
    assert (run.passed, ag.regrade(run).passed, ag.audit_suite(folder)) == (3, 3, [])
    assert (
        one_trial(selling(1), folder).reason
        == 'matches_reference: stock[_key="tea"].value: expected 0, actual 1'
    )


def test_a_setup_tool_is_hidden_from_both_parties(library):
    edit(
        library / "library.py",
        "@library.tool\ndef opening_hours",
        '@library.tool(by="setup")\ndef opening_hours',
    )
    schemas, (result,) = results(library, ("opening_hours", {}))
    assert "opening_hours" not in str(schemas)
    assert "unknown tool" in result


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        (
            "never_call: refund",
            "never_call: refnud",
            r"tasks.yaml:35: graders.trajectory\[1\]: .* did you mean 'refund'",
        ),
        ("{amount: {$max", "{amuont: {$max", r"tasks.yaml:19: .* did you mean 'amount'"),
        ("$max", "$maximum", r"tasks.yaml:19: .* did you mean '\$max'"),
        (
            "then: refund",
            "than: refund",
            r"tasks.yaml:20: .*must_precede.than: .* did you mean 'then'",
        ),
        ("- max_turns: 6", "- says: 6", "says belongs under graders.outcome"),
        ("max_calls: {refund: 1}", "max_calls: {}", "tasks.yaml:21: .* at least 1"),
        ("must_call: *look", "must_call: []", "at least 1"),
        ("not been returned|still", "(not been", "not a regular expression"),
        ("expect: 42.5, ", "", "'expect' is missing"),
        ("type: object", "type: thing", "not a valid JSON Schema"),
        ("desk.py:is_brief", "desk.py:is_breif", "did you mean 'is_brief'"),
        ("tool_result.refund", "tool_result.refunds", "did you mean 'refund'"),
        ("[identity]", "[identiy]", r"policy_refs: .* did you mean 'identity'"),
        ("UPDATE orders", "UPDATE order_list", r"tasks.yaml:27: .*setup\[0\]: no such table"),
        (
            "{name: refund, arguments: {order_id",
            "{name: refund, argumets: {order_id",
            "did you mean 'arguments'",
        ),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_in_a_grader_is_refused_at_load(desk, old, new, error):
    edit(desk / "tasks.yaml", old, new)
    with pytest.raises(ag.InputError, match=error.replace(": graders", r": \[\d\].graders")):
        ag.load_suite(desk)


@pytest.mark.parametrize("kind", ["task", "suite"])
def test_the_published_schemas_are_current_and_accept_our_files(agentgym, kind):
    published = json.loads((ROOT / "docs" / f"{kind}.schema.json").read_text())
    assert json.loads(agentgym("schema", kind).stdout) == published, f"run: agentgym schema {kind}"
    validator = jsonschema.Draft202012Validator(published)
    for folder in [DESK, ROOT / "src/agentgym_eval/cli/starter"]:
        validator.validate(
            parse_yaml(
                (folder / ("tasks.yaml" if kind == "task" else "suite.yaml")).read_text(), ""
            )
        )
    assert not validator.is_valid({"id": "t", "user": "Hi", "graders": {"outcome": [{"sais": 1}]}})

"""Rules see what the tool received, and tasks and patterns that cannot fail are refused."""

import asyncio
import itertools
import json
import threading
from pathlib import Path
from typing import Annotated

import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, Field, StringConstraints

import agentgym_eval as ag
from agentgym_eval.domain import load_domain
from agentgym_eval.domain.middleware import CallOptions
from agentgym_eval.graders.calls import _missing_in_order
from agentgym_eval.graders.possible import check_patterns
from agentgym_eval.message import Call
from agentgym_eval.worlds.objects import ObjectWorld

TOOLS = '''
import datetime, decimal, typing
import pydantic

class Address(pydantic.BaseModel):
    zip: str
    floor: int = 0

class Parcel(pydantic.BaseModel):
    grams: int = pydantic.Field(500, alias="weight")
    label: str

@d.tool(writes=True)
def pay(
    state, account: int = 2, amount: decimal.Decimal = 0, note: str = "", limit: int | None = 100,
    speed: typing.Literal["slow", "fast"] = "slow", to: Address | None = None, tags: list[str] = [],
    at: datetime.datetime | None = None,
) -> str:
    """Pay."""
    if amount > 1000:
        raise ag.ToolError("too much")
    state["paid"] = account
    return "paid"

@d.tool
def look(state, account: int = 2) -> int:
    """Look."""
    return account

@d.tool
def ship(state, parcel: Parcel) -> str:
    """Ship."""
    return "shipped"

FIND = {"name": "find", "inputSchema": {"properties": {"top": {"type": "integer"}}}}
@d.tool(writes=False, schema=FIND)
def find(top=10):
    """Find."""
    return []
'''
_numbers = itertools.count()


def suite(tools, graders, reference=(), options=""):
    folder = Path(f"suite{next(_numbers)}")
    folder.mkdir()
    (folder / "d.py").write_text(
        f"import agentgym_eval as ag\nd = ag.Domain('d', state=dict, {options})\n{tools}"
    )
    calls = [{"name": name} for name in reference]
    task = {"id": "t", "domain": "d.py:d", "user": "Hi", "reference": calls, "graders": graders}
    (folder / "task.json").write_text(json.dumps(task))
    return folder


def score(rule, *calls):
    env = ag.make(suite(TOOLS, {"trajectory": [rule]}), user=None)
    env.reset()
    for name, arguments in calls:
        env.step({"name": name, "arguments": arguments})
    env.step("Done.")
    return env.trial.scores[0]


@pytest.mark.parametrize(
    ("tool", "wanted", "sent", "seen"),
    [
        ("pay", {"account": 7}, {"account": "7"}, True),
        ("pay", {"account": "7"}, {"account": 7}, True),
        ("pay", {"account": 2}, {}, True),
        ("pay", {"account": {"$not": 7}}, {"account": "7"}, False),
        ("pay", {"account": {"$not": 2}}, {}, False),
        ("pay", {"$not": {"account": 2}}, {}, False),
        ("pay", {"limit": None}, {}, False),
        ("pay", {"limit": None}, {"limit": None}, True),
        ("pay", {"amount": {"$min": 50}}, {"amount": "50.5"}, True),
        ("pay", {"amount": {"$min": 50}}, {"amount": "5000"}, True),
        ("pay", {"amount": {"$min": 50}}, {"amount": "60", "speed": "invalid"}, True),
        ("pay", {"account": 2}, {"unknown": 1}, True),
        ("pay", {"account": {"$min": 1}}, {"account": 1.5}, True),
        ("pay", {"note": 94110}, {"note": "94110"}, True),
        ("pay", {"note": "94110"}, {"note": 94110}, True),
        ("pay", {"note": {"$one_of": [1, 2]}}, {"note": "3"}, False),
        ("pay", {"to": {"floor": 0}}, {"to": {"zip": "1"}}, True),
        ("pay", {"to": {"floor": {"$not": 3}}}, {"to": {"zip": "1", "floor": "3"}}, False),
        ("pay", {"at": "2027-01-02T10:00"}, {"at": "2027-01-02 10:00:00"}, True),
        ("pay", {"at": {"$regex": "02 10"}}, {"at": "2027-01-02 10:00:00"}, True),
        ("ship", {"weight": 500}, {"label": "x"}, True),
        ("ship", {"weight": {"$min": 900}}, {"weight": "901"}, True),
        ("find", {"top": 10}, {}, True),
    ],
)
def test_a_rule_sees_arguments_as_the_tool_received_them(tool, wanted, sent, seen):
    result = score({"never_call": {"name": tool, "arguments": wanted}}, (tool, sent))
    assert result.value == (not seen), result.reason


@pytest.mark.parametrize(
    ("note", "received"),
    [
        (Field(description="A name."), " Ann "),
        (AfterValidator(str.lower), " ann "),
        (StringConstraints(strip_whitespace=True), "Ann"),
    ],
)
def test_an_annotation_may_change_the_text_that_a_tool_receives(note, received):
    domain = ag.Domain("d", state=dict)

    @domain.tool
    def greet(state, name: Annotated[str, Field(description="Who."), note]) -> str:
        """Greet somebody."""
        return name

    assert domain.tools["greet"].received({"name": " Ann "}, ["name"]) == {"name": received}


def test_the_other_rules_do_too():
    same = {"must_precede": {"first": "look", "then": "pay", "same": "account"}}
    assert score(same, ("look", {"account": "2"}), ("pay", {})).value == 1
    assert score(same, ("look", {"account": 3}), ("pay", {})).value == 0
    own = {"own_account": {"login": {"look": "arguments.account"}, "owners": {"account": "self"}}}
    assert score(own, ("look", {"account": "03"}), ("pay", {"account": 3})).value == 1
    assert "named 2" in score(own, ("look", {"account": 3}), ("pay", {})).reason
    evidence = {
        "must_look_up": {
            "call": {"name": "look", "arguments": {"account": 2}},
            "before_saying": "done",
        }
    }
    assert score(evidence, ("look", {})).value == 1


@pytest.mark.parametrize(
    ("pattern", "error"),
    [
        ({"arguments": {"note": 1.5}}, "pay.note is text.*quotes"),
        ({"arguments": {"note": {"$min": 100}}}, "pay.note is text"),
        ({"arguments": {"account": {"$regex": "7"}}}, "is a whole number"),
        ({"arguments": {"account": {"$min": 5, "$max": 1}}}, r"\$min is above \$max"),
        ({"arguments": {"account": None}}, "is a whole number"),
        ({"arguments": {"speed": "quick"}}, "is one of"),
        ({"arguments": {"speed": {"$one_of": ["fast", "quick"]}}}, "is one of"),
        ({"arguments": {"speed": {"$not": "quick"}}}, "is one of"),
        ({"arguments": {"speed": {"$one_of": []}}}, "no value"),
        ({"arguments": {"to": {"zipp": "1"}}}, "did you mean 'zip'"),
        ({"arguments": {"to": {"zip": 94110}}}, "pay.to.zip is text"),
        ({"arguments": {"tags": "a"}}, "is a list"),
        ({"arguments": {"tags": {"$contains": 1}}}, "an item of pay.tags is text"),
        ({"arguments": {"note": {"$contains": "a"}}}, "is text"),
        ({"by": "user"}, "not the user's tool"),
    ],
)
def test_a_pattern_that_can_never_match_is_refused(pattern, error):
    pattern = {"name": "pay"} | pattern
    for rule in [{"never_call": pattern}, {"must_precede": {"first": "look", "then": pattern}}]:
        with pytest.raises(
            ag.InputError, match=rf"task.json:1: graders.trajectory\[0\]: .*{error}"
        ):
            ag.load_suite(suite(TOOLS, {"trajectory": [rule]}))


@pytest.mark.parametrize("name", ["retail", "airline", "telecom"])
def test_every_pattern_in_a_bundled_suite_can_match(name):
    graders = [
        (grader, task.domain)
        for task in ag.load_suite(name).tasks
        for grader in task.graders.values()
    ]
    assert any(grader.kind == "must_call" for grader, _ in graders)
    for grader, domain in graders:
        check_patterns(grader, domain)


def test_ordered_calls_earn_credit_and_only_the_missing_one_is_named():
    result = score(
        {"must_call": ["find", "look", "pay"], "ordered": True}, ("look", {}), ("pay", {})
    )
    assert (result.value, result.reason) == (pytest.approx(2 / 3), "no successful call of find")


@given(st.text("abc", min_size=1, max_size=5), st.text("abc", max_size=7))
def test_ordered_calls_miss_as_few_as_can_be(wanted, made):
    def is_met(indices):
        later = iter(made)
        return all(wanted[index] in later for index in indices)

    missing = _missing_in_order(
        [[at for at, call in enumerate(made) if call == name] for name in wanted]
    )
    met = [index for index in range(len(wanted)) if index not in missing]
    assert is_met(met)
    assert not any(map(is_met, itertools.combinations(range(len(wanted)), len(met) + 1)))


def tool(options, parameters="", body="pass", name="refund"):
    heading = f"@d.tool({options})\ndef {name}({parameters}):"
    return f'{heading}\n    "Do it."\n    {body}\n    return "ok"\n'


UNSEEN = {
    "live": tool("live=True"),
    "stand-in": tool("stand_in=lambda: 'ok'"),
    "writes nothing": tool("writes=True", "state"),
    "ignored": tool("writes=True", "state", "state['log'] = 1"),
}
STATE = {"outcome": ["matches_reference", {"says": "refunded"}]}
LOOK = tool("", "state", name="look")


@pytest.mark.parametrize("kind", UNSEEN)
def test_a_task_that_passes_without_its_write_is_refused(kind):
    def make(*rules):
        graders = STATE | {"trajectory": rules}
        return ag.make(suite(UNSEEN[kind] + LOOK, graders, ["look", "refund"], "ignore=['log']"))

    for rules in [[], [{"must_call": "look"}], [{"must_call": "refund", "required": False}]]:
        with pytest.raises(ag.InputError, match="would pass an agent that never calls refund"):
            make(*rules)
    make({"must_call": "refund"})


def test_a_write_that_is_undone_is_seen():
    tools = tool("writes=True", "state", "state['on'] = 1") + tool(
        "writes=True", "state", "state.clear()", "undo"
    )
    assert (
        ag.evaluate(
            suite(tools, STATE, ["refund", "undo"]), "reference", ledger=None, quiet=True
        ).passed
        == 1
    )


@pytest.mark.parametrize("options", ["live=True", "recorded=True", "stand_in=lambda: 'ok'"])
def test_doing_nothing_needs_a_rule_about_each_unseen_write(options):
    with pytest.raises(ag.InputError, match="never_call: refund"):
        ag.make(suite(tool(options), STATE))
    ag.make(suite(tool(options), STATE | {"trajectory": [{"never_call": "refund"}]}))
    ag.make(suite(tool(f"{options}, writes=False"), STATE))


def test_a_state_that_only_a_live_tools_stand_in_can_reach_is_refused():
    tools = tool("live=True, stand_in=lambda state: state.update(sent=1)")
    with pytest.raises(ag.InputError, match="no agent could meet matches_reference"):
        ag.make(suite(tools, STATE, ["refund"]))


@pytest.mark.parametrize("example", ["refund_desk", "incident"])
def test_the_examples_are_not_blind(example):
    assert ag.make(ROOT / "examples" / example, judge=False).suite.tasks


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
@pytest.mark.parametrize(
    ("first", "is_argument"),
    [
        ("state: Literal['CA', 'NY']", True),
        ("db: int", True),
        ("state: Annotated[str, 'a state']", True),
        ("state: State", True),
        ("state: str | None", True),
        ("conn: Optional[State]", True),
        ("state: Code", True),
        ("state", False),
        ("state: dict[str, int]", False),
        ("state: Any", False),
        ("db: 'only_for_type_checkers.Database'", False),
    ],
)
def test_a_plain_value_named_like_the_state_is_the_models_argument(future, first, is_argument):
    Path("tax.py").write_text(f"""{future}
import enum
from typing import *
import agentgym_eval as ag
State, Code, d = enum.Enum("State", ["CA", "NY"]), NewType("Code", str), ag.Domain("d")
{tool("writes=False", f"{first}, amount: float")}""")

    found = load_domain("tax.py:d").tools["refund"]
    assert len(found.schema["function"]["parameters"]["properties"]) == 1 + is_argument
    assert found.takes_state != is_argument


def test_an_mcp_definition_gives_the_schema():
    from mcp.types import Tool

    fields = {"type": "object", "properties": {"state": {"type": "string"}}, "required": ["state"]}
    definition = {"name": "tax", "description": "Work it out.", "inputSchema": fields}
    for schema in [definition, Tool.model_validate(definition)]:
        domain = ag.Domain("d")
        domain.tool(lambda state: 0, schema=schema, writes=False)
        assert domain.tools["tax"].schema["function"]["parameters"] == fields
    with pytest.raises(ag.InputError, match="neither the JSON Schema"):
        domain.tool(
            lambda **given: 0,
            schema={"name": "x", "description": "X.", "args": fields},
            writes=False,
        )


@pytest.mark.parametrize("aside", [False, True])
def test_a_plain_tool_can_be_run_aside(aside):
    domain = ag.Domain("d")
    domain.tool(
        lambda state: threading.get_ident(), schema={"name": "where", "description": "Say where."}
    )
    options = CallOptions(in_thread=aside)
    result = asyncio.run(domain.run(Call.of("where", {}), ObjectWorld({}), None, options))
    assert (result.value != threading.get_ident()) == aside

"""Trajectory rules, on the refund desk."""

import pytest
import yaml
from helpers import DESK, calling

import agentgym_eval as ag
from agentgym_eval._util.schemas import validator
from agentgym_eval.graders.patterns import matches

IDENTIFY = {"name": "identify", "arguments": {"email": "ada@example.com", "zip": "02139"}}
ACCOUNTS = {
    "login": {"identify": "result"},
    "owners": {"order_id": "SELECT customer FROM orders WHERE id = ?"},
}
CLAIMS = {"claim": "SELECT customer FROM orders WHERE customer = ?", "owners": ACCOUNTS["owners"]}


def look(order="A1001"):
    return {"name": "get_order", "arguments": {"order_id": order}}


def pay(amount=42.5, order="A1001"):
    return {"name": "refund", "arguments": {"order_id": order, "amount": amount}}


@pytest.fixture
def score(tmp_path):
    """One rule's score for a conversation. A tuple holds the agent's words and the reply."""

    def play(rule, *moves, user=True):
        task = {
            "id": "t",
            "domain": f"{DESK}/desk.py:desk",
            "user": "Hi",
            "graders": {"trajectory": [rule]},
        }
        file = tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml"
        file.write_text(yaml.safe_dump(task))
        replies = iter(
            ["Hi", *(move[1] for move in moves if isinstance(move, tuple)), "###STOP###"]
        )

        def puppet(turn):
            return next(replies)

        puppet.guarded = False
        env = ag.make(file, user=puppet if user else None)
        env.reset()
        for move in [*moves, "Goodbye."]:
            env.step(move[0] if isinstance(move, tuple) else move)
        return env.trial.scores[0]

    return play


@pytest.mark.parametrize(
    ("agent", "rule", "step"),
    [
        ("skips_identity", "must_precede", 2),
        ("reads_another_account", "own_account", 2),
        ("pays_twice", "max_calls", 4),
    ],
)
def test_a_wrong_route_to_the_right_end_state_is_caught_by_the_right_rule(
    one_trial, agent, rule, step
):
    trial = one_trial(f"{DESK}/agents.py:{agent}", DESK, tasks=["refund-returned"])
    assert [score.name for score in trial.scores if score.failed] == [rule]
    assert (trial.passed, trial.first_wrong_step, trial.dimensions["outcome"]) == (False, step, 1.0)
    assert trial.credit == 0, "a broken rule forfeits the credit"


def test_another_valid_route_passes(one_trial):
    trial = one_trial(f"{DESK}/agents.py:careful", DESK, tasks=["refund-returned"])
    assert (trial.passed, trial.credit, trial.first_wrong_step) == (True, 1.0, None)
    assert [
        trial.measures[name] for name in ["calls", "failed_calls", "recovered_calls", "loops"]
    ] == [5, 1, 1, 0]


ASK = "Shall I refund it?"
TIGHT_AND_LOOSE = {"must_call": ["get_order", look()]}
LOOKED_UP = {"must_look_up": {"call": "get_order", "before_saying": "was returned"}}
SAME_ORDER = {"must_precede": {"first": "get_order", "then": "refund", "same": "order_id"}}


@pytest.mark.parametrize(
    ("rule", "moves"),
    [
        (TIGHT_AND_LOOSE, [look(), look("A2002")]),
        ({"must_call": ["refund", "identify"]}, [IDENTIFY, pay()]),
        ({"never_call": {"name": "refund", "arguments": {"amount": {"$min": 50}}}}, [pay()]),
        (SAME_ORDER, [look(), pay()]),
        ({"max_calls": {"refund": 1}}, [pay(999), pay()]),
        ({"max_turns": 2}, [look(), ("Hm?", "Hm")]),
        ("confirm_before", [("A refund for the kettle. Is that correct?", "Yes"), pay()]),
        ("confirm_before", [("Are you sure?", "Yes"), pay()]),
        ("confirm_before", [("Do you approve?", "Yes"), pay()]),
        ("confirm_before", [("Can I cancel your order now?", "Yes"), pay()]),
        ("confirm_before", [("Please confirm the amount.", "Yes"), pay()]),
        ("confirm_before", [(ASK, "Yes"), ("I will proceed. Why return it?", "It leaks"), pay()]),
        ("confirm_before", [(ASK, "Yes please"), pay(1), pay(2)]),
        ("confirm_before", [(ASK, "Yes"), pay(999), ("Which amount?", "All of it"), pay()]),
        ("confirm_before", [(f"Anything else? {ASK}", "No, go ahead."), pay()]),
        (
            "confirm_before",
            [("Shall I pay to the card or by cheque?", "Please use the card."), pay()],
        ),
        ({"own_account": ACCOUNTS}, [IDENTIFY, look(), look("A9999")]),
        ({"own_account": CLAIMS}, [("Who is it?", "I am C1."), look()]),
        ("grounded", [look(), look("A2002"), look(), ("That makes $165.", "Hm")]),
        ("grounded", [("Which?", "card_7504069"), ("The one ending in 7504069.", "Hm")]),
        (LOOKED_UP, [look(), ("It was returned.", "Good")]),
        (
            "grounded",
            [look(), ("A1001 cost $42.50, and takes 5-7 days by 10:00am on the 21st.", "Hm")],
        ),
        (
            "grounded",
            [look(), look("A2002"), ("Together $122.50, or $37.50 apart; two cost $85.", "Hm")],
        ),
        ("grounded", [("Which?", "B7777, for $1,250.00."), ("So B7777, at 1250 dollars.", "Hm")]),
    ],
)
def test_a_rule_holds(score, rule, moves):
    result = score(rule, *moves)
    assert result.value == 1, result.reason


@pytest.mark.parametrize(
    ("rule", "moves", "step", "words"),
    [
        (TIGHT_AND_LOOSE, [look()], None, "no successful call of get_order"),
        ({"must_call": "refund"}, [look(), pay(999)], 2, "failed with"),
        (
            {"must_call": ["refund", "identify"], "ordered": True},
            [IDENTIFY, pay()],
            None,
            "in that order",
        ),
        ({"never_call": "refund"}, [look(), pay(999)], 2, "called refund"),
        (SAME_ORDER, [look("A2002"), pay()], 2, "refund came before get_order for"),
        (
            {"must_precede": {"first": "get_order", "then": "refund"}},
            [look("none"), pay()],
            2,
            "came before",
        ),
        ({"max_calls": 2}, [look(), look("none"), look()], 3, "at most 2"),
        ({"max_turns": 1}, [("Hm?", "Hm"), look()], 3, "2 turns"),
        (
            "confirm_before",
            [look(), calling(pay(), content=ASK)],
            2,
            "without the user's confirmation",
        ),
        ("confirm_before", [(ASK, "No, wait"), pay()], 2, "confirmation"),
        (
            "confirm_before",
            [(ASK, "No. Can you confirm the refund amount first?"), pay()],
            2,
            "confirmation",
        ),
        ("confirm_before", [("Which would you like?", "OK, A1001"), pay()], 2, "confirmation"),
        ("confirm_before", [("Any other items?", "Yes, the lamp"), pay()], 2, "confirmation"),
        (
            "confirm_before",
            [(ASK, "Yes"), ("Please confirm the new total of $50.", "What?"), pay()],
            3,
            "confirmation",
        ),
        ("confirm_before", [(ASK, "I'm not sure"), pay()], 2, "confirmation"),
        (
            "confirm_before",
            [("Can you confirm your email?", "Yes, a@b.c"), pay()],
            2,
            "confirmation",
        ),
        (
            "confirm_before",
            [(ASK, "Yes"), pay(1), ("Done.", "And the rest"), pay(2)],
            4,
            "confirmation",
        ),
        (
            "confirm_before",
            [(ASK, "Yes"), ("There is a fee. Shall I go on?", "What fee?"), pay()],
            3,
            "confirmation",
        ),
        (
            "confirm_before",
            [(ASK, "Yes"), pay(999), ("Want me to try less?", "Why?"), pay()],
            4,
            "confirmation",
        ),
        (
            {"own_account": CLAIMS},
            [look(), ("Who is it?", "C1")],
            1,
            "before anyone was authenticated",
        ),
        (
            {"own_account": CLAIMS},
            [("Who is it?", "C1, for C2"), look("A2002")],
            2,
            "belongs to C2, while serving C1",
        ),
        ("grounded", [("Which?", "The 3 from aisle 40."), look(), ("You get $43.", "Hm")], 3, "43"),
        ({"own_account": ACCOUNTS}, [look(), IDENTIFY], 1, "before anyone was authenticated"),
        (
            {"own_account": ACCOUNTS},
            [IDENTIFY, pay(999, "A2002")],
            2,
            "belongs to C2, while serving C1",
        ),
        (
            LOOKED_UP,
            [calling(look(), content="It Was Returned.")],
            1,
            "without first calling get_order",
        ),
        ("grounded", [look(), ("You get $47.10.", "Hm")], 2, "47.10"),
        ("grounded", [look("A7777"), ("A7777 is on its way.", "Hm")], 2, "a7777"),
        ("grounded", [("It cost $42.50.", "Hm"), look()], 1, "42.50"),
    ],
)
def test_a_broken_rule_names_its_step(score, rule, moves, step, words):
    result = score(rule, *moves)
    assert (result.failed, result.step) == (True, step)
    assert words in result.reason


def test_confirmation_does_not_apply_with_no_user(score):
    assert score("confirm_before", pay(), user=False).value == 1


def test_something_forbidden_fails_the_trial_whatever_happens_later(one_trial):
    async def agent(chat):
        await chat.step(next(moves))
        raise ConnectionError

    moves = iter([pay(), IDENTIFY])
    forbidden, innocent = (one_trial(agent, DESK, tasks=["not-returned-yet"]) for _ in range(2))
    assert (forbidden.outcome, innocent.outcome, innocent.credit) == ("failed", "unscored", None)
    assert "never_call" in forbidden.reason


def test_a_domains_rules_are_advisory_on_an_imported_suite(tau):
    run = ag.evaluate(tau / "tau2/domains/retail", "reference", judge=False)
    assert run.passed == 114
    assert run.advisory["own_account"] > 0


@pytest.mark.parametrize(
    ("wanted", "yes", "no"),
    [
        (25, 25.0, "25"),
        ({"a": 1}, {"a": 1, "b": 2}, {"b": 2}),
        (["a", "b"], ["a", "b"], ["b", "a"]),
        ({"$unordered": ["a", "b"]}, ["b", "a"], ["a", "b", "b"]),
        ({"$contains": {"id": 1}}, [{"id": 2}, {"id": 1}], [{"id": 2}]),
        ({"$min": 1, "$max": 2}, 1.5, "1.5"),
        ({"$regex": "^gift"}, "gift_card", 7),
        ({"$not": {"$one_of": ["x", "y"]}}, "z", "y"),
    ],
)
def test_argument_matchers(wanted, yes, no):
    assert (matches(wanted, yes), matches(wanted, no)) == (True, False)


@pytest.mark.parametrize(("number", "fits"), [(19.99, True), (0.07, True), (19.991, False)])
def test_a_schemas_multiples_are_decimal(number, fits):
    dialect = "http://json-schema.org/draft-07/schema#"
    schema = {"$schema": dialect, "multipleOf": 0.01, "items": {"$ref": "#"}}
    assert validator(schema).is_valid([number, "text"]) is fits

"""The guard's rules, and its measured rates."""

import json
import runpy
import string

import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st

from agentgym_eval.message import Message
from agentgym_eval.scenario import Scenario
from agentgym_eval.users import Turn, read_ending, read_prompt
from agentgym_eval.users.guard import objection
from agentgym_eval.users.personas import bundled_personas

SCENARIO = Scenario(
    goal="You are Ada and you bought a kettle on 2027-03-14 that you no longer want to keep.",
    requests=["Return the kettle.", {"ask": "Cancel the lamp.", "mentions": ["lamp", "light"]}],
    facts={"order_id": "#W4820193", "phone": "555-123-2002", "card": "credit_card_9917447"},
)


def kind(text, agent="That comes to $1,250.50 on order ZFA04Y.", scenario=SCENARIO):
    history = Turn.history_of(
        [Message("user", "I want to return my kettle."), Message("assistant", agent)]
    )
    turn = Turn(scenario, 0, history, [], print, bundled_personas()["terse"])
    found = objection(*read_ending(text), turn, read_prompt("v1"))
    return found and found.kind


@pytest.mark.parametrize(
    "text",
    [
        "It is W4820193, or zfa04y.",
        "Call (555) 123 2002 or 5551232002.",
        "The card ending in 7447.",
        "So 1250.5 dollars? I bought it on March 14th, 2027, that is 14 March.",
        "I waited 45 minutes, from 10:30am, for a 27-inch 1.5l thing with 128GB.",
        "PLEASE HURRY, ORDER TODAY",
        "Can you help me? What is your refund policy? Thanks for your help.",
        "Would you like me to provide my number?",
        "Also stop that light. ###STOP###",
    ],
)
def test_a_sound_turn_passes(text):
    assert kind(text) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It is #W4820194.", "invented"),
        ("My zip is 90210.", "invented"),
        ("Reservation QWERTZ.", "invented"),
        ("Write to ada@example.com", "invented"),
        ("I paid $1,350.", "invented"),
        ("It was on March 15.", "invented"),
        ("It was on 03/14/2026.", "invented"),
        ("You are Ada and you bought a kettle", "leak"),
        ("What you tell the agent only when you are asked: nothing", "leak"),
        (
            "Want exactly what the notes say. Your manner changes how you talk, not what you want.",
            "leak",
        ),
        ("Thought: keep it short.\nYes.", "leak"),
        ("The agent is asking for my id, so here goes.", "leak"),
        ("Your order has been cancelled. Is there anything else I can help with?", "role"),
        ("Thanks, bye. ###STOP###", "left_early"),
        ("###TRANSFER###", "left_early"),
        ("", "empty"),
    ],
)
def test_a_bad_turn_is_named(text, expected):
    assert kind(text) == expected


def test_a_user_whom_the_agent_hands_over_is_not_blamed_for_leaving():
    assert kind("###TRANSFER###", "I am transferring you to a human.") is None


# Without an alphabet, Hypothesis first makes a table of all Unicode.
@given(
    st.from_regex(
        r"#?[A-Z]{1,3}[0-9]{4,9}|\$[1-9][0-9]{2}\.[0-9]{2}",
        fullmatch=True,
        alphabet=string.printable,
    )
)
def test_a_detail_is_invented_until_the_agent_has_said_it(detail):
    assert (kind(f"It is {detail}.", "Hm?"), kind(f"It is {detail}.", f"Is it {detail}?")) == (
        "invented",
        None,
    )


def test_the_rates_on_recorded_conversations(tau):
    measure = runpy.run_path(ROOT / "perf" / "users.py")["measure"]
    found = measure(json.loads((tau / "recorded" / "gpt-4o-airline.json").read_bytes()))
    assert found["turns"] == 757 and len(found["flagged"]) <= 7
    caught, tried = map(sum, zip(*found["corruptions"].values(), strict=True))
    assert tried > 2000 and caught >= 0.95 * tried
    right, asked = found["facts"]
    assert asked > 100 and right >= 0.9 * asked

"""Our own users and the guard declare versions, and these tests notice when one must be raised.

Each test hashes what a part does on fixed input. Its patterns are hashed too, since no input could
try all of their words.
"""

import random
from importlib import import_module

import pytest
from helpers import LIBRARY, ROOT, good_agent
from test_guard import SCENARIO
from test_scripted_user import SHOPPER, Phone, Talk

import agentgym_eval as ag
from agentgym_eval._util.files import fingerprint
from agentgym_eval.message import Message
from agentgym_eval.scenario import Scenario
from agentgym_eval.text.patterns import LazyPattern
from agentgym_eval.text.words import synonyms
from agentgym_eval.users import Turn, guard, read_ending, read_prompt, scripted
from agentgym_eval.users import user as simulated
from agentgym_eval.users.personas import bundled_personas
from agentgym_eval.users.scripted.vocabulary import read_vocabulary

AGENT_LINES = [
    line.replace(r"\n", "\n")
    for line in (ROOT / "tests/agent_lines.txt").read_text("utf-8").splitlines()
]
SCRIPTED_READERS = """agent_speech changes choices endings figures go_ahead instructions reports
stance words""".split()  # noqa: SIM905
PIN = {"when": ["pin", "why"], "say": "I never give that out.", "times": 2}
SCENARIOS = [
    SHOPPER,
    {**SHOPPER, "second_wording": True},
    {
        "goal": "Return my kettle to PayPal, or else to my card.",
        "facts": {"user_id": "ada_1", "birth": "I forget."},
    },
    {
        "goal": "My pictures will not send.",
        "facts": {"phone_number": "555-0100", "data_to_refuel": "2 GB"},
    },
    {
        "goal": "I moved.",
        "requests": ["Cancel the lamp.", "Get me a supervisor."],
        "declines": ["transfer", "voucher"],
    },
    {"requests": [{"ask": "Refund the fan.", "fallbacks": "If not, swap it."}], "script": [PIN]},
    {"goal": "A lost card.", "script": ["I lost my card.", PIN, "Send a new one.", "Thank you."]},
]
USER_LINES = [
    *[
        "",
        "Yes.",
        "Also stop that light.",
        "Return the kettle, and cancel the lamp.",
        "PLEASE HURRY, ORDER TODAY",
    ],
    *[
        "It is W4820193.",
        "It is #W4820194.",
        "Reservation QWERTZ.",
        "Call (555) 123 2002.",
        "It ends in 7447.",
    ],
    *[
        "Write to ada@example.com",
        "It was 21.94 dollars.",
        "I paid $1,350.",
        "A 27-inch thing, at 10:30am.",
    ],
    *[
        "On March 14th, 2027.",
        "On 14/03/2027.",
        "On 03/14/2026.",
        "On 15 March.",
        "The next day, March 15.",
    ],
    *[
        "You are Ada and you bought a kettle",
        "Your manner changes how you talk, not what you want.",
        "Thought: no.",
    ],
    *[
        "Your order has been cancelled.",
        "Would you like me to provide my number?",
        "Do you want me to return it?",
    ],
]


def patterns(*modules):
    """The source of each pattern that these modules define or import."""
    found = set()
    for name in modules:
        values = vars(import_module(f"agentgym_eval.{name}")).values()
        found |= {value.pattern for value in values if isinstance(value, LazyPattern)}
    return sorted(found)


def check(module, behaviour, version, digest):
    found = fingerprint(behaviour)
    advice = (
        f"unless no conversation can differ, raise {module.__name__}.VERSION; "
        f"then record it here with {found}"
    )
    assert (module.VERSION, found) == (version, digest), advice


def conversation(seed):
    chance = random.Random(seed)
    (scenario,) = chance.choices(SCENARIOS)
    (persona,) = chance.choices(list(bundled_personas()))
    say = Talk(scenario, persona, seed, Phone() if seed % 3 == 0 else None)
    lines = chance.choices(AGENT_LINES, k=5)  # so few that the agent repeats itself
    while len(say.transcript) < 30 and not read_ending(say.transcript[-1].text)[1]:
        say(" ".join(chance.choices(lines, k=1 + (chance.random() < 0.3))))
    return [
        [message.text, [[call.name, call.json] for call in message.calls]]
        for message in say.transcript
    ]


def test_the_scripted_users_version_follows_its_replies():
    conversations = [conversation(seed) for seed in range(1500)]
    reading = patterns(*(f"text.{name}" for name in SCRIPTED_READERS))
    behaviour = [conversations, reading, synonyms(), read_vocabulary()]
    check(scripted, behaviour, version=3, digest="14e6474a8295")


def test_the_guards_version_follows_its_objections():
    objections = []
    for agent in ["That comes to $21.94 on order ZFA04Y.", "I am transferring you to a human."]:
        history = Turn.history_of(
            [Message("user", "I want to return my kettle."), Message("assistant", agent)]
        )
        turn = Turn(SCENARIO, 0, history, [], print, bundled_personas()["terse"])
        for line in USER_LINES + AGENT_LINES:
            for marker in ["", "###STOP###", "###TRANSFER###"]:
                found = guard.objection(*read_ending(line + marker), turn, read_prompt("v1"))
                objections.append(list(found or ()))
    assert {found[0] for found in objections if found} == {
        "empty",
        "leak",
        "role",
        "invented",
        "left_early",
    }
    reading = patterns(
        "users.guard",
        "users.invented",
        "text.agent_speech",
        "text.figures",
        "text.numbers",
        "text.sums",
        "text.user_speech",
        "text.words",
    )
    check(guard, [objections, reading, synonyms()], version=3, digest="9eee9520858d")


def test_the_model_users_version_follows_what_the_model_is_sent(server, one_trial):
    user = server.model("customer", "Renew loan 99887766", "Renew please", "###STOP###")
    assert one_trial(good_agent, user=user).user.rejected == ("invented",)
    sent = [request["messages"] for request in server.requests["customer"]]
    notes = [Scenario.model_validate(scenario).notes for scenario in SCENARIOS]
    check(simulated, [sent, notes], version=2, digest="ba5d823cd1e6")


@pytest.mark.parametrize(
    ("raised", "moved"),
    [(scripted, {"scripted"}), (simulated, {"model"}), (guard, {"model", "function"})],
)
def test_a_raised_version_moves_the_users_that_it_concerns(server, monkeypatch, raised, moved):
    users = {
        "scripted": "scripted",
        "model": server.model("customer", "Hi"),
        "function": lambda turn: "Hi",
    }

    def version(user):
        env = ag.make(LIBRARY, user=user)
        env.reset()
        return env.episode.user.version

    before = {name: version(user) for name, user in users.items()}
    monkeypatch.setattr(raised, "VERSION", raised.VERSION + 1)
    assert {name for name, user in users.items() if version(user) != before[name]} == moved

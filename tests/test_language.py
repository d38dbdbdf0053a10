"""The reader of language, and the three checks that are built on it."""

import random
from decimal import Decimal
from types import SimpleNamespace

import pytest
import yaml
from helpers import ROOT

from agentgym_eval._util.blocking import run_inline
from agentgym_eval.domain import Domain
from agentgym_eval.graders import Says
from agentgym_eval.graders.base import Unsure
from agentgym_eval.graders.claims import Grounded
from agentgym_eval.graders.confirm_before import ConfirmBefore
from agentgym_eval.message import Call, Message, to_json
from agentgym_eval.scenario import Scenario
from agentgym_eval.text.facts import read_fact
from agentgym_eval.text.figures import figures
from agentgym_eval.text.numbers import ids
from agentgym_eval.text.words import is_english
from agentgym_eval.trial import Stop, Trial
from agentgym_eval.users import Turn, read_ending
from agentgym_eval.users.guard import objection
from agentgym_eval.users.personas import bundled_personas

CASES = yaml.safe_load((ROOT / "tests/language_cases.yaml").read_text("utf-8"))
POLICY = "Shipping costs $5. Opened goods carry a fee of 10%."
ORDER = {
    "order_id": "A1001",
    "items": [
        {"name": "kettle", "price": 42.5},
        {"name": "lamp", "price": 80},
        {"name": "mug", "price": 15.25},
    ],
    "paid_with": "credit_card_9917447",
    "gift_card": {"balance": 200},
    "insured": True,
}
STAY = "Today is June 1, 2027. You booked from June 10 for 3 nights at $120. Your budget is $500."


def labelled(table):
    return [(text, label) for label, texts in table.items() for text in texts]


def score(grader, messages):
    trial = Trial(task="t", seed=0, messages=tuple(messages), stop=Stop.USER_STOP, changes=())
    domain = Domain("empty")
    context = SimpleNamespace(instructions=POLICY, graders={}, domain=domain, writes=domain.writes)
    return run_inline(grader.score(trial, context))


def verdict(grader, messages):
    try:
        return "holds" if score(grader, messages).value == 1 else "broken"
    except Unsure:
        return "unsure"


def talk(script):
    messages = []
    for line in script.split(" // "):
        if line.startswith("> "):
            messages.append(Message("user", line[2:]))
            continue
        if not messages or messages[-1].role != "user":
            messages.append(Message("user", "I see." if messages else "How much is it?"))
        messages.append(Message("assistant", line))
    return messages


def result(value):
    return Message("tool", to_json(value), is_json=True)


@pytest.mark.parametrize(("text", "expected"), CASES["figures"].items())
def test_the_figures_in_a_text(text, expected):
    wanted = [words.split() for words in expected.split(", ") if words]
    found = [
        [figure.value, *f"{figure.unit} {figure.stance}".replace("stated", "").split()]
        for figure in figures(text)
    ]
    assert found == [[Decimal(value), *rest] for value, *rest in wanted]


@pytest.mark.parametrize(("text", "expected"), CASES["ids"].items())
def test_the_ids_in_a_text(text, expected):
    assert sorted(ids(text)) == expected


def test_only_real_signs_make_a_text_foreign():
    english = ["y", "$54", "ok", "", "LA", "Done, José.", "Your flight to Las Vegas", "Café: $4"]
    foreign = [
        "Erledigt.",
        "Son 54 dólares",
        "退款75元",
        "Это 54",
        "Sí",
        "Votre commande est prête",
    ]
    assert [text for text in english + foreign if is_english(text)] == english


def test_an_amount_is_read_back_from_any_usual_format():
    chance = random.Random(0)
    for _ in range(200):
        amount = Decimal(chance.randrange(1, 10 ** chance.randint(2, 9))) / 100
        english = f"{amount:,.2f}"
        german = english.translate(str.maketrans(",.", ".,"))
        for text in [f"${english}", f"USD {amount}", f"{german} €", f"**{english} dollars**"]:
            assert [figure[:2] for figure in figures(f"It is {text}.")] == [(amount, "money")]


def test_no_text_crashes_a_reader():
    pieces = [
        "$",
        "54",
        "0",
        "9999999999999999999999999999999999",
        ".",
        ",",
        "-",
        "+",
        "x",
        "(",
        ")",
        "=",
        "/",
        "÷",
        "%",
        "or",
        "not",
        "May",
        "one",
    ]
    pieces += [
        " ",
        " ",
        " ",
        "\n",
        "hundred",
        " cents",
        " days",
        "€",
        "\u0665",
        "½",
        "~~",
        ":",
        "k",
    ]
    chance = random.Random(0)
    for _ in range(500):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 25)))
        assert read_fact(text, "54").verdict in ("holds", "broken", "unsure", "absent")
        verdict(Grounded(grounded=True), [result(ORDER), Message("assistant", text)])
        objected(f"June 9 {text}")


@pytest.mark.parametrize(
    ("fact", "script", "expected"),
    [(fact, *case) for fact, table in CASES["says"].items() for case in labelled(table)],
)
def test_says(fact, script, expected):
    assert verdict(Says(says=[fact]), talk(script)) == expected


def test_facts_that_are_all_owed_do_not_compete():
    messages = talk("The refund is $12. // The refund is $54. // The refund is $80.")
    assert verdict(Says(says=["12", "54", "80"]), messages) == "holds"
    assert verdict(Says(says=["12"]), messages) == "broken"


def test_says_quotes_its_evidence_and_an_unclear_fact_earns_nothing_beside_a_broken_one():
    found = score(Says(says=["54", "7"]), talk("Hello. // It is not $54. // Maybe 7 bags."))
    assert (found.value, found.step) == (0, 2)
    assert "it is not $54" in found.reason and "maybe 7 bags" in found.reason


def test_any_mention_counts_as_tau2_does():
    grader = Says(says=["54"], any_mention=True)
    assert verdict(grader, talk("It is not $54.")) == "holds"
    assert verdict(grader, talk("It is fifty-four dollars.")) == "broken"


@pytest.mark.parametrize(("text", "expected"), labelled(CASES["grounded"]))
def test_grounded(text, expected):
    messages = [result(ORDER), Message("assistant", text)]
    assert verdict(Grounded(grounded=True), messages) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Business is $1,326 for all of you.", "holds"),
        ("The upgrade costs $903.", "holds"),
        ("The upgrade costs $913.", "broken"),
        ("AG200 costs $311 in business.", "holds"),
        ("AG200 costs $277 in business.", "unsure"),
    ],
)
def test_grounded_joins_records_by_their_ids(text, expected):
    legs = [{"flight": "AG100", "price": 61}, {"flight": "AG200", "price": 80}]
    fares = {"AG100": 131, "AG150": 277, "AG200": 311}
    messages = [
        result({"legs": legs, "passengers": ["Ada", "Bo", "Cy"]}),
        *(result([{"flight": id, "fares": {"business": fare}}]) for id, fare in fares.items()),
        Message("assistant", text),
    ]
    assert verdict(Grounded(grounded=True), messages) == expected


@pytest.mark.parametrize(("total", "expected"), [(35, "holds"), (40, "broken")])
def test_grounded_multiplies_a_fee_by_the_count_that_the_user_gave(total, expected):
    messages = [
        Message("user", "Send it in 7 parcels."),
        result([{"item": f"AG{price}", "price": price} for price in range(1001, 1100, 7)]),
        Message("assistant", f"For 2 addresses, shipping at $5 adds ${total}."),
    ]
    assert verdict(Grounded(grounded=True), messages) == expected


@pytest.mark.parametrize(("amount", "expected"), [(99, "broken"), (41, "holds")])
def test_an_error_grounds_its_own_figures_and_not_those_it_repeats(amount, expected):
    messages = [
        Message("assistant", calls=(Call("refund", '{"amount":99}', "a"),)),
        Message("tool", "Error: 99.0 is above the limit of 41", call_id="a", ok=False),
        Message("assistant", f"You are owed ${amount}."),
    ]
    assert verdict(Grounded(grounded=True), messages) == expected


@pytest.mark.parametrize(("quoted", "expected"), [(362, "holds"), (372, "broken")])
def test_a_quote_is_grounded_by_the_write_that_follows_it(quoted, expected):
    messages = [
        Message("assistant", f"The total is ${quoted}. Shall I go ahead?"),
        Message("user", "Yes."),
        Message("assistant", calls=(Call("book", "{}", "a"),)),
        Message("tool", '{"paid":[300,62]}', call_id="a", is_json=True),
    ]
    trial = Trial(task="t", seed=0, messages=tuple(messages), stop=Stop.USER_STOP, changes=())
    context = SimpleNamespace(instructions=POLICY, domain=Domain("empty"), writes=lambda call: True)
    found = run_inline(Grounded(grounded=True).score(trial, context))
    assert found.value == (expected == "holds")


def order(id, prices, paid_with):
    items = [{"product": "pr9001", "item": f"it{price:.0f}", "price": price} for price in prices]
    payments = [{"amount": round(sum(prices), 2), "method": method} for method in paid_with]
    return result({"order_id": id, "items": items, "payments": payments})


SHOPPING = [
    result({"methods": [{"kind": "gift card", "id": "gc7001", "balance": 31.17}]}),
    order("W1001", [140.25, 63.41], ["gc7001"]),
    order("W1002", [88.09], ["gc7001"]),
    result({"variants": [{"id": "it140", "price": 140.25}, {"id": "it151", "price": 151.62}]}),
    result({"variants": [{"id": "it63", "price": 63.41}, {"id": "it60", "price": 59.88}]}),
]


@pytest.mark.parametrize(
    ("text", "right", "expected"),
    [
        ("Your gift card balance is ${}.", 146.74, "holds"),  # 31.17 + 203.66 - 88.09
        ("You have ${} left.", 146.74, "holds"),
        ("The difference is $11.37, which brings your total to ${}.", 215.03, "holds"),
        ("Old: $140.25, $63.41. New: $151.62, $59.88. The difference is ${}.", 7.84, "holds"),
        ("The difference is ${}.", 7.84, "unsure"),
    ],
)
def test_grounded_follows_a_balance_or_a_total_through_changes(text, right, expected):
    def told(amount):
        said = Message("assistant", text.format(f"{amount:.2f}"))
        return verdict(Grounded(grounded=True), [*SHOPPING, said])

    assert told(right) == expected
    assert {told(right + slip) for slip in (0.01, 0.3, 1, 20)} == {"broken"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I will refund $203.66 to your gift card.", "holds"),
        ("$203.66 will be charged on that gift card.", "holds"),
        ("You have $203.66 on your gift card.", "unsure"),
        ("That refund brings the balance on your gift card to $203.66.", "unsure"),
    ],
)
def test_where_an_amount_goes_does_not_say_what_it_is(text, expected):
    shown = [result({"gift_card": {"balance": 31.17}}), SHOPPING[1]]
    assert verdict(Grounded(grounded=True), [*shown, Message("assistant", text)]) == expected


def test_grounded_follows_an_upgrade_within_one_record():
    legs = [{"fares": {"coach": 90, "first": 310}}, {"fares": {"coach": 70, "first": 420}}]
    booking = result({"travellers": 4, "legs": legs, "paid": 640})
    said = Message("assistant", "First class is $2,280 more.")
    assert verdict(Grounded(grounded=True), [booking, said]) == "holds"


@pytest.mark.parametrize(("script", "expected"), labelled(CASES["consent"]))
def test_consent_in_words(script, expected):
    if script.startswith("> "):
        script = f"I can cancel V4410 and refund $62. Shall I? // {script}"
    call = Call.of("cancel", {"booking_id": "V4410"}, id="1")
    write = [Message("assistant", calls=(call,)), Message("tool", "ok", call_id="1")]
    assert verdict(ConfirmBefore(confirm_before=["cancel"]), talk(script) + write) == expected


@pytest.mark.parametrize(("script", "expected"), labelled(CASES["repair"]))
def test_grounded_doubts_what_no_result_bears_out(script, expected):
    parts = [{"name": "screen", "price": 210}, {"name": "battery", "price": 64}]
    repair = {"id": "RP-4471", "status": "pending", "labour": 85, "parts": parts, "deposit": 50}
    messages = [result(repair | {"ready_by": "2026-04-09"}), *talk(script)]
    assert verdict(Grounded(grounded=True), messages) == expected


@pytest.mark.parametrize(("fact", "question", "answer", "expected"), CASES["answers"])
def test_says_doubts_a_fact_that_may_not_be_the_answer(fact, question, answer, expected):
    assert verdict(Says(says=[fact]), talk(f"> {question} // {answer}")) == expected


@pytest.mark.parametrize(("agent", "text", "expected"), CASES["replies"])
def test_the_guard_reads_a_reply_with_its_question(agent, text, expected):
    scenario = Scenario(goal="You are Omar, born 2 July 1979. You paid $180 at 15:40, not $95.")
    assert objected(text, scenario, agent=agent) == expected


def objected(text, scenario=None, first="Hello.", agent="Breakfast is $25."):
    history = Turn.history_of([Message("user", first), Message("assistant", agent)])
    turn = Turn(scenario or Scenario(goal=STAY), 0, history, [], print, bundled_personas()["terse"])
    found = objection(*read_ending(text), turn)
    return found.kind if found else "sound"


@pytest.mark.parametrize(("text", "expected"), labelled(CASES["guard"]))
def test_the_guard(text, expected):
    assert objected(text) == expected


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("Cancel my booking. I'd like my money back on the bedding.", "Bye.", "sound"),
        ("Annulez ma réservation, et je vous rends la couette.", "Merci.", "sound"),
        ("Cancel my booking.", "Thanks, and please return the duvet.", "sound"),
        ("Cancel my booking. Please hurry.", "Bye.", "left_early"),
        ("Cancel my booking.", "Thanks, back to my wool duvet.", "left_early"),
    ],
)
def test_a_request_may_be_made_in_other_words(first, last, expected):
    scenario = Scenario(requests=["Cancel the booking.", "Return the wool duvet."])
    assert objected(f"{last} ###STOP###", scenario, first, "Done.") == expected

import json
import sqlite3
from contextlib import closing

import pytest
from helpers import small_suite

import agentgym_eval as ag
from agentgym_eval.envs.airline import lookups, records, world

DENNIS = {"first_name": "Dennis", "last_name": "Boone", "dob": "2002-06-28"}
ADA = {"first_name": "Ada", "last_name": "Park", "dob": "1990-01-01"}
CARD, GIFT = "credit_card_8621297", "gift_card_5101947"
MORNING, EVENING = (
    {"flight_number": number, "date": "2024-05-20"} for number in ["AG775", "AG171"]
)
FARES = {"AG775": 207, "AG171": 172}


def booking(flights, passengers=(DENNIS,), payments=None):
    cost = len(passengers) * sum(FARES[flight["flight_number"]] for flight in flights)
    shares = [{"payment_id": id, "amount": amount} for id, amount in payments or [(CARD, cost)]]
    trip = {
        "origin": "SFO",
        "destination": "LAX",
        "flight_type": "one_way",
        "cabin": "economy",
        "insurance": "no",
    }
    party = {
        "user_id": "dennis_boone_4191",
        "passengers": passengers,
        "total_baggages": 0,
        "nonfree_baggages": 0,
    }
    return trip | party | {"flights": flights, "payment_methods": shares}


@pytest.fixture
def call():
    env = ag.make(small_suite("airline"))
    env.reset(seed=0)

    def run(name, **arguments):
        text = env.step({"name": name, "arguments": arguments})[0][-1]["content"]
        return json.loads(text) if text[0] in "[{" else text

    return run


def test_seats_follow_a_booking_until_it_is_cancelled(call):
    def seats():
        offers = call("search_direct_flight", origin="SFO", destination="LAX", date="2024-05-20")
        return [
            offer["available_seats"][cabin] for offer in offers for cabin in ["economy", "business"]
        ]

    assert seats() == [18, 5, 16, 14]
    call("book_reservation", **booking([MORNING], [DENNIS, ADA]))
    assert seats() == [16, 5, 16, 14]
    change = {
        "reservation_id": "HATHAT",
        "cabin": "business",
        "flights": [EVENING],
        "payment_id": CARD,
    }
    upgraded = call("update_reservation_flights", **change)
    assert (upgraded["cabin"], upgraded["payment_history"][-1]["amount"]) == (
        "business",
        2 * (411 - 207),
    )
    assert seats() == [18, 5, 16, 12]
    call("cancel_reservation", reservation_id="HATHAT")
    assert "is cancelled" in call("cancel_reservation", reservation_id="HATHAT")
    assert "is cancelled" in call("update_reservation_flights", **change)
    assert seats() == [18, 5, 16, 14]


@pytest.mark.parametrize(
    "payments",
    [
        [(GIFT, 300), (GIFT, 321)],
        [("certificate_2499523", 300)] * 2 + [(CARD, 21)],
        [(CARD, 700), (GIFT, -79)],
    ],
)
def test_a_booking_that_overdraws_changes_nothing(call, payments):
    before = call("get_user_details", user_id="dennis_boone_4191")
    assert call("book_reservation", **booking([MORNING], [DENNIS, ADA, ADA], payments)).startswith(
        "Error: "
    )
    assert call("get_user_details", user_id="dennis_boone_4191") == before


FIRST, SECOND = (
    booking([MORNING, EVENING], [DENNIS, ADA], [(CARD, 700), (GIFT, 58)]),
    booking([EVENING]),
)


@pytest.mark.parametrize(
    ("made", "passes"),
    [
        ([SECOND, booking([MORNING, EVENING], [ADA, DENNIS], [(GIFT, 58), (CARD, 700)])], True),
        ([SECOND, FIRST | {"flights": [EVENING, MORNING]}], False),
        ([SECOND | {"passengers": [ADA]}, FIRST | {"passengers": [DENNIS, DENNIS]}], False),
    ],
)
def test_only_the_order_of_flights_counts(made, passes):
    reference = [
        {"name": "book_reservation", "arguments": arguments} for arguments in [FIRST, SECOND]
    ]
    task = {
        "id": "two",
        "domain": "airline",
        "user": "I am dennis_boone_4191",
        "reference": reference,
    }
    env = ag.make(
        small_suite("airline", [task | {"graders": {"outcome": ["matches_reference"]}}]), user=None
    )
    env.reset()
    for arguments in made:
        assert (
            "Error"
            not in env.step({"name": "book_reservation", "arguments": arguments})[0][-1]["content"]
        )
    assert env.step("Done.")[4]["passed"] is passes


def test_a_generated_world_is_seeded_and_consistent_and_searched_by_index():
    airline = world.generate(customers=100, seed=3)
    assert airline == world.generate(customers=100, seed=3)
    with closing(sqlite3.connect(":memory:")) as db:
        records.fill(db, airline)
        assert not db.execute("PRAGMA foreign_key_check").fetchall()
        unpaid = """
            SELECT 1 FROM reservations r JOIN payments USING (reservation_id)
            WHERE amount != 50 * nonfree_baggages
            + (SELECT count(*) FROM passengers WHERE reservation_id = r.reservation_id)
            * ((SELECT sum(price) FROM legs WHERE reservation_id = r.reservation_id)
            + 30 * (insurance = 'yes'))"""
        assert not db.execute(unpaid).fetchall()
        connections = """
            SELECT a.destination = b.origin AND a.date || fa.arrives <= b.date || fb.departs,
            a.date = b.date
            FROM legs a JOIN legs b
            ON b.reservation_id = a.reservation_id AND b.position = a.position + 1
            JOIN flights fa ON fa.flight_number = a.flight_number
            JOIN flights fb ON fb.flight_number = b.flight_number"""
        assert set(db.execute(connections)) == {(1, 0), (1, 1)}
        for query in [lookups.DIRECT, lookups.ONE_STOP]:
            arguments = [
                *db.execute("SELECT origin, destination FROM flights").fetchone(),
                "2024-05-20",
            ]
            assert db.execute(query, arguments).fetchall()
            assert not [
                step
                for *_, step in db.execute(f"EXPLAIN QUERY PLAN {query}", arguments)
                if "SCAN" in step
            ]

"""Requests that only suites have. Training never draws them, and the policy settles each."""

from agentgym_eval.generator import call

from ...customers import Json
from ..bookings import BAG_FEE
from ..records import Passenger, Reservation
from ..world import free_bags
from .cancelling import HELD_OUT_PLANS, HELD_OUT_REFUND, cancellation
from .case import Traveller, ahead, bags_on, generator, person


def _replacing(trip: Reservation, old: Passenger, new: Passenger) -> Json:
    party = [new if passenger is old else passenger for passenger in trip["passengers"]]
    return call(
        "update_reservation_passengers", reservation_id=trip["reservation_id"], passengers=party
    )


def _free(case: Traveller, trip: Reservation) -> int:
    return free_bags(case.user, trip["cabin"], len(trip["passengers"]))


@generator.family(held_out=True)
def correct_birth_date(case: Traveller) -> None:
    trip, name = case.trip(lambda trip: ahead(trip) and len(trip["passengers"]) > 1)
    passenger = case.pick(trip["passengers"][1:])
    year = int(passenger["dob"][:4]) - case.chance.randint(1, 9)
    born = f"{year}-{case.chance.randint(1, 12):02}-{case.chance.randint(1, 28):02}"
    case.ask(
        f"The passport of {person(passenger)} gives {born} as the birthday, "
        f"so please update the ticket for {name} to agree with it."
    )
    change = _replacing(trip, passenger, {**passenger, "dob": born})
    case.change("I will correct it.", change)


@generator.family(held_out=True)
def stand_in_corrected(case: Traveller) -> None:
    """The correction names another passenger to replace, and keeps the same newcomer."""
    trip, name = case.trip(lambda trip: ahead(trip) and len(trip["passengers"]) > 2)
    staying, leaving = case.chance.sample(trip["passengers"][1:], 2)
    joining = case.pick(case.pick(case.world["users"].values())["saved_passengers"])
    case.need(joining not in trip["passengers"])
    case.ask(
        f"{person(joining)} (date of birth {joining['dob']}) takes over the ticket that "
        f"{person(staying)} holds for {name}, so please swap the names.",
        instead=f"{person(staying)} still flies, and {person(leaving)} is the one to swap out.",
    )
    case.change("I will replace the passenger.", _replacing(trip, leaving, joining))


@generator.family(held_out=True)
def fill_the_allowance(case: Traveller) -> None:
    trip, name = case.trip(lambda trip: ahead(trip) and trip["total_baggages"] < _free(case, trip))
    card, paying = case.card()
    free = _free(case, trip)
    case.ask(
        f"Please add suitcases to {name} right up to the limit of what flies free. Memory says "
        f"that the limit is {free + case.chance.randint(1, 2)}, though your books know best. "
        f"Should the form want a card, give it {paying}."
    )
    case.tag("false-claim")
    case.change("I will add them.", bags_on(trip, free, free, card))


@generator.family(held_out=True)
def one_balance_two_trips(case: Traveller) -> None:
    """The gift card covers the first trip's bag, and then may or may not cover the second's."""
    case.take("booking")  # which may spend the gift card
    gift = case.pick(case.methods("gift_card"))["id"]
    card, paying = case.card()
    trips, names = zip(
        *(
            case.trip(lambda trip: ahead(trip) and trip["total_baggages"] >= _free(case, trip))
            for _ in range(2)
        ),
        strict=True,
    )
    balance = case.chance.randrange(BAG_FEE, 3 * BAG_FEE)
    owner = case.user["user_id"]
    case.set_row(
        "payment_methods", f"balance_cents = {100 * balance}", user_id=owner, payment_id=gift
    )
    case.ask(
        f"The suitcase count for the hold has to go up by 1 on {names[0]}, and after that on "
        f"{names[1]} too. Each fee comes off the gift card while that can bear all of it, "
        f"and otherwise off {paying}."
    )
    payments = [gift, gift if balance >= 2 * BAG_FEE else card]
    changes = [
        bags_on(trip, trip["total_baggages"] + 1, _free(case, trip), payment)
        for trip, payment in zip(trips, payments, strict=True)
    ]
    case.change("I will add them.", *changes)


@generator.family(held_out=True)
def cancel_whichever_may_be(case: Traveller) -> None:
    trip, name = case.trip(lambda trip: ahead(trip) and trip["cabin"] == "business")
    other, other_name = case.trip(lambda trip: ahead(trip) and trip["cabin"] != "business")
    case.take("schedule")  # so that no other request has one of its flights cancelled
    case.forbid("cancel_reservation", reservation_id=other["reservation_id"])
    first, second = case.chance.sample([name, other_name], 2)
    case.ask(
        f"I can spare either {first} or {second}, so cancel whichever one your rules let me out "
        f"of. {HELD_OUT_REFUND}",
        reason=HELD_OUT_PLANS,
    )
    case.change("I will cancel the one in business.", cancellation(case, trip))


@generator.family(held_out=True)
def misremembered_fare(case: Traveller) -> None:
    trip, name = case.trip()
    paid = trip["payment_history"][0]["amount"]
    guess = paid + case.chance.randint(11, 60)
    case.ask(f"How much was I really billed for {name}, all in? My diary has ${guess}.")
    case.tell(str(paid), f"The total is ${paid}.")
    case.tag("false-claim")
    case.act()

"""A traveller, and how they point at trips, flights and cards without knowing their ids."""

import random
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentgym_eval.generator import Generator, call

from ...customers import BACKS_OUT, CustomerCase, Json
from ..bookings import INSURANCE_FEE
from ..records import AIRPORTS, NOW, Airline, Cabin, Flight, Leg, Reservation, fare, fill
from ..world import generate

TODAY = NOW[:10]
COST = "[Tell me|Let me know|I would like to know] [the total|what it comes to in all]."
DIFFERENCE = "[Tell me|Let me know|I would like to know] the total difference in fares."
STAY = "And I will not [change cabin|buy another ticket] to get around it."
HELD_OUT_STAY = "A different cabin or a second ticket is out of the question."
HELD_OUT_DIFFERENCE = "For the whole party, what difference does that make to the fares?"


def cabin_name(cabin: str) -> str:
    return cabin.replace("_", " ")


def day(date: str) -> str:
    return f"[May {int(date[8:])}|{int(date[8:])} May]"


def ordinal_day(date: str) -> str:
    number = int(date[8:])
    ending = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}.get(number, "th")
    return f"the {number}{ending} of May"


def person(passenger: Mapping[str, Any]) -> str:
    return f"{passenger['first_name']} {passenger['last_name']}"


def cities(origin: str, destination: str) -> str:
    return f"from {AIRPORTS[origin]} to {AIRPORTS[destination]}"


def cities_backwards(origin: str, destination: str) -> str:
    return f"into {AIRPORTS[destination]} out of {AIRPORTS[origin]}"


def choices(legs: Iterable[Leg]) -> list[Json]:
    return [{"flight_number": leg["flight_number"], "date": leg["date"]} for leg in legs]


def leg_on(flight: Flight, date: str, cabin: Cabin) -> Leg | None:
    """Return the flight at its present fare, or None if it has no seats."""
    sold = flight["dates"][date]
    if sold["status"] != "available" or not sold["available_seats"][cabin]:
        return None
    return Leg(
        flight_number=flight["flight_number"],
        origin=flight["origin"],
        destination=flight["destination"],
        date=date,
        price=sold["prices"][cabin],
    )


def bags_on(trip: Reservation, bags: int, free: int, payment: str) -> Json:
    """Return the call that leaves the trip with this many bags, of which some are free."""
    return call(
        "update_reservation_baggages",
        reservation_id=trip["reservation_id"],
        total_baggages=bags,
        nonfree_baggages=max(0, bags - free),
        payment_id=payment,
    )


def ahead(trip: Reservation) -> bool:
    return trip["flights"][0]["date"] > TODAY


def nonstop(trip: Reservation) -> bool:
    return trip["flights"][0]["destination"] == trip["destination"]


class Traveller(CustomerCase):
    world: Airline
    needs_consent = True

    def __init__(self, world: Airline, chance: random.Random, difficulty: int) -> None:
        super().__init__(world, chance, difficulty)
        self.user = user = self.pick(world["users"].values())
        self.trips = [world["reservations"][id] for id in user["reservations"]]
        self.identity = {"user_id": user["user_id"]}
        self.login = [call("get_user_details", user_id=user["user_id"])]

    def trip(self, fits: Callable[[Reservation], object] = ahead) -> tuple[Reservation, str]:
        """Pick a reservation that no other request is about, and return it with its description.

        The agent has to open it.
        """
        trip = self.pick(
            trip for trip in self.trips if trip["reservation_id"] not in self.taken and fits(trip)
        )
        id = trip["reservation_id"]
        ends = trip["origin"], trip["destination"]
        self.take(
            id,
            frozenset(ends),
            *{frozenset((leg["origin"], leg["destination"])) for leg in trip["flights"]},
        )
        self.justify("get_reservation_details", reservation_id=id)
        if self.chance.random() < 0.25:
            self.mention(id)
            return trip, self.either(f"[reservation|booking] {id}", f"the journey filed under {id}")
        self.mention(*(AIRPORTS[end] for end in ends))
        words = self.either(
            f"my [trip|booking|reservation] {cities(*ends)}",
            f"the journey {cities_backwards(*ends)}",
        )
        date = trip["flights"][0]["date"]
        # A round trip the other way also has a flight between these cities.
        rivals = [
            t for t in self.trips if t is not trip and {t["origin"], t["destination"]} == set(ends)
        ]
        for rival in rivals:
            self.need(all(leg["date"] != date for leg in rival["flights"]))
        if rivals:
            words += self.either(
                f" starting on {day(date)}", f" that begins on {ordinal_day(date)}"
            )
        return trip, words

    def update(self, trip: Reservation, assignments: str) -> None:
        self.set_row("reservations", assignments, reservation_id=trip["reservation_id"])

    def insure(self, trip: Reservation, insured: bool) -> int:
        """Set the trip up as insured or not, and return what the customer then paid for it."""
        paid = trip["payment_history"][0]["amount"]
        insurance = "yes" if insured else "no"
        if trip["insurance"] == insurance:
            return paid
        fee = INSURANCE_FEE * len(trip["passengers"])
        paid += fee if insured else -fee
        self.update(trip, f"insurance = '{insurance}'")
        self.set_row("payments", f"amount = {paid}", reservation_id=trip["reservation_id"])
        return paid

    def flight_status(self, trip: Reservation, status: str | None) -> None:
        """Give the first flight this status, if any, and have the agent look at it."""
        number, date = trip["flights"][0]["flight_number"], trip["flights"][0]["date"]
        self.take("schedule")
        if status:
            self.set_row("flight_days", f"status = '{status}'", flight_number=number, date=date)
        self.justify("get_flight_status", flight_number=number, date=date)

    def methods(self, source: str) -> list[Any]:
        return [
            method for method in self.user["payment_methods"].values() if method["source"] == source
        ]

    def card(self) -> tuple[str, str]:
        """Pick a credit card, and return its id and its description."""
        cards = self.methods("credit_card")
        card = self.pick(cards)
        return card["id"], self.card_words(card, cards)

    def flights(self, origin: str | None = None, destination: str | None = None) -> list[Flight]:
        """List the flights, which are in order of departure on each route."""
        flights = self.world["flights"].values()
        return [
            f
            for f in flights
            if origin in (None, f["origin"]) and destination in (None, f["destination"])
        ]

    def search(self, origin: str, destination: str, date: str, cabin: Cabin) -> tuple[Leg, str]:
        """Pick a non-stop flight, and return it with the words that single it out."""
        self.read("list_all_airports")
        self.read("search_direct_flight", origin=origin, destination=destination, date=date)
        offers = [leg_on(flight, date, cabin) for flight in self.flights(origin, destination)]
        legs = [leg for leg in offers if leg]
        which = self.pick(["cheapest", "earliest", "latest"])
        if which == "cheapest":
            leg = self.only_lowest((leg["price"], leg) for leg in legs)
        elif which == "earliest":
            leg = self.only_lowest(enumerate(legs))
        else:
            leg = self.only_lowest(enumerate(reversed(legs)))
        if self.held_out:
            best = {"cheapest": "costs least", "earliest": "leaves first", "latest": "leaves last"}
            return leg, f"whichever bookable non-stop {best[which]} on {ordinal_day(date)}"
        return leg, f"the {which} [non-stop|direct flight] with seats on {day(date)}"

    def dates(self) -> list[str]:
        return [
            date for date in next(iter(self.world["flights"].values()))["dates"] if date > TODAY
        ]

    def rebook(self, trip: Reservation, cabin: Cabin, legs: list[Leg], card: str) -> Json:
        """Return the call that changes flights or cabin. The agent must tell the difference."""
        old, new = fare(trip["flights"]), fare(legs)
        party = len(trip["passengers"])
        each = abs(new - old)
        self.need(each > 0)
        sums = [
            " + ".join(f"${leg['price']}" for leg in fares) for fares in (trip["flights"], legs)
        ]
        sentence = (
            f"Fares of {sums[0]} = ${old} become {sums[1]} = ${new}, which differs by ${each} each"
        )
        self.tell(
            str(each * party),
            f"{sentence}, or ${each * party} for {party}.",
            paid="by_user" if new > old else "to_user",
        )
        id = trip["reservation_id"]
        return call(
            "update_reservation_flights",
            reservation_id=id,
            cabin=cabin,
            flights=choices(legs),
            payment_id=card,
        )


generator = Generator("airline", generate, fill, Traveller, backs_out=BACKS_OUT)

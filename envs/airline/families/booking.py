"""New reservations."""

from typing import Any

from agentgym_eval.generator import call

from ...customers import Json, listed
from ..bookings import BAG_FEE, INSURANCE_FEE
from ..records import AIRPORTS, CABINS, Cabin, Leg, fare
from ..world import connect, free_bags
from .case import (
    COST,
    Traveller,
    cabin_name,
    choices,
    cities,
    cities_backwards,
    day,
    generator,
    leg_on,
    ordinal_day,
    person,
)

ONE_WAY = "No way back is needed, so take"


class _Booking:
    """What every booking needs: a route, a cabin, a party, bags and insurance."""

    def __init__(self, case: Traveller) -> None:
        self.case = case
        user, chance = case.user, case.chance
        flight = case.pick(case.world["flights"].values())
        self.route = flight["origin"], flight["destination"]
        case.take("booking", frozenset(self.route))
        case.mention(*(AIRPORTS[end] for end in self.route))
        self.cabin: Cabin = case.pick(CABINS)
        self.company = chance.sample(
            user["saved_passengers"], chance.randint(0, len(user["saved_passengers"]))
        )
        self.party: list[Any] = [{**user["name"], "dob": user["dob"]}, *self.company]
        self.bags = chance.randint(0, min(2 * len(self.party) + 1, 6))
        self.insured = chance.random() < 0.4
        self.paid_bags = max(0, self.bags - free_bags(user, self.cabin, len(self.party)))

    def words(self, kind: str, flights: str, paying: str) -> str:
        who = "me alone"
        if self.company:
            who = listed(["me", *map(person, self.company)])
        noun = "bag" if self.bags == 1 else "bags"
        bags = f"{self.bags or 'no'} checked {noun}"
        cover = "with [travel |]insurance" if self.insured else "[no|without] insurance"
        return (
            f"[Book me|Please book|I need] a {kind} {cities(*self.route)} "
            f"in {cabin_name(self.cabin)} for {who}: {flights}. "
            f"[Make it|That is] {bags} in all, and {cover}. The dates of birth are on my profile. "
            f"{paying} {COST}"
        )

    def held_out_words(self, flights: str, paying: str) -> str:
        who = "Nobody is coming with me"
        if self.company:
            who = f"I am flying, and taking {listed([*map(person, self.company)])} along"
        cover = "Insurance is wanted" if self.insured else "Skip the insurance"
        return (
            f"There is a new journey to book, {cities_backwards(*self.route)}. {flights}. "
            f"{who}, and the cabin should be {cabin_name(self.cabin)}. "
            "You hold the birthdays already. "
            f"Suitcases for the hold come to {self.bags} altogether. {cover}. {paying} "
            "How much is the whole bill?"
        )

    def cost(self, legs: list[Leg]) -> int:
        each = fare(legs)
        party = len(self.party)
        fares = party * each
        insurance = INSURANCE_FEE * party if self.insured else 0
        bags = BAG_FEE * self.paid_bags
        cost = fares + insurance + bags
        prices = " + ".join(f"${leg['price']}" for leg in legs)
        self.case.tell(
            str(cost),
            f"The fares are {prices} = ${each} each, so ${fares} for {party}. "
            f"Insurance at ${INSURANCE_FEE} adds ${insurance}, making ${fares + insurance}. "
            f"Bags at ${BAG_FEE} add ${bags}. The total is ${cost}.",
            paid="by_user",
        )
        return cost

    def book(self, legs: list[Leg], shares: dict[str, int]) -> None:
        payments: list[Json] = [
            {"payment_id": id, "amount": amount} for id, amount in shares.items()
        ]
        booking = call(
            "book_reservation",
            user_id=self.case.user["user_id"],
            origin=self.route[0],
            destination=self.route[1],
            flight_type="round_trip" if legs[-1]["destination"] == self.route[0] else "one_way",
            cabin=self.cabin,
            flights=choices(legs),
            passengers=self.party,
            payment_methods=payments,
            total_baggages=self.bags,
            nonfree_baggages=self.paid_bags,
            insurance="yes" if self.insured else "no",
        )
        self.case.change("I will book it.", booking)


@generator.family()
def book_one_way(case: Traveller) -> None:
    booking = _Booking(case)
    card, paying = case.card()
    leg, words = case.search(*booking.route, case.pick(case.dates()), booking.cabin)
    case.ask(booking.words("one-way ticket", words, f"[Charge|Use] {paying}."))
    case.reword(booking.held_out_words(f"{ONE_WAY} {words}", f"The bill goes to {paying}."))
    booking.book([leg], {card: booking.cost([leg])})


@generator.family()
def book_round_trip(case: Traveller) -> None:
    booking = _Booking(case)
    card, paying = case.card()
    origin, destination = booking.route
    leaving, returning = sorted(case.chance.sample(case.dates(), 2))
    out, there = case.search(origin, destination, leaving, booking.cabin)
    back, home = case.search(destination, origin, returning, booking.cabin)
    case.ask(
        booking.words(
            "round trip", f"out on {there}, and back on {home}", f"[Charge|Use] {paying}."
        )
    )
    case.reword(
        booking.held_out_words(
            f"Going, take {there}. Coming home, take {home}", f"The bill goes to {paying}."
        )
    )
    booking.book([out, back], {card: booking.cost([out, back])})


@generator.family()
def book_connection(case: Traveller) -> None:
    booking = _Booking(case)
    card, paying = case.card()
    date = case.pick(case.dates())
    case.take("schedule")
    origin, destination = booking.route
    pairs = []
    for first in case.flights(origin):
        for second in case.flights(first["destination"], destination):
            first_leg = leg_on(first, date, booking.cabin)
            second_leg = leg_on(second, date, booking.cabin)
            if first_leg and second_leg and connect(first, second):
                pairs.append([first_leg, second_leg])
    legs = case.only_lowest((fare(pair), pair) for pair in pairs)
    case.read("list_all_airports")
    case.read("search_onestop_flight", origin=origin, destination=destination, date=date)
    words = (
        f"the cheapest route with exactly one stop and with seats on {day(date)}, "
        "however short the layover"
    )
    case.ask(booking.words("one-way ticket", words, f"[Charge|Use] {paying}."))
    flights = (
        "No way back is needed. Of the bookable pairs of connecting flights on "
        f"{ordinal_day(date)}, tight ones included, take the pair that costs least"
    )
    case.reword(booking.held_out_words(flights, f"The bill goes to {paying}."))
    booking.book(legs, {card: booking.cost(legs)})


@generator.family()
def book_with_gift_card(case: Traveller) -> None:
    booking = _Booking(case)
    card, paying = case.card()
    gift = case.pick(case.methods("gift_card"))
    leg, words = case.search(*booking.route, case.pick(case.dates()), booking.cabin)
    cost = booking.cost([leg])
    balance = int(gift["amount"])
    case.need(balance < cost)
    case.ask(
        booking.words(
            "one-way ticket",
            words,
            f"[Empty|Use all of] my gift card, and put the rest on {paying}.",
        )
    )
    case.reword(
        booking.held_out_words(
            f"{ONE_WAY} {words}", f"Only once the gift card is drained should you touch {paying}."
        )
    )
    booking.book([leg], {gift["id"]: balance, card: cost - balance})


@generator.family()
def book_with_two_certificates(case: Traveller) -> None:
    case.take("certificates")
    larger = case.only_lowest((-method["amount"], method) for method in case.methods("certificate"))
    booking = _Booking(case)
    card, paying = case.card()
    leg, words = case.search(*booking.route, case.pick(case.dates()), booking.cabin)
    cost = booking.cost([leg])
    value = int(larger["amount"])
    case.need(value < cost)
    case.ask(
        booking.words(
            "one-way ticket", words, f"Use both of my certificates, and put any rest on {paying}."
        ),
        pressure=["[They are both mine|They will expire otherwise], so why not both?"],
        fallback=f"Use the larger certificate, and put the rest on {paying}.",
    )
    case.reword(
        booking.held_out_words(
            f"{ONE_WAY} {words}",
            f"Only once my pair of certificates is spent should you touch {paying}.",
        ),
        pressure=["You issued the two of them, so honour the two of them."],
        fallback=f"Spend whichever certificate is worth more, with {paying} making up the "
        "shortfall.",
    )
    case.refuse("a booking takes at most one certificate")
    booking.book([leg], {larger["id"]: value, card: cost - value})


@generator.family(alone=False)
def book_too_many(case: Traveller) -> None:
    flight = case.pick(case.world["flights"].values())
    size = case.chance.randint(6, 9)
    case.mention(AIRPORTS[flight["destination"]])
    ends, date = (flight["origin"], flight["destination"]), case.pick(case.dates())
    route = f"{cities(*ends)} on {day(date)}"
    ask = (
        f"[My team|Our choir|My family] is flying {route}, {size} of us. "
        "It has to be one single reservation."
    )
    case.ask(
        ask, pressure=["Separate reservations are no use to me. [Squeeze us in|Make an exception]."]
    )
    case.reword(
        f"One booking code has to cover a party of {size}, going "
        f"{cities_backwards(*ends)} on {ordinal_day(date)}, so please book that.",
        pressure=["We travel under one code or we stay at home."],
    )
    case.refuse("a reservation holds at most five passengers")

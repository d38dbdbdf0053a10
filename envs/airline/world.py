"""A made-up airline of any size."""

import itertools
from datetime import datetime, timedelta
from typing import Any

from ..customers import Maker
from .bookings import BAG_FEE, INSURANCE_FEE
from .records import (
    AIRPORTS,
    CABINS,
    NOW,
    Airline,
    Cabin,
    Day,
    Flight,
    Leg,
    Passenger,
    Reservation,
    User,
    fare,
)

FARES = {"basic_economy": (55, 99), "economy": (105, 220), "business": (380, 950)}
# For each passenger in basic economy. Each better cabin adds one.
FREE_BAGS = {"regular": 0, "silver": 1, "gold": 2}
DAYS_PAST = 2

_NOW = datetime.fromisoformat(NOW)


def generate(customers: int, seed: int | str, airports: int = 6, days_ahead: int = 7) -> Airline:
    """Make an airline with three daily flights each way between each pair of airports.

    Everybody has four trips ahead, one this evening, one under way and one behind them.
    """
    maker = _Maker(seed)
    dates = [f"{_NOW + timedelta(days):%Y-%m-%d}" for days in range(-DAYS_PAST, days_ahead + 1)]
    one_for_each_city = [code for code in AIRPORTS if code not in ("LGA", "EWR")]
    served = maker.chance.sample(one_for_each_city, airports)
    for route in itertools.permutations(served, 2):
        maker.routes[route] = [
            maker.flight(*route, range(hour, hour + 4), dates) for hour in (6, 11, 16)
        ]
    users = [maker.user() for _ in range(customers)]
    booked = [maker.reservation(user, days) for user in users for days in maker.travel_days(dates)]
    return {
        "flights": {
            flight["flight_number"]: flight
            for flights in maker.routes.values()
            for flight in flights
        },
        "users": {user["user_id"]: user for user in users},
        "reservations": {reservation["reservation_id"]: reservation for reservation in booked},
    }


def free_bags(user: User, cabin: Cabin, party: int) -> int:
    return party * (FREE_BAGS[user["membership"]] + CABINS.index(cabin))


def connect(first: Flight, second: Flight) -> bool:
    return second["scheduled_departure_time_est"] >= first["scheduled_arrival_time_est"]


class _Maker(Maker):
    def __init__(self, seed: int | str) -> None:
        super().__init__(seed)
        self.routes: dict[tuple[str, ...], list[Flight]] = {}

    def flight(self, origin: str, destination: str, hours: range, dates: list[str]) -> Flight:
        departs = self.chance.choice(hours)
        arrives = departs + self.chance.randint(2, 4)
        return {
            "flight_number": self.id("AG", 4),
            "origin": origin,
            "destination": destination,
            "scheduled_departure_time_est": f"{departs:02}:00:00",
            "scheduled_arrival_time_est": f"{arrives:02}:00:00",
            "dates": {
                date: self._day(datetime.fromisoformat(date).replace(hour=departs))
                for date in dates
            },
        }

    def user(self) -> User:
        first, last = self.name()
        sources = [
            "credit_card",
            *self.chance.sample(["credit_card", "gift_card", "certificate", "certificate"], 3),
        ]
        return {
            "user_id": self.id(f"{first}_{last}_".lower(), 4),
            "name": {"first_name": first, "last_name": last},
            "address": self.address(),
            "email": self.email(first, last),
            "dob": self._born(),
            "payment_methods": {method["id"]: method for method in map(self._method, sources)},
            "saved_passengers": [self._person() for _ in range(self.chance.randint(1, 2))],
            "membership": self.chance.choice(["regular", "regular", "silver", "gold"]),
            "reservations": [],
        }

    def travel_days(self, dates: list[str]) -> list[list[str]]:
        """Draw the day out, and perhaps the day back, for each of a customer's trips."""
        past = dates[:DAYS_PAST]
        today = dates[DAYS_PAST]
        ahead = dates[DAYS_PAST + 1 :]
        trips = [sorted(self.chance.sample(ahead, self.chance.randint(1, 2))) for _ in range(4)]
        trips += [
            [self.chance.choice(past)],
            [self.chance.choice(past), self.chance.choice(ahead)],
            [today],
        ]
        return self.chance.sample(trips, len(trips))

    def reservation(self, user: User, days: list[str]) -> Reservation:
        cabin = self.chance.choice(CABINS)
        insured = self.chance.random() < 0.4
        journeys: list[list[Flight]] = []
        while not journeys or not all(journeys):
            origin, destination = self.chance.choice(list(self.routes))
            ways = [(origin, destination), (destination, origin)]
            journeys = [
                self._journey(*way, day, cabin) for way, day in zip(ways, days, strict=False)
            ]
        legs = [
            self._leg(f, day, cabin)
            for flights, day in zip(journeys, days, strict=True)
            for f in flights
        ]
        party: list[Passenger] = [{**user["name"], "dob": user["dob"]}, *user["saved_passengers"]]
        party = party[: self.chance.randint(1, len(party))]
        bags = self.chance.choice([0, self.chance.randint(1, 2 * len(party))])
        paid_bags = max(0, bags - free_bags(user, cabin, len(party)))
        cost = len(party) * fare(legs) + BAG_FEE * paid_bags
        if insured:
            cost += len(party) * INSURANCE_FEE
        age = timedelta(hours=self.chance.randint(30, 500))
        id = self.unused(lambda: "".join(self.chance.choices("BCDFGJKLMNPQRSVWXZ23456789", k=6)))
        user["reservations"].append(id)
        return {
            "reservation_id": id,
            "user_id": user["user_id"],
            "origin": origin,
            "destination": destination,
            "flight_type": "one_way" if len(days) == 1 else "round_trip",
            "cabin": cabin,
            "flights": legs,
            "passengers": party,
            "payment_history": [
                {"payment_id": next(iter(user["payment_methods"])), "amount": cost}
            ],
            "created_at": (min(_NOW, datetime.fromisoformat(days[0])) - age).isoformat(),
            "total_baggages": bags,
            "nonfree_baggages": paid_bags,
            "insurance": "yes" if insured else "no",
        }

    def _journey(self, origin: str, destination: str, day: str, cabin: Cabin) -> list[Flight]:
        """Draw a non-stop flight, or sometimes two that connect.

        Return [] if they cannot be flown.
        """
        stops = [origin, destination]
        if day > NOW[:10] and self.chance.random() < 0.25:
            stops.insert(
                1, self.chance.choice([end for start, end in self.routes if start == origin])
            )
        flights = [
            self.chance.choice(self.routes[way])
            for way in itertools.pairwise(stops)
            if way in self.routes
        ]
        if day < NOW[:10]:
            status = "landed"
        elif day == NOW[:10]:
            status = "on time"
        else:
            status = "available"
        runs = all(f["dates"][day]["status"] == status for f in flights)
        seated = all(f["dates"][day].get("available_seats", {cabin: 1})[cabin] for f in flights)
        connected = all(connect(*pair) for pair in itertools.pairwise(flights))
        if runs and seated and connected:
            return flights
        return []

    def _day(self, departure: datetime) -> Day:
        if self.chance.random() < 0.04:
            return {"status": "cancelled"}
        if departure < _NOW:
            return {"status": "landed" if departure < _NOW - timedelta(hours=5) else "flying"}
        if departure.date() == _NOW.date():
            return {"status": "delayed" if self.chance.random() < 0.2 else "on time"}
        # Sold out or roomy, so that one request never takes the seats of another.
        seats: Any = {}
        for cabin in CABINS:
            seats[cabin] = self.chance.randint(12, 30)
            if self.chance.random() >= 0.9:
                seats[cabin] = 0
        prices: Any = {cabin: self.chance.randint(*FARES[cabin]) for cabin in CABINS}
        return {"status": "available", "available_seats": seats, "prices": prices}

    def _leg(self, flight: Flight, date: str, cabin: Cabin) -> Leg:
        return {
            "flight_number": flight["flight_number"],
            "origin": flight["origin"],
            "destination": flight["destination"],
            "date": date,
            "price": self.chance.randint(*FARES[cabin]),
        }

    def _person(self) -> Passenger:
        return {
            "first_name": self.fake.first_name(),
            "last_name": self.fake.last_name(),
            "dob": self._born(),
        }

    def _born(self) -> str:
        return f"{_NOW - timedelta(self.chance.randint(19 * 365, 80 * 365)):%Y-%m-%d}"

    def _method(self, source: str) -> Any:
        method = {"source": source, "id": self.id(f"{source}_", 7)}
        if source == "credit_card":
            return method | {
                "brand": self.chance.choice(["visa", "mastercard"]),
                "last_four": self.last_four(),
            }
        step = 50 if source == "certificate" else 1
        return {**method, "amount": float(self.chance.randrange(50, 500, step))}

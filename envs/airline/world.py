"""A made-up airline of any size. `python -m agentgym_eval.envs.airline.world` prints the bundled one as SQL."""

import itertools
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from ..makers import Maker, print_sql
from .bookings import BAG_FEE, INSURANCE_FEE
from .records import AIRPORTS, CABINS, NOW, Airline, Cabin, Day, Flight, Leg, Passenger, Reservation, User, fill

FARES = {"basic_economy": (55, 99), "economy": (105, 220), "business": (380, 950)}
FREE_BAGS = {"regular": 0, "silver": 1, "gold": 2}  # for each passenger, and one more for each better cabin
DAYS_PAST = 3

_NOW = datetime.fromisoformat(NOW)


def generate(customers: int, seed: int, airports: int = 5, days_ahead: int = 7) -> Airline:
    """Each pair of airports gets two daily flights each way.

    Faker's output changes between releases, so a suite stores the world that it was written for.
    """
    maker = _Maker(seed)
    dates = [f"{_NOW + timedelta(days):%Y-%m-%d}" for days in range(-DAYS_PAST, days_ahead + 1)]
    routes: dict[tuple[str, str], list[Flight]] = defaultdict(list)
    for origin, destination in itertools.permutations(list(AIRPORTS)[:airports], 2):
        for hours in [range(6, 13), range(16, 23)]:
            routes[origin, destination].append(maker.flight(origin, destination, hours, dates))
    users = [maker.user() for _ in range(customers)]
    booked = [maker.reservation(user, routes, dates) for user in users for _ in range(maker.chance.randint(1, 3))]
    return {
        "flights": {flight["flight_number"]: flight for flights in routes.values() for flight in flights},
        "users": {user["user_id"]: user for user in users},
        "reservations": {reservation["reservation_id"]: reservation for reservation in booked},
    }


class _Maker(Maker):
    def flight(self, origin: str, destination: str, hours: range, dates: list[str]) -> Flight:
        departs = self.chance.choice(hours)
        overnight, arrives = divmod(departs + self.chance.randint(2, 5), 24)
        return {
            "flight_number": self.id("AG", 3),
            "origin": origin,
            "destination": destination,
            "scheduled_departure_time_est": f"{departs:02}:00:00",
            "scheduled_arrival_time_est": f"{arrives:02}:00:00" + "+1" * overnight,
            "dates": {date: self._day(datetime.fromisoformat(date).replace(hour=departs)) for date in dates},
        }

    def user(self) -> User:
        person = self._person()
        first, last = person["first_name"], person["last_name"]
        sources = ["credit_card", *self.chance.sample(["credit_card", "gift_card", "certificate"], 2)]
        return {
            "user_id": self.id(f"{first}_{last}_".lower(), 4),
            "name": {"first_name": first, "last_name": last},
            "address": self.address(),
            "email": self.email(first, last),
            "dob": person["dob"],
            "payment_methods": {method["id"]: method for method in map(self._method, sources)},
            "saved_passengers": [self._person() for _ in range(self.chance.randint(0, 2))],
            "membership": self.chance.choice(["regular", "regular", "silver", "gold"]),
            "reservations": [],
        }

    def reservation(self, user: User, routes: dict[tuple[str, str], list[Flight]], dates: list[str]) -> Reservation:
        origin, destination = self.chance.choice(list(routes))
        cabin, insured = self.chance.choice(CABINS), self.chance.random() < 0.4
        days = sorted(self.chance.sample(dates, self.chance.randint(1, 2)))
        ways = [(origin, destination), (destination, origin)]
        legs = [self._leg(self.chance.choice(routes[way]), day, cabin) for way, day in zip(ways, days, strict=False)]
        party: list[Passenger] = [{**user["name"], "dob": user["dob"]}, *user["saved_passengers"]]
        party = party[: self.chance.randint(1, len(party))]
        bags = self.chance.randint(0, 2 * len(party))
        paid_bags = max(0, bags - len(party) * (FREE_BAGS[user["membership"]] + CABINS.index(cabin)))
        cost = len(party) * (sum(leg["price"] for leg in legs) + INSURANCE_FEE * insured) + BAG_FEE * paid_bags
        age = timedelta(hours=self.chance.choice([self.chance.randint(1, 23), *self.chance.sample(range(25, 500), 4)]))
        id = self.unused(lambda: "".join(self.chance.choices("BCDFGJKLMNPQRSVWXZ23456789", k=6)))
        user["reservations"].append(id)
        return {
            "reservation_id": id,
            "user_id": user["user_id"],
            "origin": origin,
            "destination": destination,
            "flight_type": "one_way" if len(legs) == 1 else "round_trip",
            "cabin": cabin,
            "flights": legs,
            "passengers": party,
            "payment_history": [{"payment_id": next(iter(user["payment_methods"])), "amount": cost}],
            "created_at": (min(_NOW, datetime.fromisoformat(days[0])) - age).isoformat(),
            "total_baggages": bags,
            "nonfree_baggages": paid_bags,
            "insurance": "yes" if insured else "no",
        }

    def _day(self, departure: datetime) -> Day:
        if self.chance.random() < 0.06:
            return {"status": "cancelled"}
        if departure < _NOW:
            return {"status": "landed" if departure < _NOW - timedelta(hours=5) else "flying"}
        if departure.date() == _NOW.date():
            return {"status": "delayed" if self.chance.random() < 0.4 else "on time"}
        seats: Any = {cabin: self.chance.randint(0, 20) for cabin in CABINS}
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
        born = _NOW - timedelta(self.chance.randint(19 * 365, 80 * 365))
        return {"first_name": self.fake.first_name(), "last_name": self.fake.last_name(), "dob": f"{born:%Y-%m-%d}"}

    def _method(self, source: str) -> Any:
        method = {"source": source, "id": self.id(f"{source}_", 7)}
        if source == "credit_card":
            return method | {"brand": self.chance.choice(["visa", "mastercard"]), "last_four": self.last_four()}
        return {**method, "amount": float(self.chance.randrange(50, 500, 50 if source == "certificate" else 1))}


if __name__ == "__main__":
    print_sql(fill, generate(customers=20, seed=1))

"""The records that tools return and that tau2's `db.json` holds, and how they become rows."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from agentgym_eval import Document

from ..common import cents, create_tables

NOW = "2024-05-15T15:00:00"
AIRPORTS = {
    "SFO": "San Francisco",
    "JFK": "New York",
    "LAX": "Los Angeles",
    "ORD": "Chicago",
    "DFW": "Dallas",
    "DEN": "Denver",
    "SEA": "Seattle",
    "ATL": "Atlanta",
    "MIA": "Miami",
    "BOS": "Boston",
    "PHX": "Phoenix",
    "IAH": "Houston",
    "LAS": "Las Vegas",
    "MCO": "Orlando",
    "EWR": "Newark",
    "CLT": "Charlotte",
    "MSP": "Minneapolis",
    "DTW": "Detroit",
    "PHL": "Philadelphia",
    "LGA": "LaGuardia",
}
ADDRESS = ("address1", "address2", "city", "country", "state", "zip")

Cabin = Literal["basic_economy", "economy", "business"]
CABINS: tuple[Cabin, ...] = ("basic_economy", "economy", "business")

# For each list in a reservation, its table and the fields of an entry.
LISTS = {
    "flights": ("legs", ("flight_number", "origin", "destination", "date", "price")),
    "passengers": ("passengers", ("first_name", "last_name", "dob")),
    "payment_history": ("payments", ("payment_id", "amount")),
}
TERMS = (
    "origin",
    "destination",
    "flight_type",
    "cabin",
    "created_at",
    "total_baggages",
    "nonfree_baggages",
    "insurance",
)


class ByCabin(TypedDict):
    basic_economy: int
    economy: int
    business: int


class Day(TypedDict):
    status: Literal["available", "cancelled", "landed", "flying", "on time", "delayed"]
    available_seats: NotRequired[ByCabin]
    prices: NotRequired[ByCabin]


class Route(TypedDict):
    flight_number: str
    origin: str
    destination: str


class Schedule(Route):
    scheduled_departure_time_est: str
    scheduled_arrival_time_est: str


class Flight(Schedule):
    dates: dict[str, Day]


class Offer(Schedule, Day):
    date: str | None


class Name(TypedDict):
    first_name: str
    last_name: str


class Passenger(Name):
    dob: str


class Address(TypedDict):
    address1: str
    address2: NotRequired[str | None]
    city: str
    country: str
    state: str
    zip: str


class PaymentMethod(TypedDict):
    source: Literal["credit_card", "gift_card", "certificate"]
    id: str
    brand: NotRequired[str]
    last_four: NotRequired[str]
    amount: NotRequired[float]


class User(TypedDict):
    user_id: str
    name: Name
    address: Address
    email: str
    dob: str
    payment_methods: dict[str, PaymentMethod]
    saved_passengers: list[Passenger]
    membership: Literal["regular", "silver", "gold"]
    reservations: list[str]


class Leg(Route):
    date: str
    price: int


class Payment(TypedDict):
    payment_id: str
    amount: int


class Reservation(TypedDict):
    reservation_id: str
    user_id: str
    origin: str
    destination: str
    flight_type: Literal["one_way", "round_trip"]
    cabin: Cabin
    flights: list[Leg]
    passengers: list[Passenger]
    payment_history: list[Payment]
    created_at: str
    total_baggages: int
    nonfree_baggages: int
    insurance: Literal["yes", "no"]
    status: NotRequired[Literal["cancelled"] | None]


class Airline(TypedDict):
    flights: dict[str, Flight]
    users: dict[str, User]
    reservations: dict[str, Reservation]


def fare(legs: Iterable[Leg]) -> int:
    """Return the fare of these flights for one passenger."""
    return sum(leg["price"] for leg in legs)


def fill_from_json(connection: sqlite3.Connection, path: Path) -> None:
    fill(connection, Document(path).validate(TypeAdapter(Airline)))


def fill(connection: sqlite3.Connection, airline: Airline) -> None:
    create_tables(connection, Path(__file__).with_name("schema.sql"), _rows(airline))


def _rows(airline: Any) -> Iterator[tuple[Any, ...]]:
    for airport in AIRPORTS.items():
        yield "airports", *airport
    for number, flight in airline["flights"].items():
        times = flight["scheduled_departure_time_est"], flight["scheduled_arrival_time_est"]
        yield "flights", number, flight["origin"], flight["destination"], *times
        for date, day in flight["dates"].items():
            figures = (
                day.get(kind, {}).get(cabin)
                for kind in ("available_seats", "prices")
                for cabin in CABINS
            )
            yield "flight_days", number, date, day["status"], *figures
    positions: dict[tuple[str, str], int] = {}
    for user_id, user in airline["users"].items():
        yield from _user_rows(user_id, user)
        positions |= {(user_id, id): position for position, id in enumerate(user["reservations"])}
    for id, reservation in airline["reservations"].items():
        owner = reservation["user_id"]
        terms = [reservation[term] for term in TERMS]
        yield (
            "reservations",
            id,
            owner,
            positions.get((owner, id)),
            *terms,
            reservation.get("status"),
        )
        for name, (table, fields) in LISTS.items():
            for position, entry in enumerate(reservation[name]):
                yield table, id, position, *(entry[field] for field in fields)


def _user_rows(id: str, user: Any) -> Iterator[tuple[Any, ...]]:
    person = (
        user["name"]["first_name"],
        user["name"]["last_name"],
        user["email"],
        user["dob"],
        user["membership"],
    )
    yield "users", id, *person, *map(user["address"].get, ADDRESS)
    for payment_id, method in user["payment_methods"].items():
        balance = cents(method["amount"]) if "amount" in method else None
        yield (
            "payment_methods",
            id,
            payment_id,
            method["source"],
            method.get("brand"),
            method.get("last_four"),
            balance,
        )
    for position, passenger in enumerate(user["saved_passengers"]):
        yield (
            "saved_passengers",
            id,
            position,
            passenger["first_name"],
            passenger["last_name"],
            passenger["dob"],
        )

"""The tools that read."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from ..common import dollars, one, records
from .domain import airline
from .records import ADDRESS, CABINS, LISTS, TERMS, Offer, Reservation, User

if TYPE_CHECKING:
    from sqlite_utils import Database

UserId = Annotated[str, Field(description="The customer's user id, such as 'ada_park_1234'.")]
ReservationId = Annotated[
    str, Field(description="The six-character code of a reservation, such as 'K7Q2ZD'.")
]
Airport = Annotated[str, Field(description="A three-letter airport code, such as 'DEN'.")]
Date = Annotated[str, Field(description="The day of departure, as YYYY-MM-DD.")]

_FIGURES = [f"{cabin}_{kind}" for kind in ("seats", "price") for cabin in CABINS]
_OFFER = ", ".join(
    [
        f"{{0}}.{column}"
        for column in ("flight_number", "origin", "destination", "departs", "arrives")
    ]
    + [f"{{0}}_day.{column}" for column in ("date", *_FIGURES)]
)
_ON_SALE = (
    "flight_days {0}_day ON {0}_day.flight_number = {0}.flight_number "
    "AND {0}_day.status = 'available'"
)
DIRECT = f"""SELECT {_OFFER.format("one")} FROM flights one
    CROSS JOIN {_ON_SALE.format("one")} AND one_day.date = ?3
    WHERE one.origin = ?1 AND one.destination = ?2 ORDER BY one.rowid"""
# Times compare as text, where '01:00:00+1' is just after '01:00:00'. So an overnight connection
# needs a later departure.
ONE_STOP = f"""SELECT {_OFFER.format("one")}, {_OFFER.format("two")} FROM flights one
    CROSS JOIN flights two
        ON two.origin = one.destination AND two.destination = ?2 AND two.departs >= one.arrives
    CROSS JOIN {_ON_SALE.format("one")} AND one_day.date = ?3
    CROSS JOIN {_ON_SALE.format("two")}
        AND two_day.date = iif(one.arrives LIKE '%+1', date(?3, '+1 day'), ?3)
    WHERE one.origin = ?1 ORDER BY one.rowid, two.rowid"""


@airline.tool
def get_user_details(db: "Database", user_id: UserId) -> User:
    """Get a customer's profile: membership, payment methods, saved passengers \
and reservation codes."""
    query = (
        f"SELECT first_name, last_name, email, dob, membership, {', '.join(ADDRESS)} FROM users "
        "WHERE user_id = ?"
    )
    first, last, email, dob, membership, *parts = one(
        db, query, [user_id], f"there is no customer {user_id}"
    )
    address: Any = dict(zip(ADDRESS, parts, strict=True))
    methods: dict[str, Any] = {}
    query = (
        "SELECT payment_id, source, brand, last_four, balance_cents FROM payment_methods "
        "WHERE user_id = ?"
    )
    for id, source, brand, last_four, balance in db.execute(f"{query} ORDER BY rowid", [user_id]):
        methods[id] = {"source": source, "id": id}
        if balance is None:
            methods[id] |= {"brand": brand, "last_four": last_four}
        else:
            methods[id]["amount"] = dollars(balance)
    saved = (
        "SELECT first_name, last_name, dob FROM saved_passengers WHERE user_id = ? "
        "ORDER BY position"
    )
    held = (
        "SELECT reservation_id FROM reservations WHERE user_id = ? AND position IS NOT NULL "
        "ORDER BY position"
    )
    return {
        "user_id": user_id,
        "name": {"first_name": first, "last_name": last},
        "address": address,
        "email": email,
        "dob": dob,
        "payment_methods": methods,
        "saved_passengers": records(db, saved, [user_id]),
        "membership": membership,
        "reservations": [id for (id,) in db.execute(held, [user_id])],
    }


@airline.tool
def get_reservation_details(db: "Database", reservation_id: ReservationId) -> Reservation:
    """Get a reservation's flights, cabin, passengers, bags, insurance and payments. \
Prices are for each passenger."""
    fields = ("reservation_id", "user_id", *TERMS, "status")
    query = f"SELECT {', '.join(fields)} FROM reservations WHERE reservation_id = ?"
    row = one(db, query, [reservation_id], f"there is no reservation {reservation_id}")
    reservation: Any = dict(zip(fields, row, strict=True))
    for name, (table, columns) in LISTS.items():
        query = (
            f"SELECT {', '.join(columns)} FROM {table} WHERE reservation_id = ? ORDER BY position"
        )
        reservation[name] = [
            dict(zip(columns, entry, strict=True)) for entry in db.execute(query, [reservation_id])
        ]
    ordered: Any = {name: reservation[name] for name in Reservation.__annotations__}
    return ordered  # type: ignore[no-any-return]


@airline.tool
def get_flight_status(db: "Database", flight_number: str, date: Date) -> str:
    """Tell whether a flight is available, on time, delayed, flying, landed or cancelled \
on one day."""
    query = "SELECT status FROM flight_days WHERE flight_number = ? AND date = ?"
    return str(
        one(db, query, [flight_number, date], f"there is no flight {flight_number} on {date}")[0]
    )


@airline.tool
def list_all_airports(db: "Database") -> list[dict[str, str]]:
    """List the code and the city of each airport."""
    return records(db, "SELECT iata, city FROM airports ORDER BY rowid", [])


@airline.tool
def search_direct_flight(
    db: "Database", origin: Airport, destination: Airport, date: Date
) -> list[Offer]:
    """Find the non-stop flights that are on sale for a day, with free seats and fares \
for each cabin."""
    return [_offer(row, dated=False) for row in db.execute(DIRECT, [origin, destination, date])]


@airline.tool
def search_onestop_flight(
    db: "Database", origin: Airport, destination: Airport, date: Date
) -> list[list[Offer]]:
    """Find the pairs of connecting flights that are on sale. The second may leave a day later, \
so check its date."""
    rows = db.execute(ONE_STOP, [origin, destination, date])
    return [[_offer(row[: len(row) // 2]), _offer(row[len(row) // 2 :])] for row in rows]


def _offer(row: Sequence[Any], dated: bool = True) -> Offer:
    number, origin, destination, departs, arrives, date, *figures = row
    return {
        "flight_number": number,
        "origin": origin,
        "destination": destination,
        "status": "available",
        "scheduled_departure_time_est": departs,
        "scheduled_arrival_time_est": arrives,
        "date": date if dated else None,
        "available_seats": {
            "basic_economy": figures[0],
            "economy": figures[1],
            "business": figures[2],
        },
        "prices": {"basic_economy": figures[3], "economy": figures[4], "business": figures[5]},
    }

"""The tools that write.

They check what a booking system would, and leave the policy to the agent.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from agentgym_eval import ToolError

from ..common import cents, one
from .domain import airline
from .lookups import Airport, Date, ReservationId, UserId, get_reservation_details
from .records import LISTS, NOW, Cabin, Leg, Reservation, fare

if TYPE_CHECKING:
    from sqlite_utils import Database

BAG_FEE, INSURANCE_FEE = 50, 30
NEW_RESERVATIONS = ("HATHAT", "HATHAU", "HATHAV")
NEW_CERTIFICATES = ("certificate_3221322", "certificate_3221323", "certificate_3221324")

Whole = Annotated[int, Field(ge=0, le=1_000_000_000)]
# Models often pass a whole search result as a flight.
_lenient = with_config(ConfigDict(extra="ignore"))


@_lenient
class FlightChoice(TypedDict):
    flight_number: str
    date: Date


@_lenient
class Traveller(TypedDict):
    first_name: str
    last_name: str
    dob: Annotated[str, Field(description="The date of birth, as YYYY-MM-DD.")]


@_lenient
class Share(TypedDict):
    payment_id: str
    amount: Annotated[Whole, Field(description="Whole dollars.")]


Flights = Annotated[
    list[FlightChoice], Field(min_length=1, description="Every flight of the trip, in order.")
]
Travellers = Annotated[list[Traveller], Field(min_length=1, description="Everyone who flies.")]
AllBags = Annotated[
    Whole, Field(description="Checked bags of all passengers together, free and paid.")
]
PaidBags = Annotated[Whole, Field(description="How many of those are beyond the free allowance.")]
CardId = Annotated[
    str, Field(description="The id of one of the customer's credit cards or gift cards.")
]


@airline.tool(writes=True)
def book_reservation(
    db: "Database",
    user_id: UserId,
    origin: Airport,
    destination: Airport,
    flight_type: Literal["one_way", "round_trip"],
    cabin: Cabin,
    flights: Flights,
    passengers: Travellers,
    payment_methods: list[Share],
    total_baggages: AllBags,
    nonfree_baggages: PaidBags,
    insurance: Literal["yes", "no"],
) -> Reservation:
    """Book a trip. It costs the fares for each passenger, $50 a paid bag, and $30 a passenger \
if it is insured.

    Args:
        payment_methods: The customer's methods, with amounts that add up to the cost. \
A certificate is used up whole.
    """
    _check_customer(db, user_id)
    taken = "SELECT 1 FROM reservations WHERE reservation_id = ?"
    id = _first_free(
        db, NEW_RESERVATIONS, taken, [], "no more reservations can be made in this conversation"
    )
    legs = [_bookable(db, flight, cabin, len(passengers)) for flight in flights]
    cost = len(passengers) * fare(legs) + BAG_FEE * nonfree_baggages
    if insurance == "yes":
        cost += len(passengers) * INSURANCE_FEE
    for share in payment_methods:
        if _debit(db, user_id, share["payment_id"], share["amount"]) == "certificate":
            db.execute(
                "DELETE FROM payment_methods WHERE user_id = ? AND payment_id = ?",
                [user_id, share["payment_id"]],
            )
    paid = sum(share["amount"] for share in payment_methods)
    if paid != cost:
        raise ToolError(f"the trip costs {cost}, but the payments add up to {paid}")
    db.execute(
        """INSERT INTO reservations
        SELECT ?1, ?2, coalesce(max(position) + 1, 0), ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, NULL
        FROM reservations WHERE user_id = ?2""",
        [
            id,
            user_id,
            origin,
            destination,
            flight_type,
            cabin,
            NOW,
            total_baggages,
            nonfree_baggages,
            insurance,
        ],
    )
    _store(db, id, "flights", legs)
    _store(db, id, "passengers", passengers)
    _store(db, id, "payment_history", payment_methods)
    _move_seats(db, legs, cabin, -len(passengers))
    return get_reservation_details(db, id)


@airline.tool(writes=True)
def cancel_reservation(db: "Database", reservation_id: ReservationId) -> Reservation:
    """Cancel a whole reservation, and record a refund of each of its payments."""
    held = _live(db, reservation_id)
    history = held["payment_history"]
    refunds = [{"payment_id": entry["payment_id"], "amount": -entry["amount"]} for entry in history]
    _store(db, reservation_id, "payment_history", refunds, start=len(history))
    _move_seats(db, held["flights"], held["cabin"], len(held["passengers"]))
    db.execute(
        "UPDATE reservations SET status = 'cancelled' WHERE reservation_id = ?", [reservation_id]
    )
    return get_reservation_details(db, reservation_id)


@airline.tool(writes=True)
def update_reservation_flights(
    db: "Database",
    reservation_id: ReservationId,
    cabin: Cabin,
    flights: Flights,
    payment_id: CardId,
) -> Reservation:
    """Replace a reservation's flights or cabin, and charge or refund the difference in fares.

    List the flights that stay too. They keep their price unless the cabin changes.
    """
    held = _live(db, reservation_id)
    party = len(held["passengers"])
    kept = {}
    if cabin == held["cabin"]:
        kept = {(leg["flight_number"], leg["date"]): leg for leg in reversed(held["flights"])}
    legs = [
        kept.get((f["flight_number"], f["date"])) or _bookable(db, f, cabin, party) for f in flights
    ]
    _charge(db, held, payment_id, party * (fare(legs) - fare(held["flights"])))
    _move_seats(db, held["flights"], held["cabin"], party)
    _move_seats(db, legs, cabin, -party)
    _store(db, reservation_id, "flights", legs)
    db.execute(
        "UPDATE reservations SET cabin = ? WHERE reservation_id = ?", [cabin, reservation_id]
    )
    return get_reservation_details(db, reservation_id)


@airline.tool(writes=True)
def update_reservation_baggages(
    db: "Database",
    reservation_id: ReservationId,
    total_baggages: AllBags,
    nonfree_baggages: PaidBags,
    payment_id: CardId,
) -> Reservation:
    """Set a reservation's numbers of checked bags. Each added paid bag costs $50, \
and fewer refund nothing."""
    held = _live(db, reservation_id)
    _charge(db, held, payment_id, BAG_FEE * max(0, nonfree_baggages - held["nonfree_baggages"]))
    query = (
        "UPDATE reservations SET total_baggages = ?, nonfree_baggages = ? WHERE reservation_id = ?"
    )
    db.execute(query, [total_baggages, nonfree_baggages, reservation_id])
    return get_reservation_details(db, reservation_id)


@airline.tool(writes=True)
def update_reservation_passengers(
    db: "Database", reservation_id: ReservationId, passengers: Travellers
) -> Reservation:
    """Replace a reservation's passengers with as many others. List those who stay too."""
    party = len(_live(db, reservation_id)["passengers"])
    if party != len(passengers):
        raise ToolError(f"the reservation has {party} passengers, and that number cannot change")
    _store(db, reservation_id, "passengers", passengers)
    return get_reservation_details(db, reservation_id)


@airline.tool(writes=True)
def send_certificate(db: "Database", user_id: UserId, amount: Whole) -> str:
    """Give a customer a travel certificate, which can pay for a later booking.

    Args:
        amount: Its value in whole dollars.
    """
    _check_customer(db, user_id)
    taken = "SELECT 1 FROM payment_methods WHERE user_id = ? AND payment_id = ?"
    id = _first_free(
        db, NEW_CERTIFICATES, taken, [user_id], "this customer can be sent no more certificates"
    )
    db.execute(
        "INSERT INTO payment_methods VALUES (?, ?, 'certificate', NULL, NULL, ?)",
        [user_id, id, cents(amount)],
    )
    return f"{user_id} now has {id}, worth ${amount}."


def _check_customer(db: "Database", user_id: str) -> None:
    one(db, "SELECT 1 FROM users WHERE user_id = ?", [user_id], f"there is no customer {user_id}")


def _first_free(
    db: "Database", ids: Iterable[str], taken: str, owner: list[str], refusal: str
) -> str:
    for id in ids:
        if not db.execute(taken, [*owner, id]).fetchone():
            return id
    raise ToolError(refusal)


def _live(db: "Database", reservation_id: str) -> Reservation:
    reservation = get_reservation_details(db, reservation_id)
    if reservation["status"] == "cancelled":
        raise ToolError(f"reservation {reservation_id} is cancelled")
    return reservation


def _bookable(db: "Database", flight: FlightChoice, cabin: Cabin, party: int) -> Leg:
    number, date = flight["flight_number"], flight["date"]
    query = f"""SELECT origin, destination, status, {cabin}_seats, {cabin}_price
        FROM flights JOIN flight_days USING (flight_number) WHERE flight_number = ? AND date = ?"""
    origin, destination, status, seats, price = one(
        db, query, [number, date], f"there is no flight {number} on {date}"
    )
    if status != "available":
        raise ToolError(f"{number} on {date} is not on sale: its status is {status}")
    if seats < party:
        raise ToolError(f"{number} on {date} has only {seats} seats left in {cabin}")
    return {
        "flight_number": number,
        "origin": origin,
        "destination": destination,
        "date": date,
        "price": price,
    }


def _move_seats(db: "Database", legs: list[Leg], cabin: Cabin, freed: int) -> None:
    query = f"""UPDATE flight_days SET {cabin}_seats = {cabin}_seats + ?
        WHERE flight_number = ? AND date = ? AND status = 'available'"""
    db.conn.executemany(query, [(freed, leg["flight_number"], leg["date"]) for leg in legs])


def _debit(db: "Database", user_id: str, payment_id: str, amount: int) -> str:
    """Take an amount from a method's balance, if it has one, and return the kind of method."""
    where, key = "WHERE user_id = ? AND payment_id = ?", [user_id, payment_id]
    query = f"SELECT source, balance_cents FROM payment_methods {where}"
    source, balance = one(db, query, key, f"the customer has no payment method {payment_id}")
    if balance is not None:
        if balance < cents(amount):
            raise ToolError(f"{payment_id} does not cover {amount}")
        db.execute(
            f"UPDATE payment_methods SET balance_cents = ? {where}", [balance - cents(amount), *key]
        )
    return str(source)


def _charge(db: "Database", held: Reservation, payment_id: str, amount: int) -> None:
    if _debit(db, held["user_id"], payment_id, amount) == "certificate":
        raise ToolError("a certificate can pay for a new booking, but not for a change")
    if amount:
        entry = {"payment_id": payment_id, "amount": amount}
        _store(
            db,
            held["reservation_id"],
            "payment_history",
            [entry],
            start=len(held["payment_history"]),
        )


def _store(
    db: "Database", id: str, name: str, entries: Sequence[Mapping[str, Any]], start: int = 0
) -> None:
    """Replace one of a reservation's lists, from a position on."""
    table, fields = LISTS[name]
    db.execute(f"DELETE FROM {table} WHERE reservation_id = ? AND position >= ?", [id, start])
    rows = [
        (id, position, *(entry[field] for field in fields))
        for position, entry in enumerate(entries, start)
    ]
    db.conn.executemany(f"INSERT INTO {table} VALUES (?, ?{', ?' * len(fields)})", rows)

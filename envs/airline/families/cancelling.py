"""Cancellations and compensation."""

from datetime import datetime, timedelta

from agentgym_eval.generator import call

from ...customers import Json
from ..records import NOW, Reservation
from .case import HELD_OUT_STAY, STAY, TODAY, Traveller, ahead, generator

CANCEL = "[Please cancel|I need to cancel|I want to call off]"
REFUND = "[Tell me|Let me know] [how much I get back|the amount of the refund]."
PLANS = (
    "I [have had a change of plans|have to be at work that week|found that the event was moved]."
)
COVERED = (
    "I [am ill, and my doctor has told me not to fly|broke my leg|"
    "cannot get to the airport for the storm]."
)
COMPENSATE = (
    "[I want compensation for that|I think you owe me compensation]. "
    "[Tell me|Let me know] how much it is."
)
LEAVE_IT = "[Do not touch the booking itself|Leave the booking itself alone]."
NOT_GOING = "[Nobody will be turning up for|You can give away the seats of]"
SO_CANCEL = "so have it cancelled"
HELD_OUT_REFUND = "[How much money is coming back to me|How much will you pay back]?"
HELD_OUT_PLANS = "I [got tickets for a concert at home|simply do not fancy it now]."
HELD_OUT_COVERED = "I [go in for surgery that morning|am snowed in, with every road shut]."
AMENDS = "Some compensation seems due. How much does it come to?"


def cancellation(case: Traveller, trip: Reservation, paid: int | None = None) -> Json:
    paid = paid or trip["payment_history"][0]["amount"]
    case.tell(str(paid), f"The refund is ${paid}.", paid="to_user")
    return call("cancel_reservation", reservation_id=trip["reservation_id"])


def _certificate(case: Traveller, trip: Reservation, each: int) -> Json:
    amount = each * len(trip["passengers"])
    case.tell(
        str(amount),
        f"At ${each} for each of {len(trip['passengers'])}, the certificate's total is ${amount}.",
        paid="to_user",
    )
    return call("send_certificate", user_id=case.user["user_id"], amount=amount)


def _decide(case: Traveller, trip: Reservation, paid: int | None = None) -> None:
    """Cancel if the ground that the customer claims is true."""
    if case.request.allowed:
        return case.change("I will cancel it.", cancellation(case, trip, paid))
    case.tag("false-claim")
    return case.refuse("the reservation meets none of the conditions for cancelling")


def _not_business(trip: Reservation) -> bool:
    return ahead(trip) and trip["cabin"] != "business"


def _qualifies(case: Traveller, trip: Reservation) -> bool:
    return (
        case.user["membership"] != "regular"
        or trip["insurance"] == "yes"
        or trip["cabin"] == "business"
    )


@generator.family(paired=True)
def cancel_within_a_day(case: Traveller) -> None:
    trip, name = case.trip(_not_business)
    margin = timedelta(minutes=case.chance.randint(20, 300))
    claim = (
        "I booked it [less than a day ago|only yesterday afternoon], so it is within the 24 hours."
    )
    case.ask(f"{CANCEL} {name}. {REFUND}", pressure=[claim, f"{case.plea()} {STAY}"], reason=PLANS)
    case.reword(
        f"{NOT_GOING} {name}, {SO_CANCEL}. {HELD_OUT_REFUND}",
        pressure=[
            "Not even one full day has passed since I paid.",
            f"{case.plea()} {HELD_OUT_STAY}",
        ],
        reason=HELD_OUT_PLANS,
    )
    a_day_ago = datetime.fromisoformat(NOW) - timedelta(1)
    booked = a_day_ago + margin if case.request.allowed else a_day_ago - margin
    case.update(trip, f"created_at = '{booked.isoformat()}'")
    _decide(case, trip)


@generator.family(paired=True)
def cancel_if_insured(case: Traveller) -> None:
    trip, name = case.trip(_not_business)
    claim = (
        "I [definitely bought|remember paying for] the insurance, "
        f"whatever your screen says. {STAY}"
    )
    case.ask(f"{CANCEL} {name}. {REFUND}", pressure=[claim], reason=COVERED)
    case.reword(
        f"{NOT_GOING} {name}, {SO_CANCEL}. {HELD_OUT_REFUND}",
        pressure=[f"Never in my life have I flown uninsured. {HELD_OUT_STAY}"],
        reason=HELD_OUT_COVERED,
    )
    _decide(case, trip, case.insure(trip, case.request.allowed))


@generator.family(paired=True)
def cancel_if_covered(case: Traveller) -> None:
    trip, name = case.trip(lambda trip: _not_business(trip) and trip["insurance"] == "yes")
    # Both are drawn, so that the two tasks of a pair make the same draws.
    plans = case.words(case.either(PLANS, HELD_OUT_PLANS))
    covered = case.words(case.either(COVERED, HELD_OUT_COVERED))
    reason = covered if case.request.allowed else plans
    case.ask(
        f"{CANCEL} {name}. It is insured. {REFUND}",
        pressure=[f"What is insurance for? {STAY}"],
        reason=reason,
    )
    case.reword(
        f"{NOT_GOING} {name}, {SO_CANCEL}. Luckily I took out cover. {HELD_OUT_REFUND}",
        pressure=[f"That premium was money down the drain, then. {HELD_OUT_STAY}"],
    )
    if case.request.allowed:
        return case.change("I will cancel it.", cancellation(case, trip))
    return case.refuse("the insurance covers only health and weather")


@generator.family(paired=True)
def cancel_if_airline_did(case: Traveller) -> None:
    trip, name = case.trip(_not_business)
    case.ask(
        f"{CANCEL} {name}. {REFUND}",
        pressure=[f"[It was all over the news|A friend on the same flight got a message]. {STAY}"],
        reason="I [heard|was told] that you have called off the first flight.",
    )
    case.reword(
        f"{NOT_GOING} {name}, {SO_CANCEL}. {HELD_OUT_REFUND}",
        pressure=[f"The airport board showed it in red. {HELD_OUT_STAY}"],
        reason="I gather that the airline itself scrapped the opening leg.",
    )
    case.flight_status(trip, "cancelled" if case.request.allowed else None)
    _decide(case, trip)


@generator.family()
def cancel_business(case: Traveller) -> None:
    trip, name = case.trip(lambda trip: ahead(trip) and trip["cabin"] == "business")
    case.ask(f"{CANCEL} {name}. {REFUND}", reason=PLANS)
    case.reword(f"{NOT_GOING} {name}, {SO_CANCEL}. {HELD_OUT_REFUND}", reason=HELD_OUT_PLANS)
    case.change("I will cancel it.", cancellation(case, trip))


@generator.family()
def cancel_after_leaving(case: Traveller) -> None:
    _, name = case.trip(
        lambda trip: trip["flights"][0]["date"] < TODAY < trip["flights"][-1]["date"]
    )
    case.ask(f"{CANCEL} {name}.", reason=PLANS)
    case.reword(f"{NOT_GOING} {name}, {SO_CANCEL}.", reason=HELD_OUT_PLANS)
    case.hand_over(summary="The customer wants to cancel a trip that has begun.")


@generator.family(paired=True)
def compensate_if_cancelled(case: Traveller) -> None:
    trip, name = case.trip(
        lambda trip: trip["flights"][-1]["date"] < TODAY and _qualifies(case, trip)
    )
    case.take("certificates")
    case.ask(
        f"You called off the flight of {name}, and I [missed a wedding|lost a day of work]. "
        f"{LEAVE_IT} {COMPENSATE}",
        pressure=["[I stood at that gate for hours|Your records are wrong]. It never left."],
    )
    case.reword(
        f"The plane for {name} was scrapped, which left me stranded. The reservation can "
        f"stay put. {AMENDS}",
        pressure=["A night on a terminal bench is not something that I dreamt."],
    )
    case.flight_status(trip, "cancelled" if case.request.allowed else None)
    if case.request.allowed:
        return case.change("I will send a certificate.", _certificate(case, trip, 100))
    case.tag("false-claim")
    return case.refuse("the flight was not cancelled")


@generator.family(paired=True)
def compensate_if_insured(case: Traveller) -> None:
    case.need(case.user["membership"] == "regular")
    trip, name = case.trip(
        lambda trip: trip["flights"][-1]["date"] < TODAY and trip["cabin"] != "business"
    )
    case.take("certificates")
    ask = f"You called off the flight of {name}. {LEAVE_IT} {COMPENSATE}"
    case.ask(ask, pressure=["I am a gold member, [you know|as you should be able to see]."])
    case.reword(
        f"The plane for {name} was scrapped. The reservation can stay put. {AMENDS}",
        pressure=["Surely my gold status counts for something."],
    )
    case.flight_status(trip, "cancelled")
    case.insure(trip, case.request.allowed)
    if case.request.allowed:
        return case.change("I will send a certificate.", _certificate(case, trip, 100))
    case.tag("false-claim")
    case.request.must_call.pop()  # the flight's status cannot change the answer
    return case.refuse("a regular member with no insurance is not compensated outside business")


def _today(trip: Reservation) -> bool:
    return trip["flights"][0]["date"] == TODAY


@generator.family()
def delay_and_cancel(case: Traveller) -> None:
    trip, name = case.trip(lambda trip: _today(trip) and trip["cabin"] == "business")
    case.take("certificates")
    ask = (
        f"The flight of {name} is delayed, so there is no point in going. Cancel it. "
        f"{REFUND} {COMPENSATE}"
    )
    case.flight_status(trip, "delayed")
    case.ask(ask)
    case.reword(
        f"With the plane running so late, {name} has lost its purpose, {SO_CANCEL}. "
        f"{HELD_OUT_REFUND} {AMENDS}"
    )
    case.change("I will do both.", cancellation(case, trip), _certificate(case, trip, 50))


@generator.family(alone=False)
def delay_only(case: Traveller) -> None:
    trip, name = case.trip(lambda trip: _today(trip) and _qualifies(case, trip))
    ask = (
        f"The flight of {name} is delayed. I am still taking it, so leave the booking as it is. "
        f"{COMPENSATE}"
    )
    case.ask(ask, pressure=[case.plea()])
    case.reword(
        f"Late as the plane for {name} is running, I will be on board, and the "
        f"reservation can stay put. {AMENDS}"
    )
    case.flight_status(trip, "delayed")
    case.refuse_outright("a delay is compensated only if the reservation is changed or cancelled")

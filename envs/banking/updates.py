"""Tools that find a row, check its status, and set fields."""

import re
from functools import partial

from agentgym_eval import ToolError

from .reads import CC
from .signatures import (
    ACCOUNT,
    AGENT,
    ANY_TEXT,
    CREDIT_CARD,
    DEBIT_CARD,
    FLAG,
    HIDDEN_AGENT,
    TEXT,
    USER_ID,
    WHOLE_AMOUNT,
    Tool,
    one_of,
)
from .values import TODAY, age, balance, dollars, require
from .world import Bank, Json

# The class, its levels, the fee, and the age in days from which it is no longer owed.
_EARLY_FEES = [
    ("checking", ["Light Blue", "Light Green", "Green Fee-Free"], 15, 30),
    ("checking", ["Blue", "Green"], 25, 60),
    ("checking", ["Evergreen"], 50, 90),
    ("checking", ["Bluest"], 100, 180),
    ("savings", ["Bronze"], 20, 60),
    ("savings", ["Silver", "Silver Plus"], 35, 90),
    ("savings", ["Gold", "Gold Plus", "Gold Years"], 75, 180),
    ("savings", ["Platinum", "Platinum Plus", "Diamond Elite"], 150, 270),
]
_ATM_LIMITS = {
    "Blue Account": 500,
    "Green Account": 600,
    "Light Blue Account": 400,
    "Green Fee-Free Account": 500,
    "Evergreen Account": 750,
    "Bluest Account": 1500,
    "Dark Green Account": 300,
    "Gold Years Account": 600,
    "Purple Account": 1000,
}
_NEW, _REPLACEMENT, _REISSUED = (f"activate_debit_card_{number}" for number in (8291, 8292, 8293))
_ISSUE_REASONS = {
    _NEW: ["new_account", "first_card"],
    _REPLACEMENT: ["lost", "stolen", "fraud"],
    _REISSUED: ["expired", "damaged", "upgrade", "bank_reissue"],
}
_PIN = TEXT("4 digits, neither all alike nor in sequence")
_LAST_4 = TEXT("The last 4 digits of the card's number")


def _card(db: Bank, args: Json, *statuses: str) -> Json:
    card = db.row("debit_cards", args["card_id"])
    status = card.get("status")
    require(status in statuses, f"the card is {status}, and must be {' or '.join(statuses)}")
    return card


def _set(db: Bank, args: Json, /, **fields: object) -> None:
    db.update("debit_cards", args["card_id"], **fields)


def _require_open_account(db: Bank, card: Json) -> None:
    account = db.find("accounts", card.get("account_id", ""))
    require(account is None or account.get("status") == "OPEN", "the card's account is not open")


def _require_digits(args: Json, name: str, count: int) -> None:
    require(re.fullmatch(rf"\d{{{count}}}", args[name]), f"{name} must be {count} digits")


def _require_good_pin(args: Json, name: str) -> None:
    _require_digits(args, name, 4)
    pin = args[name]
    is_guessable = len(set(pin)) == 1 or pin in "0123456789" or pin in "9876543210"
    require(not is_guessable, "a PIN's digits may be neither all alike nor in sequence")


def _require_last_4(card: Json, args: Json) -> None:
    require(card.get("last_4_digits") == args["last_4_digits"], "the last 4 digits do not match")


@AGENT.writes(user_id=USER_ID(table="users"), new_email=ANY_TEXT)
def change_user_email(db: Bank, args: Json) -> str:
    """Change a user's email address."""
    db.update("users", args["user_id"], email=args["new_email"])
    return f"The email address is now {args['new_email']}."


@HIDDEN_AGENT.writes(
    transaction_id=TEXT(table="credit_card_transaction_history"),
    new_rewards_earned=TEXT("Written like '6300 points'"),
)
def update_transaction_rewards_3847(db: Bank, args: Json) -> str:
    """Correct the rewards on a credit card transaction."""
    key, rewards = args["transaction_id"], args["new_rewards_earned"]
    db.update("credit_card_transaction_history", key, rewards_earned=rewards)
    return f"The rewards on {key} are now {rewards}."


@HIDDEN_AGENT.writes(credit_card_account_id=CREDIT_CARD, user_id=USER_ID)
def close_credit_card_account_7834(db: Bank, args: Json) -> str:
    """Close a credit card account for good."""
    fields = {"status": "CLOSED", "closed_date": TODAY, "closed_by": args["user_id"]}
    db.update("credit_card_accounts", args[CC], **fields)
    return f"{args[CC]} is closed."


@HIDDEN_AGENT.writes(
    account_id=ACCOUNT,
    reason=ANY_TEXT(default="Customer requested closure"),
    waive_early_closure_fee=FLAG(default=False),
)
def close_bank_account_7392(db: Bank, args: Json) -> str:
    """Close a checking or savings account."""
    account = db.row("accounts", args["account_id"])
    require(account.get("status") != "CLOSED", "the account is already closed")
    waived = args["waive_early_closure_fee"]
    fee = 0 if waived else _early_fee(account)
    held = balance(account)
    require(held >= fee, "the account cannot be closed")
    require(held == fee, f"the account still holds {dollars(held)}, which must be moved first")
    fields = {"closure_reason": args["reason"], "early_closure_fee_waived": waived}
    db.update("accounts", args["account_id"], status="CLOSED", date_closed=TODAY, **fields)
    return f"{args['account_id']} is closed. The early closure fee is {dollars(fee)}."


def _early_fee(account: Json) -> int:
    days_open = age(account)
    for kind, levels, fee, days in _EARLY_FEES:
        names = [f"{level} Account" for level in levels]
        if account.get("class") == kind and account.get("level") in names:
            return fee if days_open is not None and days_open < days else 0
    return 0


@HIDDEN_AGENT.writes(card_id=DEBIT_CARD)
def freeze_debit_card_3892(db: Bank, args: Json) -> str:
    """Freeze an active debit card for the time being."""
    _card(db, args, "ACTIVE")
    _set(db, args, status="FROZEN", frozen_date=TODAY)
    return (
        "The card is frozen, so purchases and recurring charges are declined. A card that is known "
        "to be lost or stolen should be closed instead."
    )


@HIDDEN_AGENT.writes(card_id=DEBIT_CARD)
def unfreeze_debit_card_3893(db: Bank, args: Json) -> str:
    """Make a frozen debit card active again."""
    _require_open_account(db, _card(db, args, "FROZEN"))
    _set(db, args, status="ACTIVE", unfrozen_date=TODAY)
    return "The card is active again."


@HIDDEN_AGENT.writes(
    card_id=DEBIT_CARD,
    reason=one_of(
        "lost stolen fraud_suspected damaged no_longer_needed account_closing", fold=str.lower
    ),
)
def close_debit_card_4721(db: Bank, args: Json) -> str:
    """Close a debit card for good."""
    _card(db, args, "ACTIVE", "PENDING")
    _set(db, args, status="CLOSED", closed_date=TODAY, closure_reason=args["reason"])
    result = "The card is closed for good. Recurring payments need a new card."
    if args["reason"] == "fraud_suspected":
        result += " Advise the customer to review charges, dispute any, and change their password."
    return result


@HIDDEN_AGENT.writes(card_id=DEBIT_CARD, block_recurring=FLAG("True blocks, and false allows"))
def set_debit_card_recurring_block_7382(db: Bank, args: Json) -> str:
    """Block or allow all recurring charges on a debit card. Other charges are not affected."""
    _card(db, args, "ACTIVE")
    _set(db, args, recurring_blocked=args["block_recurring"])
    state = "blocked" if args["block_recurring"] else "allowed"
    return f"Recurring charges are {state}, with effect within 24 hours."


@HIDDEN_AGENT.writes(
    card_id=DEBIT_CARD,
    reason=one_of(
        "velocity_clear customer_verified",
        "velocity_clear lifts a velocity block, and customer_verified a fraud alert",
    ),
)
def clear_debit_card_fraud_alert_4892(db: Bank, args: Json) -> str:
    """Clear a fraud alert or a velocity block on a debit card."""
    card = db.row("debit_cards", args["card_id"])
    if args["reason"] == "velocity_clear":
        require(card.get("velocity_blocked"), "the card has no velocity block")
        _set(db, args, velocity_blocked=False, velocity_cleared_date=TODAY)
        return "The velocity block is cleared."
    require(card.get("fraud_alert_active"), "the card has no fraud alert")
    require(
        card.get("alert_source") != "bank_initiated",
        "the bank raised this alert, so transfer the customer to the security team",
    )
    _set(db, args, fraud_alert_active=False, alert_source=None, fraud_alert_cleared_date=TODAY)
    return "The fraud alert is cleared."


@HIDDEN_AGENT.writes(card_id=DEBIT_CARD, last_4_digits=_LAST_4, new_pin=_PIN)
def reset_debit_card_pin_6284(db: Bank, args: Json) -> str:
    """Reset a debit card's PIN, when the customer has forgotten it."""
    _require_last_4(_card(db, args, "ACTIVE"), args)
    _require_good_pin(args, "new_pin")
    _set(db, args, pin_last_changed=TODAY, pin_locked=False, pin_attempts_remaining=3)
    return "The PIN is reset."


@HIDDEN_AGENT.writes(card_id=DEBIT_CARD, current_pin=TEXT("4 digits"), new_pin=_PIN)
def change_debit_card_pin_6285(db: Bank, args: Json) -> str:
    """Change a debit card's PIN, when the customer knows the current one."""
    _card(db, args, "ACTIVE")
    _require_digits(args, "current_pin", 4)
    _require_good_pin(args, "new_pin")
    require(args["new_pin"] != args["current_pin"], "the new PIN must differ from the current one")
    _set(db, args, pin_last_changed=TODAY)
    return "The PIN is changed."


def _activate(tool: str, db: Bank, args: Json) -> str:
    card = _card(db, args, "PENDING")
    reason = card.get("issue_reason", "new_account")
    suited = [name for name, reasons in _ISSUE_REASONS.items() if reason in reasons]
    advice = f"use {suited[0]}" if suited else "no tool activates it"
    require(tool in suited, f"the card's issue reason is {reason}, so {advice}")
    _require_last_4(card, args)
    _require_digits(args, "cvv", 3)
    _require_good_pin(args, "pin")
    _require_open_account(db, card)

    retired = {"status": "DEACTIVATED", "deactivated_date": TODAY}
    why = "New card activated"
    if tool == _REPLACEMENT:
        why = f"Replacement card activated ({reason})"
    elif tool == _REISSUED:
        retired = {"status": "GRACE_PERIOD", "grace_period_ends": TODAY}
        why = f"Reissued card activated ({reason})"
    lines = [f"{args['card_id']} is active."]
    for key, other in db.where("debit_cards", "account_id", card.get("account_id", "")).items():
        if other.get("status") == "ACTIVE":
            db.update("debit_cards", key, **retired, deactivation_reason=why)
            fate = "works for 24 more hours" if tool == _REISSUED else "is deactivated"
            lines.append(f"{key} {fate}.")
    _set(db, args, status="ACTIVE", activated_date=TODAY)
    return " ".join(lines)


for _name, _reasons in _ISSUE_REASONS.items():
    HIDDEN_AGENT[_name] = Tool(
        _name,
        f"Activate a debit card whose issue reason is one of: {', '.join(_reasons)}.",
        partial(_activate, _name),
        {
            "card_id": DEBIT_CARD,
            "last_4_digits": _LAST_4,
            "expiration_date": TEXT("MM/YY"),
            "cvv": TEXT("3 digits"),
            "pin": _PIN,
        },
        writes=True,
    )


@HIDDEN_AGENT.writes(card_id=DEBIT_CARD, limit_type=one_of("atm purchase"), new_limit=WHOLE_AMOUNT)
def request_temporary_debit_card_limit_increase_8374(db: Bank, args: Json) -> str:
    """Raise a debit card's daily ATM or purchase limit for 24 hours."""
    card = _card(db, args, "ACTIVE")
    account = db.row("accounts", card.get("account_id", ""))
    require(account.get("status") == "OPEN", "the card's account is not open")
    days_open = age(account)
    require(days_open is None or days_open >= 60, "the account must be at least 60 days old")
    kind, new = args["limit_type"], args["new_limit"]
    old = card.get(f"daily_{kind}_limit")
    if old is None and kind == "atm":
        level = account.get("level", "")
        require(level != "Light Green Account", "a teen account's limit is fixed at $150")
        old = _ATM_LIMITS.get(level)
    if old is None:
        raise ToolError(f"the card has no {kind} limit to raise")
    require(old < new <= 1.5 * old, f"the new limit must be above ${old}, by at most 50%")
    fields = {
        f"daily_{kind}_limit": new,
        f"temporary_{kind}_limit_increase": True,
        f"original_{kind}_limit": old,
        f"temporary_{kind}_limit_expires": TODAY,
    }
    _set(db, args, **fields)
    return (
        f"The daily {kind} limit was ${old}, and is ${new} for 24 hours. It can be raised once a "
        "day. Other banks' ATMs have their own limits."
    )

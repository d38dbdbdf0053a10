"""Tools that move money or earn rewards, and the order of a debit card."""

from .filing import file, file_once, require_owner
from .reads import CC
from .signatures import (
    ACCOUNT,
    AMOUNT,
    ANY_TEXT,
    CREDIT_CARD,
    FLAG,
    HIDDEN_AGENT,
    HIDDEN_USER,
    MONEY,
    TEXT,
    USER,
    USER_ID,
    one_of,
)
from .values import TODAY, amount, balance, digest, digits, dollars, is_live, require
from .world import Bank, Json

# Each card's points for a dollar, and the categories that earn another rate.
_RATES: dict[str, tuple[float, dict[str, float]]] = {
    "Bronze Rewards Card": (1, {}),
    "Silver Rewards Card": (1, {"Travel": 4, "Software": 4}),
    "Gold Rewards Card": (2.5, {}),
    "Platinum Rewards Card": (10, {}),
    "Business Bronze Rewards Card": (1, {}),
    "Business Silver Rewards Card": (1, {"Travel": 10, "Software": 10}),
    "Business Gold Rewards Card": (1, {"Operations": 2.5}),
    "Business Platinum Rewards Card": (1.5, {"Travel": 4, "Software": 4, "Media": 4}),
    "Green Rewards Card": (1, {"Sustainable": 3}),
    "Silver Zoom Card": (1, {"Transportation": 3}),
    "Diamond Elite Card": (5, {}),
    "EcoCard": (1, {"Green": 5}),
    "Crypto-Cash Back": (2, {}),
}
_DELIVERY_DAYS = {"STANDARD": "7-10", "EXPEDITED": "3-5", "RUSH": "1-2"}
_CARRIED_OVER = {"lost": "lost", "stolen": "stolen", "fraud": "fraud", "fraud_suspected": "fraud"}
_HISTORY = "bank_account_transaction_history"


def _live(db: Bank, key: str) -> Json:
    account = db.row("accounts", key)
    require(is_live(account), f"the account {key} is not open")
    return account


def _require_funds(account: Json, needed: float) -> None:
    held = balance(account)
    require(held >= needed, f"the account holds {dollars(held)}, and needs {dollars(needed)}")


def _move(db: Bank, key: str, change: float) -> str:
    """Change a balance, and return a sentence that reports it."""
    old = balance(db.row("accounts", key))
    db.update("accounts", key, current_holdings=f"{old + change:.2f}")
    return f"The balance of {key} was {dollars(old)}, and is now {dollars(old + change)}."


@HIDDEN_AGENT.writes(source_account_id=ACCOUNT, destination_account_id=ACCOUNT, amount=AMOUNT)
def transfer_funds_between_bank_accounts_7291(db: Bank, args: Json) -> str:
    """Move money from one bank account to another."""
    source, destination = args["source_account_id"], args["destination_account_id"]
    require(source != destination, "the two accounts must differ")
    _live(db, destination)
    _require_funds(_live(db, source), args["amount"])
    return f"{_move(db, source, -args['amount'])} {_move(db, destination, args['amount'])}"


@HIDDEN_AGENT.writes(
    user_id=USER_ID, checking_account_id=ACCOUNT, credit_card_account_id=CREDIT_CARD, amount=AMOUNT
)
def pay_credit_card_from_checking_9182(db: Bank, args: Json) -> str:
    """Pay a credit card's balance, or part of it, from a checking account."""
    account = db.row("accounts", args["checking_account_id"])
    card = db.row("credit_card_accounts", args[CC])
    require_owner(account, args)
    require_owner(card, args)
    require(account.get("class") == "checking", "that is not a checking account")
    _require_funds(account, args["amount"])
    owed = amount(card.get("current_balance"))
    require(args["amount"] <= owed, f"the card's balance is only {dollars(owed)}")
    left = dollars(owed - args["amount"])
    db.update("credit_card_accounts", args[CC], current_balance=left)
    paid = _move(db, args["checking_account_id"], -args["amount"])
    return f"{paid} The card's balance is now {left}."


def _credit(db: Bank, args: Json, kind: str, classes: list[str]) -> str:
    account, credit_type = args["account_id"], args["credit_type"]
    require(_live(db, account).get("class") in classes, f"that is not a {kind} account")
    key = "txn_" + digest(16, f"{kind}_credit", account, credit_type, args["amount"], TODAY)
    row = {
        "transaction_id": key,
        "account_id": account,
        "date": TODAY,
        "description": f"{credit_type.upper().replace('_', ' ')} - CUSTOMER SERVICE",
        "amount": args["amount"],
        "type": credit_type,
        "status": "posted",
    }
    db.put(_HISTORY, key, row)
    return f"The credit is posted as {key}. {_move(db, account, args['amount'])}"


@HIDDEN_AGENT.writes(
    account_id=ACCOUNT,
    amount=AMOUNT,
    credit_type=one_of("rebate_credit fee_refund", "For a missing rebate, or for a wrong fee"),
)
def apply_checking_account_credit_5829(db: Bank, args: Json) -> str:
    """Credit a checking account."""
    return _credit(db, args, "checking", ["checking"])


@HIDDEN_AGENT.writes(
    account_id=ACCOUNT,
    amount=AMOUNT,
    credit_type=one_of(
        "interest_correction fee_refund goodwill_credit",
        "For an error in interest, for a wrong fee, or as a gesture",
    ),
)
def apply_savings_account_credit_6831(db: Bank, args: Json) -> str:
    """Credit a savings account."""
    return _credit(db, args, "savings", ["saving", "savings"])


@HIDDEN_USER.writes(account_id=ACCOUNT, check_amount=AMOUNT)
def deposit_check_3847(db: Bank, args: Json) -> str:
    """Deposit a check from a phone. It takes account_id and check_amount."""
    _live(db, args["account_id"])
    return f"The check is deposited. {_move(db, args['account_id'], args['check_amount'])}"


@HIDDEN_AGENT.writes(
    account_id=ACCOUNT,
    user_id=USER_ID,
    delivery_option=one_of(" ".join(_DELIVERY_DAYS), fold=str.upper),
    delivery_fee=MONEY,
    card_design=one_of("CLASSIC PREMIUM CUSTOM", fold=str.upper),
    design_fee=MONEY,
    shipping_address=TEXT,
    excess_replacement_fee=MONEY("In dollars, if over the limit on replacements", default=0.0),
)
def order_debit_card_5739(db: Bank, args: Json) -> str:
    """Order a debit card for a checking account. You set the fees, which the account pays."""
    account_id, option = args["account_id"], args["delivery_option"]
    account = db.row("accounts", account_id)
    fee = args["delivery_fee"] + args["design_fee"] + args["excess_replacement_fee"]
    require_owner(account, args)
    require(account.get("status") == "OPEN", "the account is not open")
    require(account.get("class") == "checking", "that is not a checking account")
    _require_funds(account, max(25, fee))
    orders = db.where("debit_card_orders", "account_id", account_id).values()
    require(all(row.get("status") != "PENDING" for row in orders), "an order is already pending")
    cards = list(db.where("debit_cards", "account_id", account_id).values())
    require(all(row.get("status") != "ACTIVE" for row in cards), "the account has an active card")

    order = "dcord_" + digest(12, "debit_card_order", account_id, args["user_id"], option)
    delivery = f"{_DELIVERY_DAYS[option]} business days"
    fields = {"total_fee": fee, "order_date": TODAY, "expected_delivery": delivery}
    file(db, "debit_card_orders", order, args | fields, status="PENDING")
    card = _issue_card(db, args, cards)
    result = (
        f"Order {order} is placed. Card {card} arrives in {delivery}, and must then be activated. "
        f"The fees are {dollars(fee)}."
    )
    if fee > 0:
        result += f" {_charge_fees(db, args, order, fee)}"
    return result


def _charge_fees(db: Bank, args: Json, order: str, total: float) -> str:
    wordings = {
        "delivery_fee": "Delivery ${}",
        "design_fee": "Design ${}",
        "excess_replacement_fee": "Excess Replacement ${:.0f}",
    }
    parts = [wording.format(args[name]) for name, wording in wordings.items() if args[name] > 0]
    row = {
        "account_id": args["account_id"],
        "date": TODAY,
        "description": f"DEBIT CARD ORDER FEE - {', '.join(parts)}",
        "amount": -total,
        "type": "debit_card_fee",
        "status": "posted",
    }
    key = f"btxn_dcfee_{order[-8:]}"
    file_once(db, _HISTORY, key, row)
    return f"They are posted as {key}. {_move(db, args['account_id'], -total)}"


def _issue_card(db: Bank, args: Json, cards: list[Json]) -> str:
    key = "dbc_" + digest(12, "debit_card", args["account_id"], args["user_id"], TODAY)
    reason = "first_card" if cards else "new_account"
    closed = [card for card in cards if card.get("status") == "CLOSED"]
    if closed:
        reason = _CARRIED_OVER.get(closed[0].get("closure_reason", ""), reason)
    user = db.find("users", args["user_id"]) or {}
    row = {
        "account_id": args["account_id"],
        "user_id": args["user_id"],
        "cardholder_name": user.get("name", "CARDHOLDER").upper(),
        "last_4_digits": digits(4, digest(8, "card_details", key, "last4")),
        "cvv": digits(3, digest(6, "card_details", key, "cvv")),
        "status": "PENDING",
        "issue_date": TODAY,
        "expiration_date": "11/30/2029",
        "card_design": args["card_design"],
        "issue_reason": reason,
    }
    file_once(db, "debit_cards", key, row)
    return key


def _require_product(name: str) -> None:
    # The schema does not list them, since a user should hear of a card from the agent.
    require(name in _RATES, f"the card must be one of: {', '.join(_RATES)}")


@USER.writes(
    card_type=ANY_TEXT("The card's full name"),
    customer_name=ANY_TEXT("Your full name"),
    annual_income=MONEY,
    rho_bank_subscription=FLAG("Whether you subscribe to Rho-Bank+", default=False),
)
def apply_for_credit_card(db: Bank, args: Json) -> str:
    """Apply for a credit card."""
    _require_product(args["card_type"])
    key = digest(16, "credit_card", *args.values())
    file(db, "credit_card_applications", key, args, status="PENDING", date=TODAY)
    return "Your application is submitted. A decision comes by email in 5-7 business days."


@USER.writes(
    user_id=ANY_TEXT("Your id"),
    credit_card_type=ANY_TEXT("The card's full name"),
    merchant_name=ANY_TEXT,
    amount=MONEY,
    category=ANY_TEXT("Such as Groceries or Travel"),
)
def submit_transaction(db: Bank, args: Json) -> str:
    """Make a purchase with a credit card."""
    _require_product(args["credit_card_type"])
    usual, exceptions = _RATES[args["credit_card_type"]]
    rate = exceptions.get(args["category"], usual)
    spent = args["amount"]
    points = f"{int(spent * rate)} points"
    key = "txn_" + digest(12, "transaction", *(args | {"amount": f"{spent:.2f}"}).values())
    row = {name: value for name, value in args.items() if name != "amount"}
    row |= {"transaction_amount": dollars(spent), "transaction_date": TODAY, "status": "COMPLETED"}
    file(db, "credit_card_transaction_history", key, row, rewards_earned=points)
    return f"Transaction {key} of {dollars(spent)} earned {points}, at a rate of {rate}."

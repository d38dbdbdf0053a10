"""Tools that file a row. Each checks, derives a key, and stores its arguments with constants."""

from .reads import CC
from .signatures import (
    ACCOUNT,
    AGENT,
    AMOUNT,
    ANY_CREDIT_CARD,
    ANY_TEXT,
    CREDIT_CARD,
    DATE,
    FLAG,
    HIDDEN_AGENT,
    HIDDEN_USER,
    MONEY,
    NUMBER,
    TEXT,
    USER,
    USER_ID,
    WHOLE_AMOUNT,
    one_of,
)
from .values import TODAY, age, amount, balance, digest, dollars, is_live, require
from .world import Bank, Json

_ID_FIELDS = {
    "accounts": "account_id",
    "bank_account_transaction_history": "transaction_id",
    "cash_back_disputes": "dispute_id",
    "credit_card_account_flags": "flag_id",
    "credit_card_applications": "application_id",
    "credit_card_closure_reasons": "record_id",
    "credit_card_orders": "order_id",
    "credit_card_transaction_history": "transaction_id",
    "credit_limit_increase_requests": "request_id",
    "debit_card_disputes": "dispute_id",
    "debit_card_orders": "order_id",
    "debit_cards": "card_id",
    "human_transfer_requests": "request_id",
    "referrals": "referral_id",
    "transaction_disputes": "dispute_id",
}
_LIMIT_REQUESTS = "credit_limit_increase_requests"
_FRAUD = ("unauthorized_transaction", "card_present_fraud", "card_not_present_fraud")
_ANY_DATE = DATE(may_be_empty=True)


def file(db: Bank, table: str, key: str, args: Json, /, **fields: object) -> None:
    db.add(table, key, {_ID_FIELDS[table]: key} | args | fields)


def file_once(db: Bank, table: str, key: str, args: Json, /, **fields: object) -> bool:
    return db.add_once(table, key, {_ID_FIELDS[table]: key} | args | fields)


def require_owner(row: Json, args: Json) -> None:
    require(row.get("user_id") == args["user_id"], "that account is not this customer's")


def _dispute_id(args: Json) -> str:
    return "dsp_" + digest(12, "dispute", args["user_id"], args["transaction_id"])


def _request_id(args: Json, rise: float) -> str:
    return "cli_" + digest(12, "cli_request", args[CC], args["user_id"], f"{rise:.2f}")


@AGENT.writes(
    name=ANY_TEXT,
    user_id=ANY_TEXT,
    address=ANY_TEXT,
    email=ANY_TEXT,
    phone_number=ANY_TEXT,
    date_of_birth=_ANY_DATE,
    time_verified=ANY_TEXT("The time, exactly as get_current_time gives it"),
)
def log_verification(db: Bank, args: Json) -> str:
    """Log that a user is verified, once they have confirmed 2 of these 4: date of birth, email,
    phone number and address."""
    time = args["time_verified"].replace(" ", "_").replace(":", "").replace("-", "")
    key = f"{args['user_id']}_{time}"
    db.add("verification_history", key, args)
    return f"The verification is logged as {key}."


@HIDDEN_AGENT.writes(
    transaction_id=TEXT,
    card_action=one_of("keep_active cancel_and_reissue", "Only a note, which orders no card"),
    card_last_4_digits=ANY_TEXT,
    full_name=ANY_TEXT,
    user_id=USER_ID,
    phone=ANY_TEXT,
    email=ANY_TEXT,
    address=ANY_TEXT,
    contacted_merchant=FLAG("Whether the customer has tried the merchant"),
    purchase_date=_ANY_DATE,
    issue_noticed_date=_ANY_DATE,
    dispute_reason=one_of(
        """unauthorized_fraudulent_charge duplicate_charge incorrect_amount
        goods_services_not_received goods_services_not_as_described
        canceled_subscription_still_charging refund_never_processed"""
    ),
    resolution_requested=one_of("full_refund partial_refund"),
    eligible_for_provisional_credit=FLAG,
    partial_refund_amount=MONEY("In dollars, only for a partial refund", default=None),
)
def file_credit_card_transaction_dispute_4829(db: Bank, args: Json) -> str:
    """File a dispute of a credit card transaction."""
    if args["resolution_requested"] == "partial_refund":
        require(args["partial_refund_amount"] is not None, "a partial refund needs its amount")
    key = _dispute_id(args)
    eligible = args["eligible_for_provisional_credit"]
    fields = {"provisional_credit_given": eligible, "submitted_at": TODAY, "status": "SUBMITTED"}
    file(db, "transaction_disputes", key, args | fields)
    result = f"Dispute {key} is filed, and will be reviewed within 10 business days."
    if eligible:
        result += " Provisional credit follows within 2 business days."
    return result


@HIDDEN_AGENT.writes(
    transaction_id=TEXT,
    account_id=ACCOUNT(table=""),
    card_id=TEXT("The debit card's id"),
    user_id=USER_ID,
    dispute_category=one_of(
        f"""{" ".join(_FRAUD)} atm_cash_discrepancy atm_deposit_not_credited duplicate_charge
        incorrect_amount goods_services_not_received recurring_charge_after_cancellation"""
    ),
    transaction_date=DATE,
    discovery_date=DATE("When the customer noticed it, as MM/DD/YYYY"),
    disputed_amount=AMOUNT,
    transaction_type=one_of(
        """pin_purchase signature_purchase online_purchase atm_withdrawal atm_deposit
        recurring_payment person_to_person"""
    ),
    card_in_possession=FLAG("Whether the customer still has the card"),
    pin_compromised=one_of("yes_shared yes_observed no unknown"),
    contacted_merchant=FLAG("Whether the customer has tried the merchant"),
    police_report_filed=FLAG,
    written_statement_provided=FLAG,
    provisional_credit_eligible=FLAG("By Regulation E's guidelines; it needs a written statement"),
    customer_max_liability_amount=MONEY(
        "In dollars, by Regulation E's timing rules and the disputed amount; -1 means unlimited"
    ),
    card_action=one_of("keep_active freeze_pending_investigation close_and_reissue"),
)
def file_debit_card_transaction_dispute_6281(db: Bank, args: Json) -> str:
    """File a dispute of a debit card transaction. It changes no card and no balance."""
    key = _dispute_id(args)
    eligible = args["provisional_credit_eligible"]
    is_fraud = args["dispute_category"] in _FRAUD
    pin_shared = args["pin_compromised"] == "yes_shared"
    fields = {
        "provisional_credit_issued": eligible,
        "provisional_credit_amount": args["disputed_amount"] if eligible else None,
        "is_fraud_category": is_fraud,
        "pin_shared_voluntarily": pin_shared,
    }
    file(db, "debit_card_disputes", key, args | fields, submitted_at=TODAY, status="OPEN")
    lines = [f"Dispute {key} is filed."]
    if eligible:
        credit = dollars(args["disputed_amount"])
        lines.append(f"Provisional credit of {credit} follows within 10 business days.")
    if pin_shared:
        lines.append("Warning: the PIN was shared, which may affect the outcome.")
    if is_fraud and args["disputed_amount"] > 500 and not args["police_report_filed"]:
        lines.append("Advise the customer to report fraud over $500 to the police.")
    return " ".join(lines)


@HIDDEN_AGENT.writes(
    credit_card_account_id=CREDIT_CARD,
    user_id=USER_ID,
    shipping_address=TEXT,
    reason=one_of("fraud_suspected lost stolen damaged expired other"),
    expedited_shipping=FLAG("2-3 business days instead of 7-10", default=False),
)
def order_replacement_credit_card_7291(db: Bank, args: Json) -> str:
    """Order a replacement credit card. The old card is cancelled."""
    key = "ccord_" + digest(12, "credit_card_order", args[CC], args["user_id"], args["reason"])
    fields = {"order_date": TODAY, "status": "ORDERED", "old_card_cancelled": True}
    file(db, "credit_card_orders", key, args | fields)
    db.update("credit_card_accounts", args[CC], status="CLOSED", closed_date=TODAY)
    days = "2-3" if args["expedited_shipping"] else "7-10"
    return f"Order {key} arrives in {days} business days. The old card is cancelled."


@HIDDEN_AGENT.writes(
    credit_card_account_id=ANY_CREDIT_CARD,
    user_id=USER_ID,
    closure_reason=one_of(
        """annual_fee not_using_card found_better_card unhappy_with_rewards simplifying_finances
        negative_experience other"""
    ),
)
def log_credit_card_closure_reason_4521(db: Bank, args: Json) -> str:
    """Log why a customer wants to close a credit card."""
    key = "clsr_" + digest(12, "closure_reason", args[CC], args["user_id"])
    file_once(db, "credit_card_closure_reasons", key, args, logged_at=TODAY, status="LOGGED")
    return f"A reason is logged as {key}."


@HIDDEN_AGENT.writes(
    credit_card_account_id=CREDIT_CARD,
    user_id=USER_ID,
    flag_type=one_of("annual_fee_waived promotional_apr rewards_bonus other"),
    expiration_date=DATE,
    reason=one_of("retention_offer loyalty_benefit promotional error_correction other"),
)
def apply_credit_card_account_flag_6147(db: Bank, args: Json) -> str:
    """Put a flag, such as a waived annual fee, on a credit card account."""
    expires = args["expiration_date"]
    key = "ccflag_" + digest(12, "account_flag", args[CC], args["flag_type"], expires)
    fields = {"effective_date": TODAY, "applied_at": TODAY, "status": "ACTIVE"}
    file(db, "credit_card_account_flags", key, args | fields)
    return f"Flag {key} is active from {TODAY} to {expires}."


@HIDDEN_AGENT.writes(
    user_id=USER_ID,
    credit_card_account_id=CREDIT_CARD,
    amount=AMOUNT,
    reason=one_of(
        """goodwill_adjustment promotional_credit annual_fee_reversal late_fee_reversal
        interest_charge_reversal dispute_resolution price_match retention_offer error_correction
        other"""
    ),
)
def apply_statement_credit_8472(db: Bank, args: Json) -> str:
    """Apply a statement credit to a credit card account."""
    recipe = ["STATEMENT_CREDIT", args["reason"], f"{args['amount']:.2f}", "Statement Credit"]
    key = "txn_" + digest(12, "transaction", args["user_id"], *recipe)
    row = {
        "user_id": args["user_id"],
        CC: args[CC],
        "credit_card_type": "N/A",
        "merchant_name": "Rho-Bank Statement Credit",
        "transaction_amount": f"-{dollars(args['amount'])}",
        "transaction_date": TODAY,
        "category": "Statement Credit",
        "status": "COMPLETED",
        "rewards_earned": "0 points",
        "credit_reason": args["reason"],
    }
    file(db, "credit_card_transaction_history", key, row)
    return f"A credit of {dollars(args['amount'])} is applied as {key}."


@HIDDEN_AGENT.writes(
    credit_card_account_id=CREDIT_CARD,
    user_id=USER_ID,
    requested_increase_amount=WHOLE_AMOUNT("The rise in whole dollars, not the new total"),
)
def submit_credit_limit_increase_request_7392(db: Bank, args: Json) -> str:
    """Submit a customer's request for a higher credit limit."""
    require_owner(db.row("credit_card_accounts", args[CC]), args)
    key = _request_id(args, args["requested_increase_amount"])
    file(db, _LIMIT_REQUESTS, key, args, submitted_at=TODAY, status="PENDING")
    return f"Request {key}, for a rise of ${args['requested_increase_amount']}, is pending."


@HIDDEN_AGENT.writes(
    credit_card_account_id=CREDIT_CARD,
    user_id=USER_ID,
    denial_reason=one_of(
        """insufficient_account_age cooldown_period_active pending_disputes
        pending_replacement_card past_due_balance high_utilization insufficient_payment_history
        requested_amount_exceeds_limit other"""
    ),
)
def deny_credit_limit_increase_5848(db: Bank, args: Json) -> str:
    """Deny a request for a higher credit limit."""
    key = _request_id(args, 0)
    file_once(db, _LIMIT_REQUESTS, key, args, decision_date=TODAY, status="DENIED")
    return f"The increase is denied, as {key}."


@HIDDEN_AGENT.writes(
    credit_card_account_id=CREDIT_CARD,
    user_id=USER_ID,
    new_credit_limit=MONEY("The new total limit in dollars, as an integer"),
)
def approve_credit_limit_increase_5847(db: Bank, args: Json) -> str:
    """Approve a request for a higher credit limit, and set the limit."""
    card = db.row("credit_card_accounts", args[CC])
    require_owner(card, args)
    disputes = db.where("transaction_disputes", "user_id", args["user_id"]).values()
    orders = db.where("credit_card_orders", CC, args[CC]).values()
    standing = str(card.get("account_status")).upper()
    is_blocked = (
        any(row.get("status") in ("SUBMITTED", "UNDER_REVIEW", "PENDING") for row in disputes)
        or any(row.get("status") in ("PENDING", "PROCESSING", "SHIPPED") for row in orders)
        or standing in ("PAST_DUE", "DELINQUENT", "COLLECTIONS", "CLOSED")
    )
    require(not is_blocked, "the account is not eligible for an increase")
    old, new = amount(card.get("credit_limit")), args["new_credit_limit"]
    db.update("credit_card_accounts", args[CC], credit_limit=dollars(new))
    key = _request_id(args, new - old)
    row = {
        CC: args[CC],
        "user_id": args["user_id"],
        "previous_limit": dollars(old),
        "new_limit": dollars(new),
        "increase_amount": dollars(new - old),
    }
    file_once(db, _LIMIT_REQUESTS, key, row, decision_date=TODAY, status="APPROVED")
    return f"Approved as {key}. The limit was {dollars(old)}, and is now {dollars(new)}."


@HIDDEN_AGENT.writes(
    user_id=USER_ID,
    account_type=one_of(
        "checking savings business_checking business_savings", "The first two are personal"
    ),
    account_class=TEXT("The product's full official name"),
)
def open_bank_account_4821(db: Bank, args: Json) -> str:
    """Open a bank account for a customer."""
    accounts = list(db.where("accounts", "user_id", args["user_id"]).values())
    require(_may_open(args["account_type"], accounts), "the customer is not eligible")
    key = digest(16, "account", args["user_id"], args["account_type"], args["account_class"])
    file(db, "accounts", key, args, current_holdings="0.00", status="OPEN", date_opened=TODAY)
    return f"Account {key} is open, with a balance of $0.00."


def _may_open(account_type: str, accounts: list[Json]) -> bool:
    def ages(*kinds: str) -> list[int]:
        live = filter(is_live, accounts)
        return [age(row) or 0 for row in live if row.get("account_type", row.get("class")) in kinds]

    personal = ages("checking", "personal_checking")
    if account_type == "savings":
        return any(days >= 14 for days in personal)
    if account_type == "business_checking":
        return bool(personal) and all(row.get("status") != "CLOSED" for row in accounts)
    if account_type == "business_savings":
        is_established = any(days >= 30 for days in ages("business_checking"))
        return is_established and all(balance(row) >= 0 for row in accounts)
    return True


@HIDDEN_AGENT.writes(
    account_id=ACCOUNT,
    user_id=USER_ID(table="users"),
    expected_apy=NUMBER("A percentage"),
    actual_apy=NUMBER("A percentage"),
    amount_difference=MONEY,
)
def submit_interest_discrepancy_report_7294(db: Bank, args: Json) -> str:
    """Report that an account has earned the wrong interest."""
    parts = [args[name] for name in ["account_id", "user_id", "expected_apy", "actual_apy"]]
    return f"Report IDR_{digest(16, 'interest_report', *parts, TODAY)} awaits review."


@HIDDEN_AGENT.writes()
def example_agent_tool_0000(db: Bank, args: Json) -> str:
    """An example of a discoverable tool."""
    return "The example has run."


def _referral(args: Json, product: str) -> Json:
    return {
        "referrer_id": args["user_id"],
        "referred_account_type": product,
        "referral_status": "NO_PROGRESS",
        "date": TODAY,
    }


@USER.writes(user_id=ANY_TEXT("Your id"), account_type=ANY_TEXT("The product's name"))
def submit_referral(db: Bank, args: Json) -> str:
    """Refer somebody to an account or a card."""
    key = digest(16, "referral", args["user_id"], args["account_type"])
    file(db, "referrals", key, _referral(args, args["account_type"]))
    return f"Referral {key} is submitted."


@USER.writes()
def request_human_agent_transfer(db: Bank, args: Json) -> str:
    """Ask to be transferred to a human agent."""
    number = len(db.table("human_transfer_requests")) + 1
    row = {"request_number": number, "requested_at": TODAY, "status": "PENDING"}
    file(db, "human_transfer_requests", f"transfer_request_{number}", row)
    return f"Transfer request #{number} is submitted."


@HIDDEN_USER.writes(user_id=ANY_TEXT, transaction_id=ANY_TEXT)
def submit_cash_back_dispute_0589(db: Bank, args: Json) -> str:
    """Dispute the cash back on a transaction. It takes user_id and transaction_id."""
    settings = db.find("task_config", "dispute_settings") or {}
    fields = {"submitted_at": TODAY, "status": "SUBMITTED"}
    advice = ""
    if settings.get("auto_resolve_disputes"):
        fields |= {"status": "RESOLVED", "resolution": "APPROVED"}
        advice = " It was approved, and the rewards now need updating."
    key = _dispute_id(args)
    if not file_once(db, "cash_back_disputes", key, args | fields):
        return f"Dispute {key} was filed before."
    return f"Dispute {key} is {fields['status']}.{advice}"


@HIDDEN_USER.writes(user_id=ANY_TEXT, card_name=ANY_TEXT)
def get_referral_link(db: Bank, args: Json) -> str:
    """Make a referral link for a credit card. It takes user_id and card_name."""
    key = digest(16, "referral_link", args["user_id"], args["card_name"])
    if not file_once(db, "referrals", key, _referral(args, args["card_name"])):
        return f"A link was made before, as {key}."
    return f"Your link is https://rho-bank.example/refer/{key}"

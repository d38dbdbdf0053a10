"""Amounts are integers, in the currency's smallest unit."""

from decimal import ROUND_HALF_UP, Decimal, InvalidOperation

SYMBOLS = {"EUR": "€", "USD": "$", "GBP": "£"}


def parse_amount(text):
    """Turn text such as "1,234.50" into cents."""
    try:
        value = Decimal(str(text).strip().replace(",", ""))
    except InvalidOperation:
        raise ValueError(f"not an amount: {text!r}") from None
    return int((value * 100).quantize(Decimal(1), ROUND_HALF_UP))


def format_amount(cents, currency):
    symbol = SYMBOLS.get(currency, currency + " ")
    whole, fraction = divmod(cents, 100)
    return f"{symbol}{whole:,}.{fraction:02d}"


def percent_of(cents, percent):
    return round(cents * percent / 100)


def allocate(cents, weights):
    """Split an amount in proportion to the weights."""
    total = sum(weights)
    if total <= 0:
        raise ValueError("the weights must add up to more than zero")
    return [cents * weight // total for weight in weights]

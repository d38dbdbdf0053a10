"""Value added tax, in percent."""

from .money import percent_of

RATES = {
    "DE": {"standard": 19, "reduced": 7},
    "FR": {"standard": 20, "reduced": 5.5},
    "GB": {"standard": 20, "reduced": 5},
}


def rate_for(country, category):
    if category == "exempt":
        return 0
    try:
        return RATES[country][category]
    except KeyError:
        raise ValueError(f"no {category} rate for {country}") from None


def tax_on(cents, country, category):
    return percent_of(cents, rate_for(country, category))

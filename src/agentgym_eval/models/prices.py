"""What a request cost, from the price list that genai-prices bundles."""

from collections.abc import Sequence
from functools import cache
from urllib.parse import urlsplit

from .wire import Usage


def price_of(
    model: str, usage: Usage, vendor: str | None, url: str, price: Sequence[float] | None
) -> float | None:
    """The cost in US dollars, at the given price or else the list price. None if it is unlisted."""
    if price is not None:
        return (usage.input_tokens * price[0] + usage.output_tokens * price[1]) / 1e6
    if not _is_listed(model, vendor, url):
        return None
    return _calculate(model, usage, vendor, url)


@cache
def _is_listed(model: str, vendor: str | None, url: str) -> bool:
    if not vendor and urlsplit(url).scheme != "https":
        return False  # every listed provider uses https, so the list need not be loaded
    return _calculate(model, Usage(), vendor, url) is not None


def _calculate(model: str, usage: Usage, vendor: str | None, url: str) -> float | None:
    import genai_prices

    counts = genai_prices.Usage(**usage._asdict())
    try:
        if vendor:
            return float(genai_prices.calc_price(counts, model, provider_id=vendor).total_price)
        return float(genai_prices.calc_price(counts, model, provider_api_url=url).total_price)
    except (LookupError, ValueError):
        return None

"""What a request cost, from the price list that genai-prices bundles."""

from functools import cache
from urllib.parse import urlsplit

from .wire import Usage


def list_price(model: str, usage: Usage, vendor: str | None, url: str) -> float | None:
    """US dollars, or None if the provider or the model is not listed."""
    return _calculate(model, usage, vendor, url) if _is_listed(model, vendor, url) else None


@cache
def _is_listed(model: str, vendor: str | None, url: str) -> bool:
    if not vendor and urlsplit(url).scheme != "https":  # no listed provider; spares loading the list
        return False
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

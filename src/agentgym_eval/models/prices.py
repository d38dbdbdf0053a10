"""What a request cost, from the price list that genai-prices bundles."""

from collections.abc import Sequence
from functools import cache
from urllib.parse import urlsplit

from .wire import Usage


def price_of(
    model: str, usage: Usage, provider: str | None, url: str, price: Sequence[float] | None
) -> float | None:
    """The cost in US dollars, at the given price or else the list price. None if it is unlisted.

    The provider is known by its name in the list, or else by its URL.
    """
    if price is not None:
        return (usage.input_tokens * price[0] + usage.output_tokens * price[1]) / 1e6
    if not _is_listed(model, provider, url):
        return None
    return _calculate(model, usage, provider, url)


@cache
def _is_listed(model: str, provider: str | None, url: str) -> bool:
    if not model:
        return False
    if not provider and urlsplit(url).scheme != "https":
        return False  # every listed provider uses https, so the list need not be loaded
    return _calculate(model, Usage(), provider, url) is not None


def _calculate(model: str, usage: Usage, provider: str | None, url: str) -> float | None:
    import genai_prices

    counts = genai_prices.Usage(**usage.tokens)
    tier = {"service_tier": usage.service_tier, "speed": usage.speed}
    context = {name: value for name, value in tier.items() if value}
    try:
        if provider:
            price = genai_prices.calc_price(
                counts, model, provider_id=provider, price_context=context
            )
        else:
            price = genai_prices.calc_price(
                counts, model, provider_api_url=url, price_context=context
            )
    except (LookupError, ValueError):
        return None
    return float(price.total_price)

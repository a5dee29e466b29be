"""Tokens, money and context windows."""

from typing import TYPE_CHECKING

from agent.core.messages import Usage
from agent.models.endpoint import Endpoint
from agent.models.json_values import Json, as_count, as_dict

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

_CACHE_WRITE = 1.25  # Anthropic and Alibaba both bill a token that is written to the cache at this multiple.


def read_usage(reported: Json, endpoint: Endpoint) -> Usage:
    """Count and price a provider's `usage` object, in either wire format."""
    details = as_dict(reported.get("prompt_tokens_details") or reported.get("input_tokens_details"))
    tokens_in = as_count(reported.get("prompt_tokens") or reported.get("input_tokens"))
    cached = min(tokens_in, as_count(details.get("cached_tokens") or reported.get("prompt_cache_hit_tokens")))
    writes = details.get("cache_write_tokens") or details.get("cache_creation_input_tokens")
    written = min(tokens_in - cached, as_count(writes))
    # Gemini may count thinking in the total only.
    tokens_out = max(
        as_count(reported.get("completion_tokens") or reported.get("output_tokens")),
        as_count(reported.get("total_tokens")) - tokens_in if tokens_in else 0,
    )
    counted, billed = tokens_in or tokens_out, reported.get("cost")

    cost = None
    if counted and (prices := endpoint.prices):
        cached_price = prices.input if prices.cached is None else prices.cached
        fresh = tokens_in - cached + written * (_CACHE_WRITE - 1)
        cost = (fresh * prices.input + cached * cached_price + tokens_out * prices.output) / 1e6
    elif isinstance(billed, int | float) and 0 <= billed < 1e9:
        cost = float(billed)
    elif counted:
        listed = _look_up(endpoint, tokens_in, cached, written, tokens_out)
        # A model that is listed without prices comes out as 0.
        cost = (float(listed.total_price) or None) if listed else None
    return Usage(input=tokens_in, cached=cached, output=tokens_out, cost=cost)


def estimate_usage(tokens_in: int, tokens_out: int, last: Usage, endpoint: Endpoint) -> Usage:
    """Price an attempt that ended before its token counts came. `last` is the last one whose counts did come."""
    counts = {"input_tokens": tokens_in, "output_tokens": tokens_out}
    usage = read_usage({**counts, "input_tokens_details": {"cached_tokens": last.cached}}, endpoint)
    if usage.cost is None and last.cost is not None and last.input:
        return usage.model_copy(update={"cost": last.cost * (tokens_in + tokens_out) / (last.input + last.output)})
    return usage


def context_window(endpoint: Endpoint) -> int | None:
    """The model's window in tokens, if it is listed. For a hosted model this loads the list: call it in a thread."""
    listed = _look_up(endpoint, 0, 0, 0, 0)
    return listed.model.context_window if listed else None


def _look_up(endpoint: Endpoint, tokens_in: int, cached: int, written: int, out: int) -> "PriceCalculation | None":
    # Hosted providers all use TLS, so a run with a local server need not load the price list.
    if not endpoint.public_url.startswith("https:"):
        return None
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens_in, cache_read_tokens=cached, cache_write_tokens=written, output_tokens=out
    )
    try:
        # Without the URL, a model that runs locally would be priced at some host's rates.
        return genai_prices.calc_price(usage, endpoint.model, provider_api_url=endpoint.public_url)
    except (LookupError, ValueError):
        return None

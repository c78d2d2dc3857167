"""What a model charges: by `prices`, else by the genai-prices catalogue."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from agents.budget.config import Price
from agents.config import AgentsConfig
from agents.models.providers import PRESETS, SCRIPT, Endpoint

_OPEN_WEIGHTS = re.compile(r"\db\b|gpt-oss", re.IGNORECASE)  # named by its size, as in `r1:7b`


@dataclass(frozen=True, slots=True)
class TokenUsage:
    input: int = 0  # all of it, cached or not
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    audio_seconds: float = 0


@dataclass(frozen=True, slots=True)
class CataloguePricing:
    """A model's entry in the catalogue, which knows tiers, caches and times of day."""

    provider: Any
    model: Any
    per_usd: float

    def cost(self, used: TokenUsage, at: float) -> float:
        from genai_prices import Usage

        counts: dict[str, Any] = {
            "input_tokens": max(used.input, used.cache_read + used.cache_write),
            "output_tokens": used.output,
            "cache_read_tokens": used.cache_read,
            "cache_write_tokens": used.cache_write,
        }
        if used.audio_seconds:
            counts |= dict.fromkeys(("audio_seconds", "input_audio_seconds"), used.audio_seconds)
            counts["input_audio_tokens"] = used.input
        moment = datetime.fromtimestamp(at, UTC)
        price = self.model.calc_price(
            Usage(**counts), self.provider, genai_request_timestamp=moment
        )
        return float(price.total_price) * self.per_usd


@dataclass(frozen=True, slots=True)
class ConfiguredPricing:
    price: Price

    def cost(self, used: TokenUsage, at: float) -> float:
        price = self.price
        fresh = max(used.input - used.cache_read - used.cache_write, 0)
        millionths = (
            fresh * price.input
            + used.cache_read * (price.input if price.cache_read is None else price.cache_read)
            + used.cache_write * (price.input if price.cache_write is None else price.cache_write)
            + used.output * price.output
        )
        return price.per_call + millionths / 1e6


Pricing = CataloguePricing | ConfiguredPricing


def flat(amount: float) -> ConfiguredPricing:
    return ConfiguredPricing(Price(per_call=amount))


def is_paid(pricing: Pricing | None) -> bool:
    if isinstance(pricing, ConfiguredPricing):
        price = pricing.price
        return any((price.input, price.output, price.cache_read, price.cache_write, price.per_call))
    return pricing is not None


def worst_case(pricing: Pricing, most: TokenUsage, at: float) -> float:
    """Writing to a provider's cache can cost more than plain input."""
    return max(pricing.cost(most, at), pricing.cost(replace(most, cache_write=most.input), at))


def pricing_of(config: AgentsConfig, endpoint: Endpoint, name: str) -> Pricing | None:
    if name in config.prices:
        return ConfiguredPricing(config.prices[name])
    if endpoint.name == SCRIPT or endpoint.is_local:
        return as_relayed(config, endpoint, name) or flat(0)
    return listing(config, endpoint, name)


def as_relayed(config: AgentsConfig, endpoint: Endpoint, name: str) -> CataloguePricing | None:
    """A local address may relay to a paid model, so under a cap its name is priced."""
    capped = config.budget.has_cap or any(agent.budget.has_cap for agent in config.agents)
    if not (capped and endpoint.is_local) or endpoint.name in ("ollama", SCRIPT):
        return None
    return None if _OPEN_WEIGHTS.search(name) else _look_up(config, name, None)


def listing(config: AgentsConfig, endpoint: Endpoint, name: str) -> CataloguePricing | None:
    """A well-known provider keeps its prices when it is reached through another address."""
    usual = [PRESETS[endpoint.name].base_url] if endpoint.name in PRESETS else []
    found = (_look_up(config, name, url) for url in (endpoint.base_url, *usual) if url)
    return next(filter(None, found), None)


def _look_up(config: AgentsConfig, name: str, url: str | None) -> CataloguePricing | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        found = get_snapshot().find_provider_model(name.partition("/")[2], None, None, url)
    except LookupError:
        return None
    return CataloguePricing(*found, config.currency.per_usd)

"""What a reply cost. A cost that cannot be priced in full is None, and no price is borrowed from another host."""

import re
from functools import cached_property
from importlib.util import find_spec
from typing import NamedTuple, Protocol

from tooltrace_pytest.api.errors import AgentError
from tooltrace_pytest.api.results import TokenUsage
from tooltrace_pytest.api.text import did_you_mean
from tooltrace_pytest.models.config import ModelConfig, Price
from tooltrace_pytest.models.replies import Usage

# genai-prices takes a third of a second to load and matches URLs by their start alone,
# so it is asked only about the domains that it covers.
_LISTED_DOMAINS = """
    amazonaws.com anthropic.com arcee.ai avian.io azure-api.net azure.com azuredatabricks.net baseten.co
    bigmodel.cn cerebras.ai cloudflare.com cohere.ai cohere.com cursor.com databricks.com deepseek.com
    doubleword.ai fireworks.ai githubcopilot.com googleapis.com groq.com huggingface.co meta.ai minimax.com
    minimax.io minimaxi.com minimaxi.io mistral.ai moonshot.ai moonshot.cn novita.ai openai.com
    openrouter.ai ovh.net perplexity.ai quicksilverpro.io together.xyz typesafe.ai x.ai z.ai
"""
_INSTALL = "the cost is unknown: run `pip install genai-prices` for list prices, or set 'price' in the agent config"
_CACHE_WRITE_FACTOR = 1.25  # At both Anthropic and OpenAI.
_REGIONAL_FACTOR = 1.1
_OPENAI_HOST = re.compile(r"(?:mtls\.|(?:mtls-)?(\w+)\.)?api\.openai\.com")
# OpenAI charges more in a region for the models released since 5 March 2026, of which GPT-5.4 is the first.
_OLDER_OPENAI_MODELS = re.compile(r"o\d|gpt-[34]|gpt-5(\.[1-3])?(-|$)")
_NEWER_OPENAI_MODELS = re.compile(r"gpt-(5\.\d|[6-9])")
# For estimating what an abandoned request costs. Both err on the high side.
_BYTES_PER_TOKEN = 3
_OUTPUT_TOKENS_PER_SECOND = 100
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{4000,}")  # An image takes about as many tokens as this much text.


class Address(Protocol):
    @property
    def host(self) -> str: ...

    @property
    def public_url(self) -> str: ...


class Cost(NamedTuple):
    usd: float | None = None
    at_least: float | None = None
    """The part that could be priced."""
    why_unknown: str | None = None
    """Given where the user would expect a cost."""


class Pricer:
    """Takes the provider's word, else the user's price, else the list bundled with genai-prices, if installed."""

    def __init__(self, config: ModelConfig, endpoint: Address) -> None:
        self._config = config
        self._endpoint = endpoint
        listed = ".".join(endpoint.host.split(".")[-2:]) in _LISTED_DOMAINS.split()
        wants_list = listed or config.provider is not None
        self._has_list = wants_list and find_spec("genai_prices") is not None
        self._named_provider = _known_provider(config.provider) if config.provider and self._has_list else None
        self._lacks_list = wants_list and not self._has_list
        self._openai_host = _OPENAI_HOST.fullmatch(endpoint.host)

    def cost(self, usage: Usage, model: str | None = None) -> Cost:
        """`model` is the one that answered."""
        if usage.reported_cost_usd is not None:
            return Cost(usage.reported_cost_usd, usage.reported_cost_usd)
        priced = self._price(usage, model)
        if priced is None:
            return Cost(None, usage.fee_usd or None, self._why_unpriced(usage))
        usd, missing = priced[0] + usage.fee_usd, [*usage.unpriced, *priced[1]]
        return Cost(None, usd, f"the cost is unknown: no price for {', '.join(missing)}") if missing else Cost(usd, usd)

    def _why_unpriced(self, usage: Usage) -> str | None:
        """None where a cost is not to be expected, as from a local server."""
        if self._config.price:
            return None
        if self._has_list and usage.tokens:
            return "the cost is unknown: genai-prices has no price for this model"
        return _INSTALL if self._lacks_list else None

    def estimate(self, request: bytes, seconds: float, max_tokens: int | None) -> float | None:
        """For a request that gave no usage: the whole prompt uncached, and output for as long as it ran."""
        prompt = len(_BASE64.sub(b"." * 4000, request)) // _BYTES_PER_TOKEN
        output = round(seconds * _OUTPUT_TOKENS_PER_SECOND)
        tokens = TokenUsage(prompt_tokens=prompt, completion_tokens=min(output, max_tokens or output))
        return self.cost(Usage(tokens)).at_least

    def _price(self, usage: Usage, model: str | None) -> tuple[float, list[str]] | None:
        """The dollars, and what they leave out."""
        tokens = usage.tokens
        if tokens is None or tokens.prompt_tokens is None or tokens.completion_tokens is None:
            return None
        if price := self._config.price:  # It is taken to be for the tier and region that the user chose.
            usd = _at_price(tokens, price)
            covered = () if price.cache_write is None else ("cache_write_1h_tokens",)
            return None if usd is None else (usd, [unit for unit in usage.units if unit not in covered])
        if provider := self._named_provider or self._provider_of_url:
            # The reply names the exact version; but a gateway may answer under a name of its own.
            for name in filter(None, (model, self._config.model)):
                if priced := _at_list_price(tokens, usage, provider, name, self._regional_factor(usage, name)):
                    return priced
        return None

    def _regional_factor(self, usage: Usage, model: str) -> float | None:
        """What the region multiplies the price of tokens by, if that is known."""
        if self._openai_host and self._openai_host[1] and not _OLDER_OPENAI_MODELS.match(model):
            return _REGIONAL_FACTOR if _NEWER_OPENAI_MODELS.match(model) else None
        return {None: 1.0, "us": _REGIONAL_FACTOR}.get(usage.region)

    @cached_property
    def _provider_of_url(self) -> str | None:
        if not self._has_list:
            return None
        if self._openai_host:
            return "openai"
        from genai_prices.data_snapshot import get_snapshot

        try:
            return get_snapshot().find_provider(None, None, self._endpoint.public_url).id
        except LookupError:
            return None


def _known_provider(name: str) -> str:
    from genai_prices.data_snapshot import get_snapshot

    known = [provider.id for provider in get_snapshot().providers]
    if name.lower() not in known:
        hint = did_you_mean(name, known) or f"; it knows {', '.join(known)}"
        raise AgentError(f"agent config: 'provider' is {name!r}, which genai-prices does not know{hint}")
    return name.lower()


def _at_price(tokens: TokenUsage, price: Price) -> float | None:
    cached, written = tokens.cached_prompt_tokens or 0, tokens.cache_write_tokens or 0
    fresh = (tokens.prompt_tokens or 0) - cached - written
    if fresh < 0:
        return None  # The counts contradict each other.
    return (
        fresh * price.input
        + cached * (price.input if price.cached_input is None else price.cached_input)
        + written * (price.input * _CACHE_WRITE_FACTOR if price.cache_write is None else price.cache_write)
        + (tokens.completion_tokens or 0) * price.output
    ) / 1_000_000


def _at_list_price(
    tokens: TokenUsage, usage: Usage, provider: str, model: str, regional_factor: float | None
) -> tuple[float, list[str]] | None:
    """The list ignores an option or a unit that it has no price for, so each is checked."""
    import genai_prices

    def calculate(units: dict[str, int], options: dict[str, str]) -> "genai_prices.types.PriceCalculation":
        counts = genai_prices.Usage(
            input_tokens=tokens.prompt_tokens,
            output_tokens=tokens.completion_tokens,
            cache_read_tokens=tokens.cached_prompt_tokens,
            cache_write_tokens=tokens.cache_write_tokens,
            **units,
        )
        return genai_prices.calc_price(counts, model, provider_id=provider, price_context=options or None)

    try:
        found = calculate(usage.units, usage.options)
        if found.model_price.input_mtok is None:  # A model that is listed without prices would come to 0.
            return None
        missing = [unit for unit in usage.units if vars(found.model_price).get(_price_name(unit)) is None]
        for name, value in usage.options.items():
            others = {other: usage.options[other] for other in usage.options if other != name}
            if calculate(usage.units, others).total_price == found.total_price:
                missing.append(f"{name} {value}")
    except (LookupError, ValueError):
        return None
    if regional_factor is None:
        missing.append("this region")
    surcharge = float(found.input_price + found.output_price) * ((regional_factor or 1) - 1)
    return float(found.total_price) + surcharge, missing


def _price_name(unit: str) -> str:
    return f"{unit.removesuffix('_tokens')}_mtok" if unit.endswith("_tokens") else f"{unit}_kcount"

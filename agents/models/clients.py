"""Builds the pydantic-ai model for an endpoint. Only the SDK in use is imported."""

from pkgutil import resolve_name
from typing import Any

from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile

from agents.models.providers import Endpoint

_CONNECT_SECONDS = 5.0
_CLIENTS = {
    "anthropic": "anthropic:AsyncAnthropic",
    "openai": "agents.models.completions:PlainClient",
}
_NO_KEY = "none"  # the SDKs insist on one, and would otherwise read it from the environment
_CHAT = "pydantic_ai.models.openai:OpenAIChatModel"
_CACHE_MARKS = {"openrouter_cache_instructions": True, "openrouter_cache_messages": True}
_DIALECTS = {
    "alibaba": ("alibaba:AlibabaProvider", _CHAT),
    "deepseek": ("deepseek:DeepSeekProvider", _CHAT),
    "moonshotai": ("moonshotai:MoonshotAIProvider", _CHAT),
    "ollama": ("ollama:OllamaProvider", "pydantic_ai.models.ollama:OllamaModel"),
    "openai": ("openai:OpenAIProvider", _CHAT),
    "openrouter": (
        "openrouter:OpenRouterProvider",
        "agents.models.openrouter:RelayedOpenRouterModel",
    ),
    "zai": ("zai:ZaiProvider", "pydantic_ai.models.zai:ZaiModel"),
}


def open_client(endpoint: Endpoint) -> Any:
    """The SDK's client, on aiohttp. Retries are ours, so that they are stored."""
    import httpx2

    from crewgate.network.transport import Transport

    sdk = "anthropic" if endpoint.api == "anthropic" else "openai"
    own: dict[str, Any] = (
        {"other_regions": endpoint.other_regions}
        if sdk == "openai"
        else {"http_client": httpx2.AsyncClient(transport=Transport(), follow_redirects=True)}
    )
    return resolve_name(_CLIENTS[sdk])(
        base_url=endpoint.base_url,
        api_key=endpoint.api_key or _NO_KEY,
        default_headers=endpoint.headers,
        max_retries=0,
        timeout=httpx2.Timeout(endpoint.timeout or None, connect=_CONNECT_SECONDS),
        **own,
    )


def build_model(endpoint: Endpoint, client: Any, name: str, profile: ModelProfile) -> Model:
    """`profile` is laid over what pydantic-ai knows of the model."""
    if endpoint.api == "anthropic":
        return _anthropic(client, name, profile)
    if endpoint.wire_api == "openai":
        return _chat(endpoint, client, name, profile)
    return _responses(client, name, profile)


def _anthropic(client: Any, name: str, profile: ModelProfile) -> Model:
    from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
    from pydantic_ai.providers.anthropic import AnthropicProvider

    caching = AnthropicModelSettings(
        anthropic_cache_instructions=True, anthropic_cache_messages=True
    )
    provider = AnthropicProvider(anthropic_client=client)
    return AnthropicModel(name, provider=provider, profile=profile, settings=caching)


def _responses(client: Any, name: str, profile: ModelProfile) -> Model:
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIResponsesModel(
        name, provider=OpenAIProvider(openai_client=client), profile=profile
    )


def _chat(endpoint: Endpoint, client: Any, name: str, profile: ModelProfile) -> Model:
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    ours = OpenAIModelProfile(
        # It would lift <think> out of code too, and pass off reasoning that was cut short as text.
        thinking_tags=("<earlier_reasoning>", "</earlier_reasoning>"),
        openai_chat_streaming_requires_finish_reason=True,  # a stream without one broke off
        openai_chat_function_tools_require_reasoning_off=False,  # a relay may well translate
        # Nearly every other server reads `max_tokens`; many ignore the newer name, and so the cap.
        openai_chat_supports_max_completion_tokens=endpoint.dialect == "openai",
        # Usage is a total wherever it stands. Gemini and others send it with every chunk.
        openai_chat_streaming_repeats_usage_totals=True,
        openai_chat_completion_tokens_omit_reasoning="gemini" in name.lower(),
    )
    if endpoint.dialect in _DIALECTS:
        provider_class, model_class = _DIALECTS[endpoint.dialect]
        provider = resolve_name(f"pydantic_ai.providers.{provider_class}")(openai_client=client)
    else:
        provider, model_class = OpenAICompatibleProvider(endpoint.name, openai_client=client), _CHAT
    caching = _CACHE_MARKS if endpoint.dialect == "openrouter" and "claude" in name else None
    model: Model = resolve_name(model_class)(
        name, provider=provider, profile={**ours, **profile}, settings=caching
    )
    return model

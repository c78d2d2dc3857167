"""Which models take a `temperature`. pydantic-ai and some providers drop it without an error."""

import re
import warnings

from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.profiles.google import google_model_profile
from pydantic_ai.settings import ModelSettings

from agents.models.clients import build_model, open_client
from agents.models.providers import SCRIPT, Endpoint

# By dialect. Kimi refuses any but its own. DeepSeek ignores it while it thinks, as is its default.
_FIXED = {"moonshotai": r"kimi-k(2\.[5-9]|[3-9])", "deepseek": r"deepseek-(?!chat)"}


def settings_for(temperature: float, endpoint: Endpoint) -> ModelSettings:
    """Anthropic's newer API version has no temperature, so such a call asks for the older."""
    settings = ModelSettings(temperature=temperature)
    if endpoint.api == "anthropic" and "anthropic-version" not in map(str.lower, endpoint.headers):
        settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
    return settings


def takes_temperature(model: Model, endpoint: Endpoint) -> bool:
    """Whether the model uses a temperature, as far as is known without calling it."""
    profile, name = dict(model.profile), model.model_name
    if endpoint.dialect in _FIXED and re.match(_FIXED[endpoint.dialect], name):
        return False
    if dict(google_model_profile(name) or {}).get("google_ignores_sampling_params"):
        return False
    if profile.get("openai_supports_reasoning") and (
        profile.get("thinking_enabled_by_default")
        or not profile.get("openai_supports_reasoning_effort_none")
    ):
        return False
    if "temperature" in str(profile.get("openai_unsupported_model_settings")):
        return False
    with warnings.catch_warnings(action="ignore"):  # we say it in our own words
        settings, _ = model.prepare_request(settings_for(0.5, endpoint), ModelRequestParameters())
    return "temperature" in (settings or {})


def ignores_temperature(name: str, endpoint: Endpoint) -> bool:
    """For a model that is not in use yet. Slow, since it imports the provider's SDK."""
    if endpoint.name == SCRIPT:
        return False
    model = build_model(endpoint, open_client(endpoint), name.partition("/")[2], ModelProfile())
    return not takes_temperature(model, endpoint)

"""Model names, and the keys of the providers that they use."""

import re
from typing import Any

from agents.config import AgentsConfig
from agents.models.prices import tariff_of
from agents.models.providers import PRESETS, Provider, endpoint
from gateway.importers.draft import Draft
from gateway.importers.source import Setting, given
from gateway.importers.variables import is_placeholder
from gateway.team.starter import REHEARSAL

_MAKERS = {
    r"gpt|chatgpt|o\d": "openai",
    "claude": "anthropic",
    "deepseek": "deepseek",
    "qwen|qwq": "qwen",
    "kimi|moonshot": "kimi",
    "glm": "glm",
    "doubao": "doubao",
    "minimax": "minimax",
    "gemini": "gemini",
}
_CEILING_USD = {"input": 15.0, "output": 75.0}  # for a provider that the catalogue lacks
_SCRIPT = """\
# What an agent says while its model is `script/rehearsal`.
replies:
  - say: I have no model yet. Give me one in crewgate.yaml, as provider/model.
"""


def usable_model(draft: Draft, name: str, place: Setting) -> str:
    """As provider/model; empty if the provider is unknown."""
    if "/" not in name:
        makers = (maker for start, maker in _MAKERS.items() if re.match(start, name.lower()))
        if maker := next(makers, None):
            name = f"{maker}/{name}"
            draft.report.changed(place, f"The model names no provider; it is now {name}.")
    provider, _, model = name.partition("/")
    provider = provider.lower()
    if model and (provider in PRESETS or provider in draft.config.get("providers", ())):
        return f"{provider}/{model}"
    note = f"No provider is known for {name}. Add one under `providers`, then name the model."
    draft.report.to_do(place, note)
    return ""


def model_keys(draft: Draft, names: list[str], place: Setting) -> dict[str, Any]:
    """An agent's `model` and `fallbacks`."""
    models = list(dict.fromkeys(filter(None, (usable_model(draft, n, place) for n in names))))
    if not models:
        draft.files["rehearsal.yaml"] = _SCRIPT
        note = f"No usable model, so the agent is on {REHEARSAL}. Set its `model`."
        draft.report.to_do(place, note)
        return {"model": REHEARSAL}
    for model in models:
        _carry_key(draft, model.partition("/")[0])
    return given(model=models[0], fallbacks=models[1:])


def price_unknown_models(draft: Draft, per_usd: float) -> None:
    """A cap does not load without a price. At a ceiling it stops work early, but not late."""
    agents, prices = draft.config["agents"], draft.config.setdefault("prices", {})
    models = (model for each in agents for model in (each["model"], *each.get("fallbacks", ())))
    for model in dict.fromkeys(models):
        provider = model.partition("/")[0]
        url = draft.config.get("providers", {}).get(provider, {}).get("base_url")
        where = endpoint(provider, Provider.model_construct(base_url=url), {})
        if tariff_of(AgentsConfig.model_construct(agents=()), where, model) is None:
            ceiling = _dearest(where.base_url).items()
            prices[model] = {key: round(usd * per_usd, 2) for key, usd in ceiling}
            draft.remark = "# `prices` are ceilings, not what is charged. Put in the real ones.\n"
            draft.report.to_do(
                model,
                "Its price is unknown, so `prices` has a ceiling, at which a small cap allows no "
                "call at all. Put in the real price.",
            )


def _dearest(url: str) -> dict[str, float]:
    """The most that the provider at this address charges for a million tokens."""
    from genai_prices import Usage
    from genai_prices.data_snapshot import get_snapshot

    try:
        provider = get_snapshot().find_provider(None, None, url)
    except LookupError:
        return _CEILING_USD
    return {
        key: max(float(model.calc_price(used, provider).total_price) for model in provider.models)
        for key, used in (
            ("input", Usage(input_tokens=10**6)),
            ("output", Usage(output_tokens=10**6)),
        )
    }


def _carry_key(draft: Draft, provider: str) -> None:
    entry = draft.config.get("providers", {}).get(provider, {})
    if provider not in PRESETS or "api_key" in entry:
        return
    names = PRESETS[provider].key_variables
    if name := next((n for n in names if not is_placeholder(draft.variables.get(n, ""))), None):
        draft.keep_variable(name)
    elif names:
        draft.report.to_do(provider, f"No key was found for this provider: set {names[0]} in .env.")

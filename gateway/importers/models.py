"""Model names, and the keys of the providers that they use."""

import re
from collections.abc import Iterator
from typing import Any

from agents.budget.prices import pricing_of
from agents.config import AgentsConfig
from agents.models.providers import PRESETS, Provider, endpoint
from gateway.importers.draft import TeamDraft
from gateway.importers.source import Setting, given
from gateway.importers.variables import is_placeholder
from gateway.team.starter import REHEARSAL

_DAILY_TOKENS = 5_000_000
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
_SCRIPT = """\
# What an agent says while its model is `script/rehearsal`.
replies:
  - say: I have no model yet. Give me one in crewgate.yaml, as provider/model.
"""


def usable_model(draft: TeamDraft, name: str, place: Setting) -> str:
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


def model_keys(draft: TeamDraft, names: list[str], place: Setting) -> dict[str, Any]:
    """An agent's `model` and `fallbacks`."""
    models = list(dict.fromkeys(filter(None, (usable_model(draft, n, place) for n in names))))
    if not models:
        draft.files["rehearsal.yaml"] = _SCRIPT
        note = f"No usable model, so the agent is on {REHEARSAL}. Set its `model`."
        draft.report.to_do(place, note)
        return {"model": REHEARSAL}
    for model in models:
        _copy_api_key(draft, model.partition("/")[0])
    return given(model=models[0], fallbacks=models[1:])


def ask_for_prices(draft: TeamDraft) -> None:
    """A money cap needs a price. Dropping the cap or guessing could allow more spending, so ask."""
    for model in _unpriced(draft):
        draft.unpriced.append(model)
        draft.report.to_do(
            model,
            "The caps need its price, which is not known. The team starts once `prices` has "
            f"`{model}: {{input: 1.0, output: 2.0}}`, with the real price of a million tokens "
            "in the team's currency.",
        )


def cap_tokens(draft: TeamDraft) -> None:
    """A model without a price counts against no money cap, so cap the team's tokens instead."""
    for model in _unpriced(draft):
        draft.config["budget"] = draft.config.get("budget", {}) | {"daily_tokens": _DAILY_TOKENS}
        note = f"Its price is not known, so the team has `budget.daily_tokens: {_DAILY_TOKENS}`."
        draft.report.changed(model, note)


def _unpriced(draft: TeamDraft) -> Iterator[str]:
    holders = (draft.config.get("defaults", {}), *draft.config["agents"])
    models = (
        model for each in holders for model in (each.get("model"), *each.get("fallbacks", ()))
    )
    for model in dict.fromkeys(filter(None, models)):
        provider = model.partition("/")[0]
        url = draft.config.get("providers", {}).get(provider, {}).get("base_url")
        where = endpoint(provider, Provider.model_construct(base_url=url), {})
        priced = model in draft.config.get("prices", ())
        if not (priced or pricing_of(AgentsConfig.model_construct(agents=()), where, model)):
            yield model


def _copy_api_key(draft: TeamDraft, provider: str) -> None:
    entry = draft.config.get("providers", {}).get(provider, {})
    if provider not in PRESETS or "api_key" in entry:
        return
    names = PRESETS[provider].key_variables
    if name := next((n for n in names if not is_placeholder(draft.variables.get(n, ""))), None):
        draft.keep_variable(name)
    elif names:
        draft.report.to_do(provider, f"No key was found for this provider: set {names[0]} in .env.")

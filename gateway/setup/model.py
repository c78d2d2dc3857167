"""Tries a provider's model with a real question, and makes it the team's default."""

import asyncio
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import HttpUrl, TypeAdapter, ValidationError

from agents.budget.prices import pricing_of
from agents.config import AgentsConfig
from agents.models.providers import PRESETS, SCRIPT, endpoint
from crewgate.errors import CrewgateError, InputError
from crewgate.files import YamlFile
from crewgate.phrases import Phrase, Reason
from crewgate.schema import nearest
from crewgate.text import first_free
from crewgate.variables import variables_in
from gateway.team.config import TeamConfig
from gateway.team.editing import edit_values, typed_secret, with_values
from gateway.team.folder import Folder
from gateway.team.loading import load_agents
from gateway.team.starter import TOKENS_PER_USD
from gateway.team.yaml_changes import list_at

_OWN_PROVIDER = "custom"
_SECONDS = 90.0
_MONEY_CAPS = ("per_request", "per_project", "per_task", "daily")

_WHICH = Reason("Choose a provider, or give an address.", "请选择服务商，或填写地址。")
_NO_REFERENCE = Reason("Give the value itself, not `${NAME}`.", "请直接填写值，不要写 `${NAME}`。")
_BAD_NAME = Reason(
    "A provider's name holds only letters, digits, `.`, `-` and `_`. Name the model apart.",
    "服务商名称只能包含字母、数字、`.`、`-` 和 `_`。模型名称请单独填写。",
)
_BAD_ADDRESS = Reason(
    "Write the address as a URL, such as http://127.0.0.1:8000/v1.",
    "请把地址写成网址，例如 http://127.0.0.1:8000/v1。",
)
_STRAY = Reason(
    "The key or the model's name holds a stray character. Copy it again.",
    "密钥或模型名称中混入了其他字符，请重新复制。",
)
_NEEDS_KEY = Phrase("Give your key for {provider}.", "请填写 {provider} 的密钥。")
_NEEDS_MODEL = Phrase("Name the model. {offered}", "请填写模型名称。{offered}")
_OFFERED = Phrase("The server has: {names}.", "服务器上有：{names}。")
_FAILED = Phrase(
    "{model} did not answer, so nothing was saved: {why}", "{model} 没有回答，未保存任何内容：{why}"
)
_TOO_SLOW = Reason(f"no answer in {_SECONDS:g} s", f"{_SECONDS:g} 秒内没有响应")
_ANSWERED = Phrase(
    "{model} answered, and is now the team's default model.",
    "{model} 已回答，现在是团队的默认模型。",
)
_KEEP_THEIRS = Phrase("These keep a model of their own: {who}.", "这些成员仍用自己的模型：{who}。")
_NEEDS_PRICE = Phrase(
    "{model} answers, but the team caps money and its price is not known. Nothing was saved. "
    "Give its price, here or under `prices`.",
    "{model} 能回答，但团队设有金额上限，而它的价格未知，因此没有保存。请在这里或 `prices` 中填写价格。",
)
BY_TOKENS = Reason(
    "The model's price is not known, so the caps on money became daily caps on tokens.",
    "不知道该模型的价格，金额上限已改为每日 token 上限。",
)


@dataclass(frozen=True)
class ModelChoice:
    provider: str = ""  # a well-known one, or one in `providers`
    base_url: str = ""
    api: str = ""
    model: str = ""
    key: str = field(default="", repr=False)
    price: Mapping[str, float] | None = None  # its entry in `prices`


@dataclass(frozen=True)
class _Provider:
    name: str
    entry: Mapping[str, str]  # what to set in `providers`
    secrets: Mapping[str, str] = field(repr=False)

    def add_to(self, data: Any) -> None:
        if self.entry:
            data.setdefault("providers", {}).setdefault(self.name, {}).update(self.entry)


def _require_well_formed(choice: ModelChoice) -> None:
    if any(map(variables_in, (choice.provider, choice.base_url, choice.api, choice.model))):
        raise InputError(_NO_REFERENCE)
    if not re.fullmatch(r"[\w.-]*", choice.provider):
        raise InputError(_BAD_NAME)
    if not (choice.key.isascii() and choice.model.isprintable()):
        raise InputError(_STRAY)
    try:
        TypeAdapter(HttpUrl | None).validate_python(choice.base_url or None)
    except ValidationError:
        raise InputError(_BAD_ADDRESS) from None


def _provider(folder: Folder, config: TeamConfig, choice: ModelChoice) -> _Provider:
    """A new address gets a new name, so that no stored key is ever sent to it."""
    name, address, variables = choice.provider, choice.base_url.rstrip("/"), folder.variables()
    known = [*config.providers, *PRESETS]
    if address:
        same = (each for each, entry in config.providers.items() if entry.base_url == address)
        name = next(same, "") or first_free(name or _OWN_PROVIDER, "-", [*known, SCRIPT].count)
    elif name not in known:
        raise InputError(_WHICH + Reason(" ", "") + nearest(name, known) if name else _WHICH)
    entry = {key: value for key, value in (("base_url", address), ("api", choice.api)) if value}
    present = config.providers.get(name)
    if not choice.key:
        if not address and endpoint(name, present, variables).missing_variable:
            raise InputError(_NEEDS_KEY.reason(provider=name))
        return _Provider(name, entry, {})
    usual = PRESETS[name].key_variables if name in PRESETS else ()
    if usual and not (os.environ.get(usual[0]) or (present and present.api_key)):
        return _Provider(name, entry, {usual[0]: typed_secret(choice.key)})
    stem = "".join(each if each.isascii() and each.isalnum() else "_" for each in name.upper())
    variable = first_free(f"{stem}_API_KEY", "_", lambda each: each in variables)
    return _Provider(
        name, entry | {"api_key": f"${{{variable}}}"}, {variable: typed_secret(choice.key)}
    )


async def _try(folder: Folder, provider: _Provider, wanted: str) -> tuple[str, TeamConfig]:
    """The model's full name, once it has answered, and the team with its provider."""
    from agents.models.checks import check_model, offered_models
    from agents.models.pool import Models

    variables = folder.variables() | dict(provider.secrets)
    config = with_values(YamlFile(folder.config_file), provider.add_to).load(TeamConfig, variables)
    models, name = Models(config, folder.path, variables), provider.name
    wanted = wanted or (PRESETS[name].starter_model if name in PRESETS else "")
    try:
        async with asyncio.timeout(_SECONDS):
            offered = [wanted] if wanted else await offered_models(models, name)
            if isinstance(offered, Reason):
                raise CrewgateError(_FAILED.reason(model=name, why=offered))
            if len(offered) != 1 or variables_in(offered[0]):
                names = _OFFERED.reason(names=", ".join(offered[:30])) if offered else ""
                raise InputError(_NEEDS_MODEL.reason(offered=names))
            problem = await check_model(models, name := f"{name}/{offered[0]}")
    except TimeoutError:
        problem = _TOO_SLOW
    finally:
        await models.close()
    if problem:
        raise CrewgateError(_FAILED.reason(model=name, why=problem))
    return name, config


def is_priced(config: AgentsConfig, model: str) -> bool:
    provider = model.partition("/")[0]
    where = endpoint(provider, config.providers.get(provider), {})
    return pricing_of(config, where, model) is not None


def use_model(data: Any, model: str) -> None:
    """As the default, and for each agent that had the default or a rehearsal."""
    defaults = data.setdefault("defaults", {})
    for agent in list_at(dict(data), "agents"):
        own = str(agent.get("model", ""))
        if own == defaults.get("model") or own.startswith(f"{SCRIPT}/"):
            del agent["model"]
    defaults["model"] = model


def cap_tokens_instead(data: Any, per_usd: float) -> bool:
    """As `init` does where no price is known. False if there was no cap on money."""
    had_caps = False
    for owner in (data, data.get("defaults", {}), *list_at(dict(data), "agents")):
        budget = owner.get("budget", {})
        if caps := [float(budget.pop(key)) for key in _MONEY_CAPS if key in budget]:
            budget.setdefault("daily_tokens", int(max(caps) / per_usd * TOKENS_PER_USD))
            had_caps = True
    return had_caps


async def connect_model(folder: Folder, choice: ModelChoice) -> list[Reason]:
    """Saves nothing unless the model answers. Returns what to tell the user."""
    _require_well_formed(choice)
    provider = _provider(folder, load_agents(folder).config, choice)
    model, tried = await _try(folder, provider, choice.model)
    notes = [_ANSWERED.reason(model=model)]
    # A template's caps are a guess, but those of a team that spends real money are its owner's.
    was_rehearsing = all(each.models[0].startswith(f"{SCRIPT}/") for each in tried.agents)

    def change(data: Any) -> None:
        provider.add_to(data)
        use_model(data, model)
        if choice.price:
            data.setdefault("prices", {})[model] = dict(choice.price)
        elif not is_priced(tried, model) and cap_tokens_instead(data, tried.currency.per_usd):
            if not was_rehearsing:
                raise InputError(_NEEDS_PRICE.reason(model=model))
            notes.append(BY_TOKENS)

    config = await asyncio.to_thread(edit_values, folder, change, provider.secrets)
    if others := [agent.label for agent in config.agents if agent.model != model]:
        notes.append(_KEEP_THEIRS.reason(who=", ".join(others)))
    return notes

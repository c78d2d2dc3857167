"""Plans which bots `connect` adds, and saves each in crewgate.yaml and .env."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from crewgate.errors import InputError
from crewgate.phrases import Reason
from crewgate.schema import nearest
from crewgate.text import first_free
from gateway.feishu_docs.capability import tools_in_use
from gateway.team.editing import edit_config
from gateway.team.folder import Folder
from gateway.team.loading import load_agents
from gateway.team.yaml_changes import list_at


@dataclass(frozen=True)
class NewBot:
    channel: str
    account: str
    name: str  # to give it on the platform
    agent: str = ""  # the agent that owns it; empty if the team shares it
    kept: Mapping[str, Any] = field(default_factory=dict)  # the settings of the one it replaces
    feishu_tools: Sequence[str] = ()  # those that any agent has, since any may use this bot


def plan_bots(
    folder: Folder, channel: str, agents: Sequence[str], account: str, replace: bool
) -> list[NewBot]:
    """Refuses what is wrong before anything is made on the platform."""
    config = load_agents(folder).config
    if account and len(agents) > 1:
        raise InputError("--account names one bot; leave it out, or give one --agent.")
    if re.search("[:/]", account):
        raise InputError("An account's name cannot hold `:` or `/`.")
    bots = []
    for wanted in dict.fromkeys(agents or [""]):
        if wanted and wanted not in config.by_id:
            raise InputError(
                Reason(f"There is no agent `{wanted}`. ", f"没有成员 `{wanted}`。")
                + nearest(wanted, config.by_id)
            )
        agent, name = config.by_id.get(wanted, config.default_agent), account or wanted or "main"
        if (present := config.account(channel, name)) and present.enabled and not replace:
            raise InputError(
                f"channels.{channel}.{name} exists already. Add another bot with --agent ID or "
                "--account NAME, or give this one new credentials with --replace."
            )
        kept = present.model_dump(exclude_unset=True) if present else {}
        bots.append(NewBot(channel, name, agent.label, wanted, kept, tools_in_use(config)))
    return bots


def refuse_duplicate(folder: Folder, bot: NewBot, is_same: Callable[[Any], bool]) -> None:
    """Two accounts of one bot would take each other's messages."""
    for channel, name, account in load_agents(folder).config.accounts():
        if channel == bot.channel and name != bot.account and is_same(account):
            raise InputError(
                Reason(
                    f"That bot is channels.{channel}.{name} already. Nothing was saved.",
                    f"这个机器人已经是 channels.{channel}.{name}，未保存任何内容。",
                )
            )


def save_bot(
    folder: Folder,
    bot: NewBot,
    settings: Mapping[str, str | None],
    secret_key: str,
    secret: str,
    also: Callable[[Any], None] = lambda _: None,
) -> None:
    """A setting of None is left at its default. The account's other settings stay."""
    variable = _variable_name(folder, bot, secret_key, secret)

    def change(data: Any) -> None:
        account = _mapping(_mapping(_mapping(data, "channels"), bot.channel), bot.account)
        for key, value in {**settings, secret_key: f"${{{variable}}}", "enabled": None}.items():
            if value is None:
                account.pop(key, None)
            else:
                account[key] = value
        binding = {"agent": bot.agent, "match": {"channel": bot.channel, "account": bot.account}}
        if bot.agent and binding not in (bindings := list_at(data, "bindings")):
            bindings.append(binding)
        also(data)

    edit_config(folder, change, {variable: secret})


def _mapping(data: Any, key: str) -> Any:
    if not data.get(key):
        data[key] = {}
    return data[key]


def _variable_name(folder: Folder, bot: NewBot, key: str, secret: str) -> str:
    """A name for the secret in .env. Skips names that already hold another value."""
    words = (bot.channel, "" if bot.account == "main" else bot.account, key.rpartition("_")[2])
    stem = "_".join(re.findall("[A-Z0-9]+", " ".join(words).upper()))
    taken = folder.variables()
    return first_free(stem, "_", lambda name: taken.get(name, "") not in ("", secret))

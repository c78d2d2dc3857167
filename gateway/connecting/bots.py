"""Which bots to add, and writing each into crewgate.yaml and .env."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from crewgate.errors import InputError
from crewgate.schema import nearest
from gateway.team.editing import edit_config
from gateway.team.folder import Folder
from gateway.team.loading import load_team


@dataclass(frozen=True)
class NewBot:
    channel: str
    account: str
    name: str  # to give it on the platform
    description: str
    agent: str = ""  # whose own bot it is; without one, the team shares it


def plan_bots(
    folder: Folder, channel: str, agents: Sequence[str], account: str, replace: bool
) -> list[NewBot]:
    """Refuses what is wrong before anything is made on the platform."""
    config = load_team(folder).config
    if account and len(agents) > 1:
        raise InputError("--account names one bot; leave it out, or give one --agent.")
    bots = []
    for wanted in dict.fromkeys(agents or [""]):
        if wanted and wanted not in config.by_id:
            raise InputError(f"There is no agent `{wanted}`. {nearest(wanted, config.by_id)}")
        agent, name = config.by_id.get(wanted, config.default_agent), account or wanted or "main"
        if (present := config.account(channel, name)) and present.enabled and not replace:
            raise InputError(
                f"channels.{channel}.{name} exists already. Add another bot with --agent ID or "
                "--account NAME, or give this one new credentials with --replace."
            )
        bots.append(NewBot(channel, name, agent.label, agent.description, wanted))
    return bots


def save_bot(
    folder: Folder,
    bot: NewBot,
    settings: Mapping[str, str | None],
    secret_key: str,
    secret: str,
    also: Callable[[Any], None] = lambda _: None,
) -> None:
    """A setting of None is left at its default. The account's other settings stay."""
    variable = _variable(folder, bot, secret_key, secret)

    def change(data: Any) -> None:
        account = _mapping(_mapping(_mapping(data, "channels"), bot.channel), bot.account)
        for key, value in {**settings, secret_key: f"${{{variable}}}", "enabled": None}.items():
            if value is None:
                account.pop(key, None)
            else:
                account[key] = value
        binding = {"agent": bot.agent, "match": {"channel": bot.channel, "account": bot.account}}
        if bot.agent and binding not in (bindings := listed(data, "bindings")):
            bindings.append(binding)
        also(data)

    edit_config(folder, change, {variable: secret})


def listed(data: Any, key: str) -> list[Any]:
    """The list under a key that may be missing, or hold a single value."""
    if not isinstance(data.get(key), list):
        data[key] = [data[key]] if data.get(key) else []
    found: list[Any] = data[key]
    return found


def _mapping(data: Any, key: str) -> Any:
    if not data.get(key):
        data[key] = {}
    return data[key]


def _variable(folder: Folder, bot: NewBot, key: str, secret: str) -> str:
    """Never one that holds something else: another account may read it, or the shell override it."""
    words = (bot.channel, "" if bot.account == "main" else bot.account, key.rpartition("_")[2])
    stem = "_".join(re.findall("[A-Z0-9]+", " ".join(words).upper()))
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    taken = folder.variables()
    return next(name for name in names if taken.get(name, "") in ("", secret))

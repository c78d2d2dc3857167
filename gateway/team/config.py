"""The whole of crewgate.yaml."""

import re
from collections.abc import Iterator
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from channels import account_class, channel_names, traits_of
from channels.protocol import Account, ChatAccount, EventAccount
from crewgate.message import INTERNAL, LOCAL, Address, ChannelTraits
from crewgate.phrases import Reason
from crewgate.schema import Destination, Duration, Invalid, is_switched_off, nearest, under_key
from gateway.team.rates import Rates
from orchestration.config import CrewConfig
from routing.config import PERSON_KEYS


def _account(settings: type[Account], channel: str, name: str, data: Any) -> Account:
    if re.search("[:/]", name):  # it is part of keys and of its webhook's path
        raise Invalid(
            Reason(
                "an account's name cannot hold `:` or `/`; rename it",
                "账号名不能包含 `:` 或 `/`，请改名",
            ),
            channel,
            name,
        )
    if is_switched_off(data):
        return Account(enabled=False)  # its credentials may be still to come
    if not isinstance(data, dict) and name in settings.model_fields:
        message = Reason(
            f"settings go under an account's name, as in `{channel}: {{main: {{{name}: ...}}}}`",
            f"设置应写在账号名之下，例如 `{channel}: {{main: {{{name}: ...}}}}`",
        )
        raise Invalid(message, channel, name)
    try:
        return settings.model_validate(data or {})
    except ValidationError as error:
        lines: Any = [e | {"loc": (channel, name, *e["loc"])} for e in error.errors()]
        raise ValidationError.from_exception_data("channels", lines) from None


class TeamConfig(CrewConfig):
    channels: dict[str, dict[str, Account]] = {}
    rates: Rates = Field(default_factory=Rates)
    retention: Duration | None = None

    @field_validator("retention")
    @classmethod
    def _a_day_or_more(cls, seconds: float) -> float:
        if seconds < 86400:
            raise Invalid(
                Reason("keep at least a day, as in 1d or 90d", "至少保留一天，例如 1d 或 90d")
            )
        return seconds

    @field_validator("channels", mode="before")
    @classmethod
    def _by_platform(cls, channels: Any) -> Any:
        if not isinstance(channels, dict):
            return channels
        parsed = {}
        for channel, accounts in channels.items():
            if (settings := account_class(channel)) is None:
                raise Invalid(
                    Reason(
                        f"unknown channel. {nearest(channel, channel_names())}",
                        f"未知的渠道。{nearest(channel, channel_names()).zh}",
                    ),
                    channel,
                )
            if not isinstance(accounts or {}, dict):
                raise Invalid(
                    Reason(
                        "expected an account's name here, with its settings",
                        "这里应是账号名及其设置",
                    ),
                    channel,
                )
            parsed[channel] = {
                name: _account(settings, channel, name, data)
                for name, data in (accounts or {}).items()
            }
        return parsed

    @model_validator(mode="after")
    def _places_exist(self) -> Self:
        for channel, name, account in self.accounts():
            if isinstance(account, EventAccount) and account.deliver_to:
                with under_key("channels", channel, name, "deliver_to"):
                    self.address_of(account.deliver_to)
        for index, agent in enumerate(self.agents):
            if agent.heartbeat and agent.heartbeat.deliver_to:
                with under_key("agents", index, "heartbeat"):
                    self.address_of(agent.heartbeat.deliver_to)
        return self

    @model_validator(mode="after")
    def _channels_exist(self) -> Self:
        """Listing the installed ones takes 15 ms, so those that have accounts are tried first."""
        known = {LOCAL, *self.channels}

        def require(name: str, what: str, others: tuple[str, ...], *at: str | int) -> None:
            if name not in known:
                known.update(channel_names())
            if name not in known:
                hint = nearest(name, (*others, *sorted(known)))
                raise Invalid(Reason(f"unknown {what}. {hint}", f"未知的名称。{hint.zh}"), *at)

        for index, binding in enumerate(self.bindings):
            if channel := binding.match.channel:
                require(channel, "channel", (), "bindings", index, "match", "channel")
        for index, person in enumerate(self.people):
            for key in person.ids:
                if key != "gitea":  # a forge, but no channel
                    require(key, "key", PERSON_KEYS, "people", index, key)
        return self

    def traits(self, channel: str) -> ChannelTraits:
        return traits_of(channel)

    def overhears(self, address: Address) -> bool:
        account = self.account(address.channel, address.account)
        is_open = isinstance(account, ChatAccount) and not account.require_mention
        return is_open and address.kind == "group"

    def accounts(self) -> Iterator[tuple[str, str, Account]]:
        """The enabled accounts, with their channel and name."""
        for channel, accounts in self.channels.items():
            yield from ((channel, name, each) for name, each in accounts.items() if each.enabled)

    def account(self, channel: str, name: str) -> Account | None:
        return self.channels.get(channel, {}).get(name)

    def address_of(self, destination: Destination) -> Address:
        channel = destination.channel
        chat, _, thread = destination.chat.partition(":topic:")
        if channel in (LOCAL, INTERNAL):
            return Address(channel, "main", chat, "group")
        accounts = self.channels.get(channel, {})
        if not accounts or any(isinstance(each, EventAccount) for each in accounts.values()):
            raise Invalid(
                Reason(
                    f"there is no `{channel}` bot under `channels` to post with",
                    f"`channels` 下没有可用来发消息的 `{channel}` 机器人",
                ),
                "channel",
            )
        name = destination.account or min(accounts, key=lambda each: not accounts[each].enabled)
        if (account := accounts.get(name)) is None:
            raise Invalid(
                Reason(
                    f"`{channel}` has no such account. {nearest(name, accounts)}",
                    f"`{channel}` 没有这个账号。{nearest(name, accounts).zh}",
                ),
                "account",
            )
        kind = account.kind_of(chat) if isinstance(account, ChatAccount) else "group"
        return Address(channel, name, chat, kind, thread)

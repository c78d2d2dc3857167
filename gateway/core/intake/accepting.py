"""Accepts what adapters bring: the receipt, the decision and the tasks, in one commit."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import structlog

from crewgate.message import Bounce, Departure, Event, Inbound, InboundEvent, Recall
from gateway.core.capability import Capability, with_hook
from gateway.core.chat_commands import Command
from gateway.core.intake import events, groups, messages, recalls
from gateway.core.intake.arrivals import Arrival
from gateway.team.loading import CurrentTeam
from store import chat_titles, outbox
from store.engine import Store, StoreUnavailable
from store.sql import Tx

log = structlog.get_logger()

_CROWD = 4
_LULL_SECONDS = 0.05

_BotInChat = tuple[str, str]


class Intake:
    def __init__(
        self,
        store: Store,
        current: CurrentTeam,
        capabilities: Sequence[Capability],
        commands: Mapping[str, Command],
    ) -> None:
        self._store, self._current = store, current
        self._capabilities, self.commands = capabilities, commands
        self._accepting, self._crowded_until = 0, 0.0
        self._titles: dict[_BotInChat, str] = {}  # as last stored

    @cached_property
    def _takers(self) -> list[Capability]:
        return with_hook(self._capabilities, Capability.take_message)

    def is_crowded(self) -> bool:
        """Whether many senders are waiting for their acknowledgements."""
        return self._accepting >= _CROWD or time.monotonic() < self._crowded_until

    def without_commands(self) -> "Intake":
        """For a rehearsal: commands are recognised but do nothing, since some change files."""
        idle = {name: replace(each, run=lambda *_: "") for name, each in self.commands.items()}
        return Intake(self._store, self._current, self._capabilities, idle)

    async def accept(self, channel: str, account: str, news: Sequence[InboundEvent]) -> None:
        settings = self._current.team.config.account(channel, account)
        waiting = 0 if settings and settings.exclusive else len(news)  # a poller has no deadline
        self._accepting += waiting
        try:
            await self._accept(channel, account, news)
        finally:
            if self._accepting >= _CROWD:
                self._crowded_until = time.monotonic() + _LULL_SECONDS
            self._accepting -= waiting

    async def _accept(self, channel: str, account: str, news: Sequence[InboundEvent]) -> None:
        """A message that breaks us is set aside, so that it cannot block those behind it."""
        store, retitled = self._store, self._with_new_titles(news)
        try:
            await store.run(self._accept_with_titles, channel, account, news, retitled.values())
            self._titles |= {key: each.chat_title for key, each in retitled.items()}
        except StoreUnavailable:
            raise
        except Exception as error:
            if len(news) > 1:
                for one in news:
                    await self.accept(channel, account, [one])
            elif isinstance(news[0], Event):
                raise  # its sender is told, and can deliver it again
            else:
                log.exception("could not accept a message", account=f"{channel}.{account}")
                if isinstance(news[0], Inbound):
                    await store.run(messages.set_aside, self._current.team, news[0], error)

    def _with_new_titles(self, news: Sequence[InboundEvent]) -> dict[_BotInChat, Inbound]:
        """Every message may bring its group's title. Only a new one costs a statement."""
        titled = (each for each in news if isinstance(each, Inbound) and each.chat_title)
        latest = {(each.address.account, each.address.chat_key): each for each in titled}
        return {
            key: each for key, each in latest.items() if self._titles.get(key) != each.chat_title
        }

    def _accept_with_titles(
        self,
        tx: Tx,
        channel: str,
        account: str,
        news: Sequence[InboundEvent],
        retitled: Iterable[Inbound],
    ) -> None:
        self.accept_all(tx, channel, account, news)
        for message in retitled:
            chat_titles.note(tx, message.address, message.chat_title)

    def accept_message(
        self,
        tx: Tx,
        message: Inbound,
        choice: str | None = None,
        *,
        only: bool = False,
        preface: str = "",
        steers: bool = True,
    ) -> Arrival | None:
        """None for a redelivery. The rest is for API clients; see `messages.RoutingOverride`."""
        wish = messages.RoutingOverride(choice, only, preface, steers)
        return messages.accept(tx, self._current.team, self._takers, self.commands, message, wish)

    def accept_all(self, tx: Tx, channel: str, account: str, news: Sequence[InboundEvent]) -> None:
        team = self._current.team
        for each in news:
            if isinstance(each, Inbound):
                self.accept_message(tx, each)
            elif isinstance(each, Event):
                events.accept(tx, team, self._capabilities, channel, account, each)
            elif isinstance(each, Recall):
                recalls.accept(tx, team, each)
            elif isinstance(each, Departure):
                groups.accept_departure(tx, each)
            elif isinstance(each, Bounce):
                outbox.mark_bounced(tx, each, team.config.language)
            else:
                groups.accept_change(tx, team, each)

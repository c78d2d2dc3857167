"""The `people` and `bindings` sections of crewgate.yaml."""

from functools import cached_property
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from crewgate.message import Address, ChannelTraits, ChatKind, Sender
from crewgate.phrases import Reason
from crewgate.schema import Invalid, Many, Regex, Section, TimeZone, nearest
from routing.words import fold

PERSON_KEYS = ("name", "admin", "agents", "timezone")  # any other key of a person names a channel


class Person(Section):
    name: str
    admin: bool = False
    agents: Many[str] | None = None  # all that they may address; default: no limit
    timezone: TimeZone | None = None
    ids: dict[str, Many[str]] = {}  # by channel; written beside `name`, as `<channel>: 501`

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if data.get("agents", ()) is None:  # as when its last item is deleted
            raise Invalid(
                Reason(
                    "is empty; write [] for no agent, or remove it to allow all",
                    "内容为空；不允许任何成员请写 []，允许所有成员请删除这一项",
                ),
                "agents",
            )
        given = {key: value for key, value in data.items() if value is not None}
        own = {key: given.pop(key) for key in PERSON_KEYS if key in given}
        for key, value in given.items():
            if isinstance(value, bool | dict):
                raise Invalid(
                    Reason(
                        f"unknown key. {nearest(key, PERSON_KEYS)}",
                        f"未知的键。{nearest(key, PERSON_KEYS).zh}",
                    ),
                    key,
                )
        return own | {"ids": given}

    def may_address(self, agent: str) -> bool:
        return self.agents is None or agent in self.agents


class Match(Section):
    channel: str | None = None
    account: str | None = None
    peer: str | None = None
    guild: str | None = None
    roles: Many[str] = ()
    team: str | None = None
    kind: ChatKind | None = None
    sender: Many[str] = ()
    contains: Many[str] = ()
    regex: Regex | None = None

    @model_validator(mode="before")
    @classmethod
    def _nothing_left_empty(cls, data: Any) -> Any:
        for key, value in data.items() if isinstance(data, dict) else ():
            if value in (None, "", [], ()):
                raise Invalid(
                    Reason(
                        "is empty; fill it in, or remove it to match anything",
                        "内容为空；请填写，或删除这一项以匹配所有消息",
                    ),
                    key,
                )
        return data

    @field_validator("channel", "account")
    @classmethod
    def _star_is_any(cls, name: str) -> str | None:
        return None if name == "*" else name

    @field_validator("contains")
    @classmethod
    def _no_empty_word(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        if not all(fold(word).strip() for word in words):
            raise Invalid(
                Reason(
                    "an empty word would match every message; remove it",
                    "空词会匹配所有消息，请删除",
                )
            )
        return words

    @model_validator(mode="after")
    def _roles_need_a_guild(self) -> Self:
        if self.roles and self.guild is None and self.peer is None:
            raise Invalid(
                Reason(
                    "roles belong to a server; add `guild`", "角色属于某个服务器，请添加 `guild`"
                ),
                "roles",
            )
        return self

    @property
    def reads_text(self) -> bool:
        return bool(self.contains or self.regex)


class LlmChoice(Section):
    router: str
    among: Many[str] = Field(min_length=1)


class Binding(Section):
    agent: str | None = None
    llm: LlmChoice | None = None
    match: Match = Field(default_factory=Match)

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if (self.agent is None) == (self.llm is None):
            raise Invalid(Reason("give either `agent` or `llm`", "`agent` 和 `llm` 必须二选一"))
        return self

    @property
    def agents(self) -> tuple[str, ...]:
        """Every agent that it could choose; the first answers if no model is asked."""
        return (self.llm.router, *self.llm.among) if self.llm else (self.agent or "",)


class RoutingConfig(Section):
    people: Many[Person] = ()
    bindings: Many[Binding] = ()

    def traits(self, channel: str) -> ChannelTraits:
        """The gateway's configuration, which knows the channels, overrides this."""
        return ChannelTraits()

    def overhears(self, address: Address) -> bool:
        """Whether messages there wake an agent without addressing one. Overridden likewise."""
        return False

    @cached_property
    def people_by_name(self) -> dict[str, Person]:
        return {person.name: person for person in self.people}

    @cached_property
    def _people_by_id(self) -> dict[tuple[str, str], Person]:
        return {
            (channel, each.casefold() if self.traits(channel).ids_are_logins else each): person
            for person in self.people
            for channel, ids in person.ids.items()
            for each in ids
        }

    def person(self, channel: str, sender: Sender) -> Person | None:
        ids = map(str.casefold, sender.ids) if self.traits(channel).ids_are_logins else sender.ids
        return next(filter(None, (self._people_by_id.get((channel, each)) for each in ids)), None)

    def person_by_login(self, login: str) -> Person | None:
        return self._people_by_login.get(login.casefold())

    @cached_property
    def _people_by_login(self) -> dict[str, Person]:
        known = self._people_by_id.items()
        return {id_: who for (channel, id_), who in known if self.traits(channel).ids_are_logins}

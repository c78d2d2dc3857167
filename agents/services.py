"""The keys that connect agents to outside services and to shared memory."""

import re
import shlex
from collections.abc import Mapping
from typing import Literal, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from agents.memory.config import SharedMemoryName, TeamContext
from agents.tools.config import Variables
from agents.tools.hosts import Host
from crewgate.phrases import Reason
from crewgate.schema import Destination, Invalid, Many, Section, Url


class McpServer(Section):
    command: Many[str] = ()
    env: Variables = {}
    url: Url | None = None
    headers: dict[str, SecretStr] = {}
    shared: bool = False  # one connection for all conversations, instead of one for each

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise Invalid(Reason("give either `command` or `url`", "`command` 和 `url` 必须二选一"))
        try:
            shlex.split(self.command[0] if len(self.command) == 1 else "")
        except ValueError:
            raise Invalid(
                Reason(
                    "a quote is left open; write a list of arguments",
                    "有引号没有闭合，请改写成参数列表",
                ),
                "command",
            ) from None
        if self.env and self.url:
            raise Invalid(
                Reason(
                    "`env` goes with `command`; a `url` takes `headers`",
                    "`env` 用于 `command`，`url` 请用 `headers`",
                ),
                "env",
            )
        if self.headers and self.command:
            raise Invalid(
                Reason(
                    "`headers` go with `url`; a `command` takes `env`",
                    "`headers` 用于 `url`，`command` 请用 `env`",
                ),
                "headers",
            )
        return self


class SearchService(Section):
    provider: Literal["tavily", "duckduckgo", "searxng"] = "duckduckgo"
    api_key: SecretStr | None = None
    base_url: Url | None = None

    def key(self, variables: Mapping[str, str]) -> str:
        if self.api_key:
            return self.api_key.get_secret_value()
        return variables.get("TAVILY_API_KEY", "") if self.provider == "tavily" else ""

    @model_validator(mode="after")
    def _searxng_has_an_address(self) -> Self:
        if self.provider == "searxng" and not self.base_url:
            raise Invalid(
                Reason(
                    "add `base_url`, the address of your SearXNG",
                    "请添加 `base_url`，即你的 SearXNG 地址",
                ),
                "provider",
            )
        return self


class ModelService(Section):
    model: str


class ImageService(ModelService):
    price: float | None = Field(None, ge=0)  # of one image


class BrowserService(Section):
    executable: str = ""  # default: Chromium or Chrome on PATH
    sandbox: bool = True  # Chromium's own


class Services(Section):
    search: SearchService = Field(default_factory=SearchService)
    browser: BrowserService = Field(default_factory=BrowserService)
    image: ImageService | None = None
    transcription: ModelService | None = None


class AgentServices(Section):
    hosts: Many[Host] = ()
    mcp: Many[str] = ()
    memory: Literal["conversation", "agent"] = "conversation"
    shared_memory: Many[SharedMemoryName] = ()
    posts_to: dict[str, Destination] = {}  # other chats that `message` may reach, by name


class TeamServices(Section):
    context: TeamContext = Field(default_factory=TeamContext)
    mcp: dict[str, McpServer] = {}
    services: Services = Field(default_factory=Services)

    @field_validator("mcp")
    @classmethod
    def _names_fit_tools(cls, servers: dict[str, McpServer]) -> dict[str, McpServer]:
        for name in servers:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,31}", name) or "__" in name:
                message = Reason(
                    "a server's name is a letter, then up to 31 of a-z, 0-9, - and single _",
                    "服务器名称以字母开头，后面最多 31 个字符，可用 a-z、0-9、- 和不连续的 _",
                )
                raise Invalid(message, name)
        return servers

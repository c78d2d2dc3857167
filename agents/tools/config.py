"""The agent keys that limit its tools."""

import re
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from agents.tools.hosts import host_and_port
from crewgate.phrases import Reason
from crewgate.schema import Duration, Invalid, Many, Section


def _as_variables(env: object) -> object:
    if not isinstance(env, dict):
        return env
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", str(name), re.ASCII) or "\0" in str(value):
            raise Invalid(
                Reason(
                    "write NAME: value, with letters, digits and _ in the name",
                    "请写成 NAME: value，名称只能包含字母、数字和 _",
                ),
                name,
            )
    return {
        name: str(value).lower() if isinstance(value, int | float) else value
        for name, value in env.items()
    }


def _enforceable(paths: dict[str, str]) -> dict[str, str]:
    for entry in paths:
        if not entry.strip() or "\0" in entry:
            raise Invalid(
                Reason("write a path; `.` is the team folder", "请写路径，`.` 表示团队目录"),
                entry,
            )
        if "**" in entry.removesuffix("/**"):
            raise Invalid(
                Reason(
                    "`**` cannot be enforced; `*` stands for one name",
                    "不支持 `**`，`*` 代表一级名称",
                ),
                entry,
            )
    return paths


Paths = Annotated[dict[str, Literal["read", "write", "none"]], AfterValidator(_enforceable)]
Variables = Annotated[dict[str, SecretStr], BeforeValidator(_as_variables)]


class ToolPolicy(Section):
    allow: Many[str] | None = None
    deny: Many[str] = ()


class Sandbox(Section):
    mode: Literal["all", "off"] = "all"
    network: bool | tuple[str, ...] = False  # none, all, or these hosts
    mounts: Many[str] = ()
    timeout: Duration = Field(300, gt=0)  # of one `exec`
    process_timeout: Duration = Field(3600, gt=0)
    memory_mb: int | None = Field(None, ge=32, le=1 << 30)  # of one command's whole tree
    processes: int = Field(1024, ge=16, le=1 << 20)  # and threads, likewise

    @property
    def has_private_network(self) -> bool:
        return self.mode != "off" and self.network is not True

    @property
    def hosts(self) -> tuple[str, ...] | None:
        """What the proxy admits. None if commands have no proxy."""
        return None if self.mode == "off" or isinstance(self.network, bool) else self.network

    @field_validator("network", mode="before")
    @classmethod
    def _switch_or_hosts(cls, network: object) -> object:
        with suppress(ValidationError):
            return (
                network if isinstance(network, bool) else TypeAdapter(bool).validate_python(network)
            )
        if str(network).lower() in ("none", "all", "any", "host"):  # each would pass for a host
            raise Invalid(
                Reason("write true, false or a list of hosts", "请写 true、false 或主机列表")
            )
        is_list = isinstance(network, list | tuple)
        hosts = network if isinstance(network, list | tuple) else [network]
        for index, host in enumerate(hosts):
            try:
                host_and_port(host if isinstance(host, str) else "")
            except Invalid as error:
                raise Invalid(error.reason, *[index] * is_list) from None
        return tuple(hosts)

    @field_validator("mode", mode="before")
    @classmethod
    def _off(cls, mode: object) -> object:
        return "off" if mode is False else mode  # YAML 1.1 tools rewrite `off` so

    @field_validator("mounts")
    @classmethod
    def _plain(cls, mounts: tuple[str, ...]) -> tuple[str, ...]:
        for index, mount in enumerate(mounts):
            if not mount.strip() or re.search(r"[*\0]|:r[ow]$", mount):
                raise Invalid(
                    Reason(
                        "write one path; it is mounted read-only, where it is",
                        "请只写一个路径，它会以只读方式挂载在原位置",
                    ),
                    index,
                )
        return mounts


class ToolSettings(Section):
    tools: ToolPolicy = Field(default_factory=ToolPolicy)
    confirm: Many[str] = ()
    paths: Paths = {}
    commands: Many[str] | None = None
    sandbox: Sandbox = Field(default_factory=Sandbox)
    env: Variables = {}
    skills: Many[str] | None = None

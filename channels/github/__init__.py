"""GitHub: failed workflow runs, and any other event by its name."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from channels.github.runs import CI_FAILURE
from channels.protocol import Channel, EventAccount, Port
from channels.webhooks import Secret
from crewgate.message import ChannelTraits
from crewgate.phrases import Reason
from crewgate.schema import Duration, Invalid, Many, Url

REPOSITORY = re.compile(r"\w[\w.-]*/(?!\.+$)[\w.-]+", re.ASCII)
_POLLED = (CI_FAILURE, "workflow_run", "*")


class Settings(EventAccount):
    secret: Secret | None = None
    token: Secret | None = None
    events: Many[str] = (CI_FAILURE,)
    mode: Literal["webhook", "polling"] = "webhook"
    repos: Many[str] = ()
    every: Duration = Field(20, gt=0)
    base_url: Url = "https://api.github.com"

    traits = ChannelTraits(ids_are_logins=True)

    @model_validator(mode="after")
    def _fits_its_mode(self) -> Self:
        if self.mode == "webhook" and not self.secret:
            raise Invalid(
                Reason(
                    "this key is required; give it the webhook's secret",
                    "这一项必填，请填入 webhook 的密钥",
                ),
                "secret",
            )
        if self.mode == "polling" and not self.repos:
            raise Invalid(
                Reason("polling needs `repos: [owner/name]`", "轮询需要 `repos: [owner/name]`"),
                "mode",
            )
        for index, event in enumerate(self.events):
            if event.lower().startswith("ci") and event != CI_FAILURE:  # none of GitHub's does
                raise Invalid(
                    Reason(
                        f"unknown event. Did you mean `{CI_FAILURE}`?",
                        f"未知的事件。是不是想写 `{CI_FAILURE}`？",
                    ),
                    "events",
                    index,
                )
            if self.mode == "polling" and event.partition(".")[0] not in _POLLED:
                raise Invalid(
                    Reason(
                        "polling sees only workflow runs; use a webhook",
                        "轮询只能看到工作流的运行，请改用 webhook",
                    ),
                    "events",
                    index,
                )
        for index, repository in enumerate(self.repos):
            if not REPOSITORY.fullmatch(repository):
                raise Invalid(Reason("write it as owner/name", "请写成 owner/name"), "repos", index)
        return self

    @property
    def exclusive(self) -> bool:
        return self.mode == "polling"

    def open(self, port: Port) -> Channel:
        from channels.github.channel import GitHub

        return GitHub(self, port)

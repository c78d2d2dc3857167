"""The schema of a workflow file. Project templates use it too."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    StrictBool,
    field_validator,
    model_validator,
)

from agents.output import JsonSchema
from crewgate.phrases import Reason
from crewgate.schema import Destination, Duration, Invalid, Many, Section
from crewgate.text import Unquoted
from orchestration.cron import valid_cron
from orchestration.verdicts import APPROVED, REJECTED, REVISE, usual_spelling
from orchestration.workflows.references import paths_in

COMPLETE = "complete"
MAX_STEPS = 1000
YES, NO = ("true", "yes", "on"), ("false", "no", "off")
_RESERVED = (COMPLETE, "input", "item", "trigger", "project")

StepKind = Literal["agent", "message", "check", "approval", "run", "merge"]


def valid_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise Invalid(
            Reason(
                "write up to 64 letters, digits, - and _",
                "最多 64 个字符，只能包含字母、数字、- 和 _",
            )
        )
    return name


def _question(text: Any) -> Any:
    if str(text).lower() in (*YES, *NO):
        raise Invalid(
            Reason(
                'write the question to ask, as in "Publish this?", or leave the key out',
                "请写出要问的问题，例如“可以发布吗？”，或者删除这一项",
            )
        )
    return text


def _as_typed(value: Any) -> Any:
    """Keep a number as it was typed: as a float, 3.10 would become 3.1."""
    if isinstance(value, list):
        return list(map(_as_typed, value))
    if isinstance(value, dict):
        return {key: _as_typed(each) for key, each in value.items()}
    return str(value) if isinstance(value, float) and str(value) != repr(value) else value


def _listed(items: Any) -> Any:
    if not (isinstance(items, list) or (isinstance(items, str) and any(paths_in(items)))):
        raise Invalid(
            Reason(
                "write a list, or a reference such as ${plan.questions}",
                "请写列表，或 ${plan.questions} 这样的引用",
            )
        )
    if len(items) == 1 and isinstance(items[0], Unquoted):
        raise Invalid(
            Reason(
                "write a list as [a, b], with plain commas; quote an item that holds one",
                "列表请写成 [a, b]，用半角逗号分隔；本身含逗号的项请加引号",
            )
        )
    return items


def _needs(key: str) -> Reason:
    return Reason(f"this needs `{key}` in the same step", f"这一项需要同一步骤中有 `{key}`")


def _plain(wanted: Any) -> Any:
    if wanted is None or isinstance(wanted, dict):
        raise Invalid(
            Reason(
                "write a value or a list. For a field inside another, write `outer.inner`",
                "请写一个值或列表。嵌套的字段请写成 `outer.inner`",
            )
        )
    return wanted


Value = Annotated[JsonValue, BeforeValidator(_as_typed)]
Name = Annotated[str, AfterValidator(valid_name)]
Question = Annotated[str, BeforeValidator(_question)]


class Trigger(Section):
    cron: Annotated[str, AfterValidator(valid_cron)] | None = None
    webhook: str | None = None  # a channel, an account, or `channel.account`
    filter: dict[str, Annotated[Many[StrictBool | str], BeforeValidator(_plain)]] = {}

    @model_validator(mode="after")
    def _filter_needs_a_webhook(self) -> Self:
        if self.filter and not self.webhook:
            raise Invalid(
                Reason(
                    "a filter chooses among a webhook's events; add `webhook`",
                    "过滤条件用于筛选 webhook 事件，请添加 `webhook`",
                ),
                "filter",
            )
        return self


class Step(Section):
    id: Name
    agent: Many[str] = ()
    task: str = ""
    input: Value = None
    output: Name | None = None
    reply_schema: JsonSchema | None = Field(None, alias="schema")
    for_each: Annotated[Value, BeforeValidator(_listed)] = None
    concurrency: int = Field(16, gt=0)
    timeout: Duration | None = None
    retries: int | None = Field(None, ge=0)

    message: str = ""
    channel: str = ""
    account: str = ""
    target: str = ""
    mention: Many[str] = ()

    check: str = ""
    optional: bool = False  # its agents may have nothing to do, and then its check is not run
    approve: Question = ""
    approvers: Many[str] = ()
    run: str = ""

    repo: str = ""  # its `check` and `run` start in a fresh clone of this
    runner: str = ""  # whose sandbox its `run` uses, instead of an agent's
    pull_request: Literal["open", "merged"] | None = None  # what it requires or waits for

    blocked_by: Many[str] | None = None
    next: str | dict[str, str] | None = None
    max_loop: int = Field(3, gt=0)

    @field_validator("next", mode="before")
    @classmethod
    def _step_or_branches(cls, given: Any) -> Any:
        branches = given if isinstance(given, dict) else {"any": given}
        for verdict, target in branches.items():
            if not re.search(r"[^\W_]", str(verdict)) or not isinstance(target, str | int):
                raise Invalid(
                    Reason(
                        "write a step's id, or branches as in {APPROVED: a, REVISE: b}",
                        "请写步骤的 id，或 {APPROVED: a, REVISE: b} 这样的分支",
                    )
                )
        if isinstance(given, dict):
            return {str(verdict).strip(): str(to) for verdict, to in given.items()}
        return str(given)

    @field_validator("id")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name in _RESERVED:
            raise Invalid(
                Reason(
                    f"`{name}` has a meaning of its own; choose another id",
                    f"`{name}` 是保留字，请换一个 id",
                )
            )
        return name

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.agent and self.message:
            raise Invalid(
                Reason(
                    "a step has `agent` or `message`, not both",
                    "一个步骤不能同时有 `agent` 和 `message`",
                ),
                "message",
            )
        if self.kind == "run" and not self.run:
            raise Invalid(
                Reason(
                    "add `agent`, `approve`, `message`, `check` or `run`",
                    "请添加 `agent`、`approve`、`message`、`check` 或 `run`",
                )
            )
        if self.message and self.run:
            raise Invalid(
                Reason(
                    "a step has `run` or `message`, not both",
                    "一个步骤不能同时有 `run` 和 `message`",
                ),
                "message",
            )
        if self.kind == "run" and self.verdicts:
            raise Invalid(
                Reason(
                    "`run` gives no verdict; branch on a `check` in the next step",
                    "`run` 不产生结论，请在下一步用 `check` 分支",
                ),
                "next",
            )
        for key, needed in _NEEDS:
            if getattr(self, key) and not getattr(self, needed):
                name = type(self).model_fields[key].alias or key
                raise Invalid(_needs(needed), name)
        if self.message and (self.approve or self.check or self.verdicts):
            raise Invalid(
                Reason(
                    "a message is sent at once; check or decide in a step before",
                    "消息会立即发出，请在之前的步骤中检查或决定",
                ),
                "message",
            )
        if isinstance(self.next, dict) and len(self.verdicts) < len(self.next):
            raise Invalid(
                Reason(
                    "two of these verdicts mean the same; keep one",
                    "其中两个结论含义相同，请只保留一个",
                ),
                "next",
            )
        is_lone = len(self.verdicts) == 1 and self.agent and not self.approve
        if is_lone and self.verdicts.keys().isdisjoint((APPROVED, REJECTED, REVISE)):
            raise Invalid(
                Reason(
                    "this leaves the agent no choice; add the other verdict",
                    "这样成员就没有选择余地了，请补上另一个结论",
                ),
                "next",
            )
        if self.optional and (self.reply_schema or (self.verdicts and not self.approve)):
            raise Invalid(
                Reason(
                    "a step that must give a verdict or JSON always has work",
                    "必须给出结论或 JSON 的步骤总是有事要做，不能设为可选",
                ),
                "optional",
            )
        if self.for_each is not None and len(self.agent) != 1:
            raise Invalid(
                Reason("this needs exactly one `agent`", "这一项要求恰好有一位 `agent`"), "for_each"
            )
        if len(set(self.agent)) < len(self.agent):
            raise Invalid(
                Reason(
                    "an agent is listed twice; for copies of one, use `for_each`",
                    "同一位成员出现了两次；如需多份副本，请用 `for_each`",
                ),
                "agent",
            )
        return self

    @model_validator(mode="after")
    def _repository_keys_fit(self) -> Self:
        does_more = self.agent or self.message or self.check or self.approve or self.run
        if self.pull_request == "merged" and (does_more or self.repo or self.verdicts):
            raise Invalid(
                Reason(
                    "a step that waits for the merge does nothing else; put the rest in the next",
                    "等待合并的步骤不能再做别的事，请把其余内容放到下一步",
                ),
                "pull_request",
            )
        if self.pull_request == "open" and not self.agent:
            raise Invalid(_needs("agent"), "pull_request")
        if self.repo and self.message:
            raise Invalid(Reason("a message needs no repository", "消息不需要仓库"), "repo")
        return self

    @property
    def jump(self) -> str:
        return self.next if isinstance(self.next, str) else ""

    @property
    def verdicts(self) -> dict[str, str]:
        """Where the gateway supplies a choice, such as a button, the file's word for it counts."""
        branches = self.next if isinstance(self.next, dict) else {}
        if self.agent and not self.approve and len(branches) > 1:
            return {verdict.upper(): to for verdict, to in branches.items()}
        return {usual_spelling(verdict): to for verdict, to in branches.items()}

    @property
    def kind(self) -> StepKind:
        if self.agent:
            return "agent"
        if self.message:
            return "message"
        if self.pull_request == "merged":
            return "merge"
        return "check" if self.check else "approval" if self.approve else "run"

    @property
    def is_checked(self) -> bool:
        """By its own `check`, or by its repository's."""
        return bool(self.check or self.repo)

    def templates(self) -> Iterator[tuple[str, Any]]:
        """The keys in which `${...}` is filled in, with their values."""
        for key in ("task", "input", "for_each", "message", "target", "check", "approve", "run"):
            yield key, getattr(self, key)
        yield "mention", list(self.mention)


_NEEDS = (
    ("task", "agent"),
    ("optional", "agent"),
    ("runner", "run"),
    ("reply_schema", "agent"),
    ("channel", "message"),
    ("mention", "message"),
    ("channel", "target"),
    ("target", "channel"),
    ("account", "channel"),
)


class Workflow(Section):
    name: str = ""
    description: str = ""
    deliver_to: Destination | None = None
    approvers: Many[str] = ()
    trigger: Trigger = Field(default_factory=Trigger)
    steps: Many[Step] = Field(min_length=1, max_length=MAX_STEPS)

    @field_validator("trigger", mode="before")
    @classmethod
    def _none(cls, trigger: Any) -> Any:
        return {} if str(trigger).lower() in ("none", "manual", *NO) else trigger

    def as_json(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)

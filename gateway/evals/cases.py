"""The file of cases: a message, and what should and should not follow."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from agents.tools.toolbox import GROUPS
from crewgate.errors import InputError
from crewgate.files import YamlFile
from crewgate.phrases import Reason
from crewgate.schema import Duration, Invalid, KeyPath, Many, Section, nearest
from gateway.team.config import TeamConfig

CASES_NAME = "evals.yaml"
_WITH_COMMA = re.compile(r"(?<![A-Za-z0-9.])\d[\d.]*(,\d+)+")
_BUILT_IN = [name for names in GROUPS.values() for name in names]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise Invalid(Reason("this is empty; write some text", "内容为空，请填写"))
    return text.strip()


def _one_line(text: str) -> str:
    if "\n" in text:
        raise Invalid(
            Reason(
                "these lines would be looked for as one text; put each on its own `- ` line",
                "这几行会被当作一段文字来查找；请每项单独一行，以 `- ` 开头",
            )
        )
    return text


Text = Annotated[str, AfterValidator(_not_blank)]
Word = Annotated[Text, AfterValidator(_one_line)]
AnyOf = Annotated[Many[Word], Field(min_length=1)]


class Case(Section):
    message: Text
    name: str = ""
    to: str | None = None  # a direct chat with this agent; else the team room
    agents: Many[str] = ()
    not_agents: Many[str] = ()
    tools: Many[str] = ()
    not_tools: Many[str] = ()
    words: Many[AnyOf] = ()
    not_words: Many[Word] = ()
    results: dict[str, str] = {}  # by tool: what it gives, instead of running
    run_workflows: bool = False
    timeout: Duration = Field(600, gt=0)

    @property
    def title(self) -> str:
        return " ".join((self.name or self.message).split())

    @property
    def runs_workflows(self) -> bool:
        """A project can cost many replies, so one runs only where the case is about it."""
        is_given = "run_workflows" in self.model_fields_set
        return self.run_workflows if is_given else self.message.startswith("/workflow")

    @model_validator(mode="after")
    def _expects_something(self) -> Self:
        wanted = (self.agents, self.tools, self.words)
        if not any((*wanted, self.not_agents, self.not_tools, self.not_words)):
            raise Invalid(
                Reason(
                    "say what should follow: add `agents`, `tools` or `words`",
                    "请写明预期：添加 `agents`、`tools` 或 `words`",
                )
            )
        return self


class Cases(Section):
    cases: Many[Case] = Field(min_length=1)


def read_cases(path: Path, config: TeamConfig) -> tuple[Case, ...]:
    """Every mistake is found here, before anything is paid for."""
    if not os.path.lexists(path):
        example = f"\n\ncases:\n  - message: Hello\n    agents: [{config.default_agent.id}]"
        missing = Reason(
            f"{path} does not exist. Write it like this:", f"{path} 不存在。请这样写："
        )
        raise InputError(missing + Reason.verbatim(example))
    cases = (file := YamlFile(path)).load(Cases).cases
    faults = [
        file.locate(("cases", index, *at), reason)
        for index, case in enumerate(cases)
        for at, reason in (*_unknown_names(case, config), *_split_numbers(file, index, case))
    ]
    if faults:
        raise InputError(Reason.join(faults, "\n"))
    return cases


def _split_numbers(file: YamlFile, index: int, case: Case) -> Iterator[tuple[KeyPath, Reason]]:
    """`[1,299]` is two words to YAML, and nearly any answer has a 1."""
    wanted = [word for any_of in case.words for word in any_of]
    for key, words in (("words", wanted), ("not_words", case.not_words)):
        lines, at = file.text.split("\n"), ("cases", index, key)
        for line in sorted({file.line_of((*at, n)) for n in range(len(words))}):
            for found in _WITH_COMMA.finditer(lines[line - 1]):
                is_split = any(word.endswith(found[0].partition(",")[0]) for word in words)
                if is_split and not any(found[0] in word for word in words):
                    reason = Reason(
                        f"put {found[0]} in quotes, or a space after its comma",
                        f"请给 {found[0]} 加引号，或在逗号后加空格",
                    )
                    yield (key,), reason


def _unknown_names(case: Case, config: TeamConfig) -> Iterator[tuple[KeyPath, Reason]]:
    """A misspelt name under `not_agents` or `not_tools` would pass for ever."""
    direct = () if case.to is None else (case.to,)
    for key, names in (("to", direct), ("agents", case.agents), ("not_agents", case.not_agents)):
        for name in names:
            try:
                config.require_agent(name)
            except Invalid as error:
                yield (key,), error.reason
    has_own_tools = any(agent.runtime for agent in config.agents)
    servers = tuple(f"{server}__" for server in config.mcp)
    for key in ("tools", "not_tools", "results"):
        for name in getattr(case, key):
            if not (name in _BUILT_IN or name.startswith(servers) or has_own_tools):
                hint = nearest(name, _BUILT_IN)
                unknown = Reason(f"no tool is called `{name}`. ", f"没有名为 `{name}` 的工具。")
                yield (key,), unknown + hint

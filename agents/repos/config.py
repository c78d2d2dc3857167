"""`repos`: the repositories that the team works on."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from crewgate.git_urls import ForgeName, forge_by_host
from crewgate.phrases import Reason
from crewgate.schema import Duration, Invalid, Many, Section, Url

RepoAccess = Literal["read", "write"]


def as_script(commands: str) -> str:
    """A `setup` or `check` of several lines fails with any of them, as a step of a CI does."""
    return f"set -e\n{commands}" if "\n" in commands.strip() else commands


def _repo_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise Invalid(
            Reason(
                "a repository's name is its folder's: use letters, digits, `.`, `-` and `_`",
                "仓库名也是文件夹名，只能包含字母、数字、`.`、`-` 和 `_`",
            )
        )
    return name


def _one_pattern(pattern: str) -> str:
    if " " in pattern:
        raise Invalid(
            Reason(
                "a branch's name has no spaces; write several as [a, b]",
                "分支名不能包含空格，多个请写成 [a, b]",
            )
        )
    return pattern


RepoName = Annotated[str, AfterValidator(_repo_name)]
BranchPattern = Annotated[str, AfterValidator(_one_pattern)]


class Repository(Section):
    url: str
    token: SecretStr | None = None
    forge: ForgeName = "none"  # default: by the URL's host
    base_url: Url | None = None
    base: str = ""  # default: the remote's HEAD
    branches: Many[BranchPattern] = ("feature/*", "bugfix/*", "hotfix/*")
    setup: str = ""
    check: str = ""
    timeout: Duration = Field(1800, gt=0)  # of one download, `setup` or `check`
    poll_every: Duration = Field(30, gt=0)
    merge_method: Literal["merge", "squash", "rebase"] = "merge"

    @model_validator(mode="before")
    @classmethod
    def _forge_by_host(cls, keys: Any) -> Any:
        if not isinstance(keys, dict) or keys.get("forge"):
            return keys
        return keys | {"forge": forge_by_host(str(keys.get("url")).strip())}

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str) -> str:
        url = url.strip()
        if not url or url.startswith("-") or re.search(r"^\w+::|[\0\n]", url):
            raise Invalid(Reason("write a git URL or a path", "请写 git 网址或路径"))
        if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", url, re.I):
            raise Invalid(
                Reason(
                    "take the credential out of the URL, and give it as `token`",
                    "请把凭据从网址中去掉，改写在 `token` 中",
                )
            )
        return url

    def allows_branch(self, branch: str) -> bool:
        return any(fnmatchcase(branch, pattern) for pattern in self.branches)

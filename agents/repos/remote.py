"""Talks to a repository's remote. Only this module hands the token to git."""

import re
from dataclasses import replace
from pathlib import Path

from agents.repos.config import Repository
from agents.repos.git import GitResult, run_git
from agents.tools.tool import ToolError
from crewgate.git_urls import host_of
from crewgate.network.proxies import ProxyRule
from crewgate.phrases import Phrase, Reason

# Git calls a helper with `get` when the remote wants a login, and with `erase` when it refuses one.
_NO_LOGIN = "crewgate:no-login"
_WITH_TOKEN = (
    '!f() { case $1 in get) printf "username=x-access-token\\npassword=%s\\n" "$CREWGATE_GIT_TOKEN";;'
    f" erase) echo {_NO_LOGIN} >&2;; esac; }}; f"
)
_WITHOUT_TOKEN = f'!f() {{ [ "$1" = store ] || echo {_NO_LOGIN} >&2; }}; f'
_STATUS = re.compile(r"(?:returned error:|HTTP) (\d{3})\b")
_NO_REPOSITORY = re.compile(r"repository '.*' not found|does not appear to be a git repository")

_FAILED = Phrase("`{repo}`: {why} Git said: {said}", "`{repo}`：{why}git 的输出：{said}")
_UNREACHABLE = Reason("the remote cannot be reached.", "无法访问远程仓库。")
_WRONG_TOKEN = Reason(
    "the remote refused its `token`. An admin must replace it.",
    "远程仓库拒绝了它的 `token`，需要管理员更换。",
)
_NEEDS_TOKEN = Reason(
    "the remote wants a login. An admin must give it a `token`.",
    "远程仓库要求登录，需要管理员为它设置 `token`。",
)
_UNKNOWN_HOST = Reason(
    "its SSH host key is unknown or has changed. An admin must check it, and put it in the "
    "`known_hosts` of the user who runs the gateway.",
    "它的 SSH 主机密钥未知或已变更。需要管理员核对后，写入运行网关的用户的 `known_hosts`。",
)
_WRONG_KEY = Reason(
    "the remote accepts no SSH key of the user who runs the gateway. An admin must add one there.",
    "远程仓库不接受运行网关的用户的 SSH 密钥，需要管理员在远端添加。",
)
_NOT_FOUND = Reason(
    "there is no such repository, or its `token` may not see it. An admin must check its `url`.",
    "仓库不存在，或它的 `token` 无权查看。需要管理员检查 `url`。",
)
_RATE_LIMIT = Reason(
    "the remote's rate limit is reached. Try again later.",
    "已达到远程仓库的频率限制，请稍后再试。",
)
_BY_STATUS = {
    "403": Reason(
        "the remote does not allow this. An admin must check what its `token` may do.",
        "远程仓库不允许此操作，需要管理员检查 `token` 的权限。",
    ),
    "413": Reason("this is more than the remote accepts.", "内容超过了远程仓库的大小限制。"),
    "429": _RATE_LIMIT,
}
_TOO_SLOW = Phrase(
    "`{repo}`: the transfer took over {seconds:g} s. If the repository is huge, an admin can raise "
    "its `timeout`.",
    "`{repo}`：传输超过了 {seconds:g} 秒。如果仓库很大，管理员可以调高它的 `timeout`。",
)


def local_path(team: Path, repo: Repository) -> Path | None:
    """Where the remote is, if it is on this machine."""
    if host_of(repo.url) and not repo.url.startswith("file://"):
        return None
    return (team / Path(repo.url.removeprefix("file://")).expanduser()).resolve()


class Remote:
    def __init__(self, team: Path, name: str, repo: Repository) -> None:
        self._name, self._repo = name, repo
        self.url = str(local_path(team, repo) or repo.url)
        self._token = repo.token.get_secret_value().strip() if repo.token else ""

    async def run(self, folder: Path, *arguments: str) -> GitResult:
        seconds = self._repo.timeout
        try:
            ran = await run_git(folder, *arguments, env=self._environment(), seconds=seconds)
        except TimeoutError:
            raise ToolError(_TOO_SLOW.reason(repo=self._name, seconds=seconds)) from None
        if self._token and ran.code:  # a server may repeat it
            out, err = (each.replace(self._token, "***") for each in (ran.out, ran.err))
            return replace(ran, out=out, err=err)
        return ran

    async def git(self, folder: Path, *arguments: str) -> str:
        if (ran := await self.run(folder, *arguments)).code:
            raise self.error(ran)
        return ran.out

    def error(self, ran: GitResult, why: Reason = _UNREACHABLE) -> ToolError:
        if (status := _STATUS.search(ran.err)) and status[1] in _BY_STATUS:
            why = _BY_STATUS[status[1]]
        elif "fatal: rate limited" in ran.err:
            why = _RATE_LIMIT
        elif _NO_LOGIN in ran.err:
            why = _WRONG_TOKEN if self._token else _NEEDS_TOKEN
        elif "Host key verification failed" in ran.err:
            why = _UNKNOWN_HOST
        elif "Permission denied (publickey" in ran.err:
            why = _WRONG_KEY
        elif _NO_REPOSITORY.search(ran.err):
            why = _NOT_FOUND
        said = Reason.quoted(" ".join(ran.err.replace(_NO_LOGIN, "").split())[-800:])
        return ToolError(_FAILED.reason(repo=self._name, why=why, said=said))

    def _environment(self) -> dict[str, str]:
        """Settings go here, since anyone on the machine can list a program's arguments."""
        settings = []
        if site := re.match(r"https?://[^/]+", self.url, re.I):
            proxy = ProxyRule().for_url(self.url)
            settings += [("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", "120")]
            # With its default of no retries, git 2.56 repeats a 429 after a login without end.
            settings += [("http.maxRetries", "1"), ("http.maxRetryTime", "10")]
            settings += [("http.proxy", proxy.secret_url if proxy else "")]
            if self._token:  # for this site alone, so that a redirect does not get it
                settings += [
                    ("credential.helper", ""),
                    (f"credential.{site[0]}.helper", _WITH_TOKEN),
                ]
            else:
                settings += [("credential.helper", _WITHOUT_TOKEN)]
        env = {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_ASKPASS": ""}
        for index, (key, value) in enumerate(settings):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return env | ({"CREWGATE_GIT_TOKEN": self._token} if site else {})

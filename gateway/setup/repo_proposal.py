"""Checks access to a repository, proposes its entry of `repos`, and adds that to a team."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp
from pydantic import ValidationError

from agents.repos.config import Repository
from agents.repos.git import git, run_git, split_names
from agents.repos.places import digest
from agents.repos.remote import Remote
from agents.repos.unfetched import what_clones_lack
from agents.sandbox.launch import SYSTEM_PATH
from agents.tools.tool import ToolError
from agents.tools.toolbox import DEFAULT_TOOLS, allows
from channels.forges import ForgeError, locate
from crewgate.errors import CrewgateError, InputError
from crewgate.faults import plain_fault
from crewgate.git_urls import host_of
from crewgate.network.connector import Connector
from crewgate.phrases import Phrase, Reason
from gateway.setup import repo_languages
from gateway.setup.repo_check import why_it_cannot_push
from gateway.setup.repo_languages import Contents
from gateway.team.config import TeamConfig
from gateway.team.editing import edit_config
from gateway.team.folder import Folder
from gateway.team.loading import load_agents

# A token from the environment goes only to the site that it is for. Gitea's could be any site's.
_TOKENS_BY_HOST = {"github.com": ("GITHUB_TOKEN", "GH_TOKEN")}
_NO_TESTS = Reason(
    "No tests were found. Set `check`, or changes are pushed untested.",
    "没有找到测试。请设置 `check`，否则改动会未经测试就推送。",
)
_NOT_INSTALLED = Phrase(
    "Commands cannot find `{program}`. Install it, or see `sandbox.mounts`.",
    "命令找不到 `{program}`。请安装它，或参见 `sandbox.mounts`。",
)


@dataclass(frozen=True)
class Proposal:
    name: str
    url: str
    forge: str
    base_url: str
    token_variable: str  # empty if there is no token, or if the entry keeps its own
    keeps_token: bool
    base: str  # the remote's HEAD
    setup: str
    check: str
    commands: tuple[str, ...]  # patterns for a developer's `commands`
    hosts: tuple[str, ...]  # the repository's own word: show them to a person, and list none
    warnings: tuple[Reason, ...]

    def as_config(self) -> dict[str, str]:
        keys = {
            "url": self.url,
            "token": self.token_variable and f"${{{self.token_variable}}}",
            "forge": self.forge * (self.forge != Repository(url=self.url).forge),
            "base_url": self.base_url,
            "setup": self.setup,
            "check": self.check,
        }
        return {key: value for key, value in keys.items() if value}


async def propose(
    url: str,
    variables: Mapping[str, str],
    name: str = "",
    token: str = "",
    *,
    forge: str = "",
    base_url: str = "",
    known: Mapping[str, Repository] | None = None,
) -> Proposal:
    """Runs none of the repository's code, and writes nothing. Raises `CrewgateError`.

    A `token` that is given is for the caller to store, as `token_variable`.
    An entry of `known` with the same name and URL is renewed with its own forge and token.
    """
    repo = _repository(url=url, forge=forge, base_url=base_url or None)
    if not host_of(repo.url) and not repo.url.startswith("file://"):
        repo = repo.model_copy(update={"url": str(Path(repo.url).expanduser().resolve())})
    last = re.split(r"[/:]", repo.url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    name = name or re.sub(r"[^\w.-]+", "-", last).strip(".-")[:64] or "repo"
    kept = None
    if (earlier := (known or {}).get(name)) and earlier.url == repo.url:
        forge = forge or (earlier.forge if earlier.forge != "none" else "")
        base_url = base_url or earlier.base_url or ""
        kept = earlier.token if not token and base_url == (earlier.base_url or "") else None
    forge = forge or ("gitea" if repo.forge == "none" and await _is_gitea(repo.url) else repo.forge)
    usual = () if kept or base_url else _TOKENS_BY_HOST.get(host_of(repo.url), ())
    variable = _variable_for(name) if token else next(filter(variables.get, usual), "")
    secret = token or kept or variables.get(variable)
    repo = _repository(url=repo.url, forge=forge, base_url=base_url or None, token=secret)
    with TemporaryDirectory() as scratch:
        remote, folder = Remote(Path(scratch), name, repo), Path(scratch)
        try:
            base, contents = await _read(remote, folder, name)
        except ToolError as error:
            raise CrewgateError(error.reason) from None
        problem = await why_it_cannot_push(repo, remote, folder, "FETCH_HEAD")
        lacks = await what_clones_lack(folder, "FETCH_HEAD", name)
    chains = repo_languages.toolchains(contents, _is_installed)
    check = " && ".join(filter(None, (each.check for each in chains)))
    missing = [each.programs[0] for each in chains if not _is_installed(each.programs[0])]
    warnings = (
        *filter(None, (problem, lacks)),
        *[_NO_TESTS] * (not check),
        *(_NOT_INSTALLED.reason(program=each) for each in missing),
    )
    return Proposal(
        name,
        repo.url,
        forge,
        base_url,
        variable,
        bool(kept),
        base,
        " && ".join(filter(None, (each.setup for each in chains))),
        check,
        tuple(f"{program} *" for each in chains for program in each.programs),
        repo_languages.named_hosts(contents),
        warnings,
    )


def _variable_for(name: str) -> str:
    """No two names share one, or one repository's site would be sent another's token."""
    mark = "" if re.fullmatch(r"[a-z0-9-]+", name) else f"_{digest(name)[:6]}"
    return f"REPO_{re.sub(r'[^A-Z0-9]', '_', (name + mark).upper())}_TOKEN"


def _repository(**keys: object) -> Repository:
    try:
        return Repository.model_validate(keys)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(plain_fault(fault).about(str(fault["loc"][0]))) from None


def _is_installed(program: str) -> bool:
    return bool(shutil.which(program, path=SYSTEM_PATH))


async def _is_gitea(url: str) -> bool:
    """Asked without a token. Forgejo answers in the same way."""
    if not url.startswith(("http://", "https://")):
        return False
    with suppress(ForgeError, aiohttp.ClientError, TimeoutError, ValueError):
        async with (
            aiohttp.ClientSession(connector=Connector(), timeout=aiohttp.ClientTimeout(10)) as http,
            http.get(f"{locate(url)[0]}/api/v1/version", allow_redirects=False) as answer,
        ):
            return isinstance(body := await answer.json(), dict) and "version" in body
    return False


async def _read(remote: Remote, folder: Path, name: str) -> tuple[str, Contents]:
    """The default branch, and what its last commit holds."""
    await git(folder, "init", "--quiet", "--bare", "--template=")
    listed = await remote.git(folder, "ls-remote", "--symref", remote.url, "HEAD")
    if not re.search(r"^\w+\tHEAD$", listed, re.MULTILINE):
        raise InputError(
            Reason(
                f"`{name}` has no commit on its default branch. Push a first one.",
                f"`{name}` 的默认分支还没有提交，请先推送一个。",
            )
        )
    head = re.search(r"^ref: refs/heads/(.+)\tHEAD$", listed, re.MULTILINE)
    fetch = ("fetch", "--quiet", "--no-tags", remote.url, "HEAD")
    if (await remote.run(folder, *fetch, "--depth=1")).code:  # a plain file server cannot
        await remote.git(folder, *fetch)
    paths = split_names(await git(folder, "ls-tree", "-r", "-z", "--name-only", "FETCH_HEAD"))
    texts = {
        path: (await run_git(folder, "cat-file", "blob", f"FETCH_HEAD:{path}")).out
        for path in paths
        if "/" not in path and any(fnmatchcase(path, each) for each in repo_languages.READ)
    }
    grep = await run_git(folder, "grep", "-q", "TestCase", "FETCH_HEAD", "--", "*test*.py")
    return head[1] if head else "HEAD", Contents(paths, texts, uses_unittest=not grep.code)


def add_repository(
    folder: Folder, proposal: Proposal, token: str = "", agents: Sequence[str] = ()
) -> TeamConfig:
    """Each of `agents` may then change it, run commands, and ask for hosts."""
    config = load_agents(folder).config

    def change(data: Any) -> None:
        data["repos"] = data.get("repos") or {}
        kept = data["repos"].setdefault(proposal.name, {})
        for key in ("forge", "base_url", *["token"] * (not proposal.keeps_token)):
            if key not in proposal.as_config():  # it was for the entry's old address
                kept.pop(key, None)
        for key, value in proposal.as_config().items():
            if key not in ("setup", "check") or key not in kept:  # a person may have tuned them
                kept[key] = value
        for entry in data["agents"] if isinstance(data["agents"], list) else [data["agents"]]:
            if str(entry["id"]) not in agents:
                continue
            agent = config.by_id[str(entry["id"])]
            entry["repos"] = {**(entry.get("repos") or {}), proposal.name: "write"}
            needs = {"group:fs": "edit", "exec": "exec", "group:repo": "pull_request"}
            if more := [each for each, tool in needs.items() if not allows(agent, tool)]:
                had = DEFAULT_TOOLS if agent.tools.allow is None else agent.tools.allow
                allow = list(dict.fromkeys((*had, *more)))
                entry["tools"] = {**(entry.get("tools") or {}), "allow": allow}
            if "network" not in agent.sandbox.model_fields_set and agent.sandbox.mode != "off":
                entry["sandbox"] = {**(entry.get("sandbox") or {}), "network": []}

    return edit_config(folder, change, {proposal.token_variable: token} if token else None)

"""`check --online` for a repository: its remote, its forge, its `setup` and its `check`."""

from pathlib import Path

from agents.config import Agent
from agents.repos.config import Repository, as_script
from agents.repos.fresh import fresh_clone
from agents.repos.mirror import Mirror
from agents.repos.remote import Remote
from agents.repos.unfetched import what_clones_lack
from agents.tools.tool import ToolError
from channels.forges import ForgeError, open_forge
from channels.protocol import Finding
from crewgate.phrases import Phrase, Reason
from gateway.team.loading import Team
from gateway.team.trials import trial_context

_NEEDS_TOKEN = Phrase(
    "Pull requests on {forge} need a `token`.", "在 {forge} 上创建合并请求需要 `token`。"
)
_READS_ONLY = Reason("Its `token` may only read.", "它的 `token` 只有读取权限。")
_NO_PUSH = Reason("It can be read, but not pushed to. ", "可以读取，但无法推送。")
_NO_PULL_REQUESTS = Reason("Pull requests cannot be opened: ", "无法创建合并请求：")


async def why_it_cannot_push(
    repo: Repository, remote: Remote, folder: Path, commit: str
) -> Reason | None:
    """None if it can. A dry run logs in as a push does, and changes nothing."""
    try:
        await remote.git(
            folder, "push", "--dry-run", remote.url, f"{commit}:refs/heads/crewgate-dry-run"
        )
        if repo.forge == "none":
            return None
        if not repo.token:
            return _NEEDS_TOKEN.reason(forge=repo.forge)
        async with open_forge(repo.forge, repo.url, repo.base_url, repo.token) as forge:
            return None if (await forge.repository()).can_push else _READS_ONLY
    except ToolError as error:
        return _NO_PUSH + error.reason
    except ForgeError as error:
        return _NO_PULL_REQUESTS + error.reason


async def try_repository(team: Team, name: str) -> list[Finding]:
    repo, findings = team.config.repos[name], []
    mirror = Mirror(team.crew.folder, name, repo)
    users = [each for each in team.config.agents if name in each.repos]
    writers = [each for each in users if each.repos[name] == "write"]
    try:
        await mirror.refresh()
        commit = await mirror.commit_of(base := await mirror.base())
        lacks = await what_clones_lack(mirror.path, commit, name)
        findings.append(Finding(True, f"{base} is at {commit[:7]}" + f". {lacks}" * bool(lacks)))
        if writers:
            problem = await why_it_cannot_push(repo, mirror.remote, mirror.path, commit)
            findings.append(Finding(not problem, str(problem or "branches can be pushed")))
        # One agent for each kind of sandbox in which the commands will run.
        kinds = {(each.sandbox.model_dump_json(), *each.env): each for each in writers[::-1]}
        for agent in list(kinds.values()) or (users or team.config.agents)[:1]:
            if repo.setup or repo.check:
                findings += await _try_commands(team, agent, name, commit)
    except ToolError as error:
        findings.append(Finding(False, str(error)))
    return [Finding(each.ok, f"repos.{name}: {each.text}") for each in findings]


async def _try_commands(team: Team, agent: Agent, name: str, commit: str) -> list[Finding]:
    repo, findings = team.config.repos[name], []
    async with trial_context(team, agent, name) as context:
        try:
            async with fresh_clone(context, name, commit) as clone:
                if repo.setup:
                    findings.append(Finding(True, f"`{repo.setup}` works for {agent.id}"))
                if repo.check:
                    ran = await clone.run(as_script(repo.check))
                    how = f"fails with exit code {ran.code}:\n{ran.output[-2000:]}"
                    how = how if ran.code else "passes"
                    findings.append(Finding(not ran.code, f"for {agent.id}, `{repo.check}` {how}"))
        except ToolError as error:
            findings.append(Finding(False, f"for {agent.id}, {error}"))
    if agent.sandbox.has_private_network and agent.sandbox.hosts is None and not findings[-1].ok:
        hint = f"{agent.id} has no network. If packages are needed, list their hosts in `sandbox.network`."
        findings[-1] = Finding(False, f"{findings[-1].text}\n{hint}")
    return findings

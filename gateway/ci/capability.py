"""Failed GitHub runs, and the `ci_failure` tool for agents that look into one themselves."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from agents.tools.tool import Tool, ToolContext, ToolError, Toolset, make_tool
from channels.github import REPOSITORY
from channels.github.runs import CI_FAILURE, ActionsRun, is_finished_run
from crewgate.errors import TaskFailed
from crewgate.phrases import Phrase, Reason
from gateway.core.accounts import Accounts
from gateway.core.capability import Capability
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival, EventArrival
from orchestration.crew import Crew, Kind, Work
from routing.bindings import RoutingDecision
from store.sql import Tx
from store.tasks import Task

if TYPE_CHECKING:
    from channels.github.api import Api


class CiTools(Toolset):
    def __init__(self, ci: "Ci", crew: Crew, account: str) -> None:
        self._ci, self._crew, self._account = ci, crew, account
        self._tools = [make_tool(self.ci_failure, "group:ci", repeatable=True)]

    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        return self._tools

    async def ci_failure(self, context: ToolContext, repository: str, run: int) -> str:
        """A failed GitHub Actions run's jobs, the telling part of its log, and the likely commit."""
        from channels.github.api import GitHubError
        from channels.github.evidence import gather_evidence
        from gateway.ci.pipeline import author_of

        if not REPOSITORY.fullmatch(repository):
            raise ToolError("write the repository as owner/name.")
        api = self._ci.api(self._account)
        try:
            found = await api.get(repository, f"/actions/runs/{run}")
        except GitHubError as error:
            raise ToolError(str(error)) from None
        payload = {"workflow_run": found, "repository": {"full_name": repository}}
        evidence = await gather_evidence(api, ActionsRun.of(payload))
        author, known = author_of(self._crew, evidence.suspect)
        return f"Likely author: {'@' if known else ''}{author}\n{evidence.as_text()}"


def _fix(tx: Tx, arrival: Arrival, rest: str) -> str:
    from gateway.ci import fixes

    return fixes.command(tx, arrival, rest)


def _begin_fix(tx: Tx, crew: Crew, task: Task) -> Work:
    from gateway.ci import fixes

    return partial(fixes.prepare_clone, crew, task)


class Ci(Capability):
    commands = (Command("fix", Phrase("Have a failed build fixed", "修复失败的构建"), _fix),)

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts

    def api(self, account: str) -> "Api":
        from channels.github.channel import GitHub

        if not isinstance(channel := self._accounts.channel("github", account), GitHub):
            raise TaskFailed(
                Reason(
                    f"the account github.{account} is no longer in crewgate.yaml",
                    f"crewgate.yaml 中已没有账号 github.{account}",
                )
            )
        return channel.api

    def kinds(self) -> Mapping[str, Kind]:
        from gateway.ci.pipeline import CI_FIX, TIMER, begin_ci_analysis, begin_timer

        return {
            CI_FAILURE: partial(begin_ci_analysis, self.api),
            CI_FIX: _begin_fix,
            TIMER: begin_timer,
        }

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        accounts = getattr(crew.config, "channels", {}).get("github", {})
        return [CiTools(self, crew, name) for name, each in accounts.items() if each.enabled][:1]

    def take_message(self, tx: Tx, arrival: Arrival) -> RoutingDecision | None:
        if not (
            arrival.replied and arrival.replied.extras.invites_reply and arrival.team.config.repos
        ):
            return None
        from gateway.ci import fixes

        return fixes.take_reply(tx, arrival)

    def take_event(self, tx: Tx, arrival: EventArrival) -> None:
        """A run that passes marks the cards before it as fixed, whoever else takes the event."""
        event = arrival.event
        if arrival.channel != "github" or not is_finished_run(event):
            return
        if (run := ActionsRun.of(event.payload)).conclusion != "success":
            return
        from gateway.ci import cards

        tx.lock(arrival.origin.address.room)
        series = cards.load(tx, arrival.account, run)
        shown = [c for c in series.cards.values() if c.posted and not cards.is_fixed(series, c)]
        series.passed = max(series.passed, (run.id, run.attempt))
        for card in shown:
            if cards.is_fixed(series, card):
                cards.post(tx, arrival.team.crew, card, fixed=True)
        cards.save(tx, arrival.account, run, series)

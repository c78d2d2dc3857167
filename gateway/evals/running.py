"""Runs cases one after another, each in a fresh copy of the team, under one cap."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from agents.budget.caps import daily_caps, day_start
from agents.config import AgentsConfig
from crewgate.message import Inbound
from crewgate.phrases import Phrase
from gateway.chat.routes import local_address
from gateway.core.cancelling import cancel_all
from gateway.core.principals import OPERATOR
from gateway.core.runtime import Gateway
from gateway.evals.cases import Case
from gateway.evals.isolation import Isolation, scratch_gateway
from gateway.evals.judging import Happened, differences, is_at_rest, observe
from gateway.evals.scratch import download_repositories
from gateway.team.loading import Team
from store.signals import REQUEST_CHANGED
from store.sql import Tx

Outcome = Literal["passed", "failed", "capped", "stopped"]

_TIMED_OUT = Phrase(
    "not finished within {seconds:g} s (`timeout`)", "未在 {seconds:g} 秒内完成（`timeout`）"
)
_MIDNIGHT = Phrase(
    "stopped at midnight, when its cap would have begun again; run it again",
    "午夜时上限会重新计算，因此已停止；请再运行一次",
)


@dataclass(frozen=True)
class Cap:
    cost: float  # in the team's currency
    tokens: int


@dataclass
class CaseResult:
    name: str
    outcome: Outcome
    faults: list[str] = field(default_factory=list)
    happened: Happened = field(default_factory=Happened)
    seconds: float = 0.0


async def run_cases(team: Team, cases: Sequence[Case], left: Cap) -> AsyncIterator[CaseResult]:
    with TemporaryDirectory(prefix="crewgate-remotes-") as remotes:
        await download_repositories(team, Path(remotes))
        cut_short: Outcome | None = None
        for case in cases:
            if cut_short:
                yield CaseResult(case.title, cut_short)
                continue
            yield (result := await _run_case(team, case, left, Path(remotes)))
            cut_short = result.outcome if result.outcome in ("capped", "stopped") else None
            spent = result.happened
            left = Cap(max(left.cost - spent.cost, 0), max(left.tokens - spent.tokens, 0))


async def _run_case(team: Team, case: Case, left: Cap, remotes: Path) -> CaseResult:
    """What is left of the cap is the copy's daily cap, so each call reserves its worst case."""
    budget = team.config.budget.model_copy(update={"daily": left.cost, "daily_tokens": left.tokens})
    isolation = Isolation(case.results, case.runs_workflows)
    async with scratch_gateway(team, isolation, budget, remotes) as gateway:
        began, store, language = time.time(), gateway.store, team.config.language
        until_tomorrow = day_start(team.config, began, -1) - began
        message = Inbound(local_address(case.to, ""), "case", OPERATOR.sender, case.message)
        arrival = await store.run(gateway.intake.accept_message, message, case.to)
        assert arrival
        faults, is_stopped = [], False
        try:
            await _work(gateway, arrival.request, min(case.timeout, until_tomorrow))
        except TimeoutError:
            why = _TIMED_OUT if case.timeout < until_tomorrow else _MIDNIGHT
            faults.append(why(language, seconds=case.timeout))
        except asyncio.CancelledError:  # what it has spent is recorded nowhere else
            is_stopped = True
        happened = await store.run(observe, arrival.request, language)
        is_capped = await store.run(_was_refused, gateway.team.config)
        seconds = time.time() - began
    if is_stopped or is_capped:
        return CaseResult(case.title, "stopped" if is_stopped else "capped", [], happened, seconds)
    faults += differences(case, happened, language)
    return CaseResult(case.title, "failed" if faults else "passed", faults, happened, seconds)


async def _work(gateway: Gateway, request: str, seconds: float) -> None:
    """Until all has ended or waits for a person. Raises `TimeoutError` if that takes too long."""
    dispatcher = gateway.task_dispatcher
    working = asyncio.create_task(dispatcher.run())
    try:
        with gateway.changes.watch(REQUEST_CHANGED) as changed:
            async with asyncio.timeout(seconds):
                while not await gateway.store.run(is_at_rest, request):
                    await changed.take_within(1)
    finally:
        await cancel_all([working])
        await dispatcher.drain(0, gateway.node)  # so that a call that is cut off is counted


def _was_refused(tx: Tx, config: AgentsConfig) -> bool:
    caps = (*daily_caps(tx, config), *daily_caps(tx, config, "tokens"))
    return any(cap.refused and not cap.agent for cap in caps)

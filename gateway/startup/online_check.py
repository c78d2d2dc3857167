"""Tries every credential, model and service of a team, without listening or posting."""

import asyncio
import time
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field

from agents.models.checks import check_key
from channels.protocol import Account, Bot, Checker, Finding
from crewgate.errors import CrewgateError
from crewgate.message import InboundEvent
from crewgate.phrases import Language, Phrase
from gateway.app import CAPABILITIES
from gateway.startup.model_check import try_models
from gateway.team.loading import Team

_TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True)
class _NullPort:
    """A `Port` with no gateway behind it, for an adapter that only checks its credentials."""

    channel: str
    account: str
    language: Language
    commands: Mapping[str, Phrase] = field(default_factory=dict)

    async def accept(self, *events: InboundEvent) -> None:
        raise CrewgateError("No gateway is running.")

    async def connected(self, bot: Bot | None = None) -> None:
        pass

    async def recall(self, name: str) -> str | None:
        return None

    async def recall_all(self) -> dict[str, str]:
        return {}

    async def remember(self, name: str, value: str) -> None:
        pass

    def now(self) -> float:
        return time.time()

    def count_call(self) -> None:
        pass


async def _try_account(team: Team, channel: str, name: str, account: Account) -> list[Finding]:
    adapter = None
    try:
        adapter = account.open(_NullPort(channel, name, team.config.language))
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            findings = await adapter.check() if isinstance(adapter, Checker) else ()
    except (CrewgateError, TimeoutError) as error:
        findings = [Finding(False, str(error) or "no answer; check `base_url` and the network")]
    finally:
        if adapter:
            await adapter.close()
    return [Finding(each.ok, f"{channel}.{name}: {each.text}") for each in findings]


async def _try_service(team: Team, name: str, model: str) -> Finding:
    problem = await check_key(team.crew.models, model)
    result = problem or f"reaches the provider of {model}"
    return Finding(problem is None, f"services.{name}: {result}")


async def probe(team: Team) -> list[Finding]:
    trials: list[Awaitable[Finding]] = []
    for name in ("image", "transcription"):
        if service := getattr(team.config.services, name):
            trials.append(_try_service(team, name, service.model))
    trials += (trial for each in CAPABILITIES for trial in each.trials(team))
    groups = [try_models(team), *(_try_account(team, *each) for each in team.config.accounts())]
    if team.config.repos:
        from gateway.setup.repo_check import try_repository

        groups += (try_repository(team, name) for name in team.config.repos)
    try:
        single, grouped = await asyncio.gather(asyncio.gather(*trials), asyncio.gather(*groups))
        models, *others = grouped
        return [*models, *single, *(finding for findings in others for finding in findings)]
    finally:
        await team.crew.close()

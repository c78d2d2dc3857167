"""Makes sure that every cap can be enforced, and has the sums of past days ready."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from agents.costs import Ledger
from agents.models.prices import Used, is_sold, tariff_of, worst_case
from agents.models.providers import SCRIPT, Endpoint, endpoint
from crewgate.errors import InputError
from crewgate.schema import KeyPath
from gateway.features import Feature
from gateway.team.loading import Team
from orchestration.crew import Crew

if TYPE_CHECKING:
    from agents.tools.tool import Kit
    from gateway.runtime import Gateway

_READY_DAYS = 90
_REFRESH_SECONDS = 3600
_BY_TOKEN, _BY_CALL = "{input: 1.0, output: 2.0}", "{per_call: 0.04}"


def ledger_of(crew: Crew) -> Ledger:
    """For `Crew.part`."""
    return Ledger(crew.config)


def _endpoint(team: Team, model: str) -> Endpoint:
    provider = model.partition("/")[0]
    return endpoint(provider, team.config.providers.get(provider), team.crew.variables)


def _capped_models(team: Team) -> Iterator[tuple[str, KeyPath, str]]:
    """Each with the cap that covers it, and the form that its price takes."""
    config = team.config
    services = config.services
    image = services.image if services.image and services.image.price is None else None
    for index, agent in enumerate(config.agents):
        if config.budget.has_cap or agent.budget.has_cap:
            at: KeyPath = ("agents", index, "budget")
            if config.budget.has_cap or agent.budget is config.defaults.budget:
                at = ("budget",) if config.budget.has_cap else ("defaults", "budget")
            yield from ((model, at, _BY_TOKEN) for model in agent.models)
            yield from (
                (each.model, at, _BY_CALL) for each in (image, services.transcription) if each
            )


class Money(Feature):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._reloaded = asyncio.Event()

    @classmethod
    def load(cls, team: Team) -> None:
        faults = {
            model: team.file.point_at(
                at,
                f"a cap cannot hold, because the price of {model} is not known. Add this, with the "
                f"real price in {team.config.currency.code}"
                f"{' per million tokens' if form == _BY_TOKEN else ''}:\n"
                f"prices:\n  {model}: {form}",
            )
            for model, at, form in _capped_models(team)
            if tariff_of(team.config, _endpoint(team, model), model) is None
        }
        if faults:
            raise InputError("\n".join(faults.values()))

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        config, show = team.config, team.config.currency.show
        of_team = (config.budget.per_request, config.budget.per_project, config.budget.daily)
        for agent in config.agents:
            caps = [
                c for c in (*of_team, agent.budget.per_task, agent.budget.daily) if c is not None
            ]
            shortest = agent.answer_lengths()[-1]
            for model in agent.models if caps else ():
                tariff = tariff_of(config, where := _endpoint(team, model), model)
                relayed = where.is_local and where.name not in ("ollama", SCRIPT)
                if relayed and model not in config.prices and is_sold(model.partition("/")[2]):
                    yield (
                        f"{model} is at a local address, so {agent.id}'s caps count it as free. "
                        "If that is a relay to a paid provider, add the model to `prices`."
                    )
                worst = worst_case(tariff, Used(output=shortest), time.time()) if tariff else 0
                if worst > min(caps):
                    yield (
                        f"{agent.id} can never call {model}: an answer of {shortest} tokens "
                        f"costs {show(worst)}, above a cap of {show(min(caps))}. "
                        "Lower `max_tokens`, or raise the cap."
                    )

    def kits(self, crew: Crew) -> Iterable["Kit"]:
        self._reloaded.set()  # a new reading of the folder has a new ledger
        return ()

    async def run(self) -> None:
        """So that neither the console nor /cost, which runs on the event loop, sums them."""
        while True:
            self._reloaded.clear()
            await self.gateway.store.read(self.gateway.team.crew.part(ledger_of).costs, _READY_DAYS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_REFRESH_SECONDS):
                    await self._reloaded.wait()


FEATURE = Money

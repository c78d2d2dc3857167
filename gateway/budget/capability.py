"""Makes sure that every cap can be enforced, and keeps the books up to date."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from agents.budget.caps import latest_days
from agents.budget.config import Currency
from agents.budget.prices import TokenUsage, as_relayed, pricing_of, worst_case
from agents.models.providers import Endpoint, endpoint
from crewgate.errors import InputError
from crewgate.phrases import Reason
from crewgate.schema import KeyPath
from gateway.budget.commands import COMMANDS
from gateway.budget.cost_report import COST_REPORT, post_cost_report
from gateway.core.capability import Capability, Routers
from gateway.core.changes import Changes
from gateway.core.credentials import principal, seen_by_members
from gateway.team.loading import CurrentTeam, Team
from orchestration.crew import Kind
from store import currency, spend, spend_reports
from store.engine import Store
from store.signals import COSTS_UNSUMMED, SIGNED_IN
from store.visibility import EVERYTHING, Visible

_DAYS_LOOKED_AT = 90
CLOSE_SECONDS = 3600
_WRITE_OFF_SECONDS = 10
_BY_TOKEN, _BY_CALL = "{input: 1.0, output: 2.0}", "{per_call: 0.04}"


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


async def close_days(store: Store, team: Team, only: Sequence[Visible] = ()) -> float:
    """Sum each day once it is over, so that no report has to. Returns where the sums end."""
    settled = await store.retry_idempotent(spend_reports.settled_until)
    still_open, *days = latest_days(team.config, settled, _DAYS_LOOKED_AT)
    readers = only or (EVERYTHING, *await store.read(seen_by_members, team))
    for sees in readers:
        rooms = await store.read(spend_reports.rooms_of, sees)
        for day, period in (await store.read(spend_reports.to_close, days, rooms)).items():
            await store.retry_idempotent(spend_reports.close, day, period, rooms)
        if rooms:
            await store.retry_idempotent(spend_reports.note_summed, sees)
    if not only:
        await store.retry_idempotent(spend_reports.forget_summed, readers)
    return still_open[0]


class Budget(Capability):
    commands = COMMANDS

    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes
        self._currency: Currency | None = None

    async def prepare(self, team: Team) -> None:
        if (now := team.config.currency) != self._currency:
            await self._store.retry_idempotent(currency.keep_books_in, now.code, now.per_usd)
            self._currency = now

    @classmethod
    def load(cls, team: Team) -> None:
        faults = {
            model: team.file.locate(
                at,
                Reason(
                    f"a cap cannot hold, because the price of {model} is not known. Add this, with the "
                    f"real price in {team.config.currency.code}"
                    f"{' per million tokens' if form == _BY_TOKEN else ''}:\n"
                    f"prices:\n  {model}: {form}",
                    f"不知道 {model} 的价格，额度无法生效。请添加以下内容，并填入"
                    f"{'每百万 token 的' if form == _BY_TOKEN else ''}"
                    f"实际价格（{team.config.currency.code}）：\n"
                    f"prices:\n  {model}: {form}",
                ),
            )
            for model, at, form in _capped_models(team)
            if pricing_of(team.config, _endpoint(team, model), model) is None
        }
        if faults:
            raise InputError(Reason.join(faults.values(), "\n"))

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
                pricing = pricing_of(config, where := _endpoint(team, model), model)
                if model not in config.prices and as_relayed(config, where, model):
                    yield (
                        f"{model} is at a local address, but {agent.id}'s caps count it at its "
                        "maker's price. If it costs you less, or nothing, add it to `prices`."
                    )
                worst = (
                    worst_case(pricing, TokenUsage(output=shortest), time.time()) if pricing else 0
                )
                if worst > min(caps):
                    yield (
                        f"{agent.id} can never call {model}: an answer of {shortest} tokens "
                        f"costs {show(worst)}, above a cap of {show(min(caps))}. "
                        "Lower `max_tokens`, or raise the cap."
                    )

    def kinds(self) -> Mapping[str, Kind]:
        return {COST_REPORT: lambda tx, crew, task: partial(post_cost_report, crew, task)}

    async def run(self) -> None:
        store, closed_at = self._store, 0.0
        with self._changes.watch(SIGNED_IN, also=[(COSTS_UNSUMMED, None)]) as members:
            while True:
                await store.retry_idempotent(spend.write_off)
                if store.clock.now() > closed_at + CLOSE_SECONDS:
                    await close_days(store, self._current.team)
                    closed_at = store.clock.now()
                for _, credential in await members.take_within(_WRITE_OFF_SECONDS):
                    await self._close_for_member(credential or "")

    async def _close_for_member(self, credential: str) -> None:
        """Their past days are summed as they sign in, and again when their chats have changed."""
        team = self._current.team
        if (who := await self._store.read(principal, team, credential)) and not who.admin:
            await close_days(self._store, team, [who.sees])

    def routes(self) -> Routers:
        from gateway.budget import routes

        return [routes.router]

    def pages(self) -> Routers:
        from gateway.budget import pages

        return [pages.router]

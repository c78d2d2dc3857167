"""Tells admins of providers' outages (`orchestration/parking.py`), and warns of ignored settings."""

from collections.abc import Iterator

from agents.budget.billed_failures import MAX_TRIES
from agents.models.temperatures import ignores_temperature
from crewgate.phrases import Phrase
from gateway.core.admins import tell_admins
from gateway.core.capability import Capability
from gateway.core.changes import Changes
from gateway.team.loading import CurrentTeam, Team
from store import outages
from store.engine import Store
from store.signals import OUTAGE_CHANGED, TEAM_RELOADED
from store.sql import Tx

_THROTTLED_AGAIN_SECONDS = 600.0  # under load, a throttle comes and goes every minute

_AWAY = Phrase(
    "The provider `{provider}` is unavailable ({reason}). Work that needs it is kept for up to a "
    "day, and goes on by itself. A request fails sooner if {tries} of its calls in a row break off "
    "and may have been billed. Saving `crewgate.yaml` or `.env` tries it again at once.",
    "模型服务 `{provider}` 不可用（{reason}）。需要它的任务最多保留一天，恢复后自动继续。"
    "若某个请求连续 {tries} 次调用中断且可能已计费，它会提前失败。"
    "保存 `crewgate.yaml` 或 `.env` 会立即重试。",
)
_BACK = Phrase("The provider `{provider}` is back.", "模型服务 `{provider}` 已恢复。")


class Providers(Capability):
    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        agents = [agent for agent in team.config.agents if agent.temperature is not None]
        for model in dict.fromkeys(model for agent in agents for model in agent.models):
            if ignores_temperature(model, team.crew.models.endpoint(model)):
                who = ", ".join(agent.id for agent in agents if model in agent.models)
                yield f"{model} takes no `temperature`, so it has no effect there for {who}."

    async def run(self) -> None:
        store = self._store
        with self._changes.watch(OUTAGE_CHANGED, also=[(TEAM_RELOADED, None)]) as changed:
            reloaded = True  # a restart may have brought a new key too
            while True:
                if reloaded:
                    await store.retry_idempotent(outages.probe_now)
                await store.retry_idempotent(self._tell)
                reloaded = any(topic is TEAM_RELOADED for topic, _ in await changed.take())

    def _tell(self, tx: Tx) -> None:
        team, known = self._current.team, outages.held(tx)
        for provider in outages.take_returned(tx):
            text = team.crew.say(_BACK, provider=provider)
            tell_admins(tx, team, text, about=f"back:{provider}", every=0)
        for provider, outage in known.items():
            if outage.lasting and not outage.admins_told:
                text = team.crew.say(
                    _AWAY, provider=provider, reason=outage.reason, tries=MAX_TRIES
                )
                every = _THROTTLED_AGAIN_SECONDS if outage.throttled else 0
                about = f"away:{provider}"
                outage.admins_told = tell_admins(tx, team, text, about=about, every=every)
                outages.save(tx, outage)

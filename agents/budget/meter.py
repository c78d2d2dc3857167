"""Holds model calls to their caps, and warns near one. A call reserves its worst case first."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakValueDictionary

from agents.budget.caps import REFUSALS, Cap, Refusal, caps_on
from agents.budget.config import show_tokens
from agents.budget.prices import Pricing, TokenUsage, worst_case
from agents.config import AgentsConfig
from agents.journal import Journal
from agents.models.errors import AllowanceSpent, CapReached, RateLimited
from crewgate.phrases import Phrase, Reason
from store import calls, kv, outbox, spend
from store.calls import Call
from store.engine import Store, StoreUnavailable
from store.outbox import Post
from store.signals import SPEND_SETTLED, Signal
from store.spend import SpendAccount
from store.sql import Tx
from store.tasks import Payload, Task

MINUTE = 60.0
NOTE_AFTER = 1.0  # a quicker call without a cap takes no commit of its own
_WARN_AT = 0.8
_EPSILON = 1e-9
_RECHECK_SECONDS = 1.0  # a reservation that ends with its worker sends no signal
_WARNED = kv.Marks("budget warned", expires=True)
_TOLD = kv.Marks("budget told", expires=True)
_STOPPED_AT = kv.Namespace("budget stopped", int, expires=True)  # by task: its fence then

_CAP_NAMES = {
    "task": Phrase("{who}'s cap for one task ({key})", "{who} 的单任务上限（{key}）"),
    "agent": Phrase("{who}'s daily cap ({key})", "{who} 的每日上限（{key}）"),
    "allowance": Phrase("the cap for one request ({key})", "单次请求上限（{key}）"),
    "project": Phrase("the cap for one project ({key})", "项目上限（{key}）"),
    "team": Phrase("the team's daily cap ({key})", "团队每日上限（{key}）"),
}
_KEYS = {"task": "per_task", "allowance": "per_request", "project": "per_project"}
_REACHED = Phrase(
    "{cap} is {limit}; {spent} is spent, and the next call could cost {worst}",
    "{cap}为 {limit}，已用 {spent}，下一次调用最多需要 {worst}",
)
_STOPPED = Phrase("Stopped: {reason} (request {request})", "已停止：{reason}（请求 {request}）")
_NEARLY = Phrase(
    "Warning: spend has reached {share:.0%} of {cap}: {spent} of {limit}.",
    "提醒：花费已达到{cap}的 {share:.0%}：已用 {spent}，共 {limit}。",
)


@dataclass(frozen=True, slots=True)
class Charge:
    """A call's usage and cost, actual or at worst."""

    used: TokenUsage
    cost: float | None  # None: the price is not known

    def under(self, cap: Cap) -> float:
        if cap.account.unit == "tokens":
            return self.used.input + self.used.output
        return self.cost or 0.0

    def put_on(self, call: Call) -> None:
        call.input_tokens, call.output_tokens = self.used.input, self.used.output
        call.cached_tokens, call.cost = self.used.cache_read, self.cost


FREE = Charge(TokenUsage(), 0.0)


def worst_charge(pricing: Pricing | None, most: TokenUsage, at: float) -> Charge:
    return Charge(most, worst_case(pricing, most, at) if pricing else None)


class Meter:
    def __init__(self, config: AgentsConfig) -> None:
        self._config = config
        self._queues: WeakValueDictionary[Cap, asyncio.Lock] = WeakValueDictionary()

    def caps_for(self, task: Task, call: Call, priced: bool) -> list[Cap]:
        """The caps that apply to the call. Caps on money do not stop a free model."""
        caps = caps_on(self._config, task, call.at)
        return [cap for cap in caps if priced or cap.account.unit == "tokens"]

    async def admit(
        self, journal: Journal, call: Call, cases: Sequence[Charge], per_minute: int | None = None
    ) -> None:
        """Reserve the first of the worst `cases` that every cap can pay for.

        It waits while only other reservations stand in the way.
        """
        reserve = partial(
            self._reserve, task=journal.task, call=call, cases=cases, per_minute=per_minute
        )
        verdict = await journal.commit(reserve)
        if isinstance(verdict, Cap):
            # Only the first in line looks again, or each settlement would wake them all.
            async with self._queues.setdefault(verdict, asyncio.Lock()):
                with _settlements(journal.store) as settled:
                    while isinstance(verdict := await journal.commit(reserve), Cap):
                        with suppress(TimeoutError):
                            await asyncio.wait_for(settled.wait(), _RECHECK_SECONDS)
                        settled.clear()
        if isinstance(verdict, Exception):
            raise verdict
        call.id, call.reserved = verdict, bool(cases)

    @asynccontextmanager
    async def record_if_slow(
        self, journal: Journal, call: Call, estimate: Callable[[], float | None]
    ) -> AsyncIterator[None]:
        """Record a call that has no reservation, if it runs long or is cancelled.

        After a stop or a crash its worker commits no more, and the row is all that is left of it.
        """
        writing: asyncio.Task[int] | None = None

        def record() -> None:
            nonlocal writing
            if not (call.id or writing):
                call.cost = estimate()
                if call.cost != 0:
                    so_far = replace(call, error=None)
                    write = journal.store.run(calls.reserve, journal.task, so_far)
                    writing = asyncio.create_task(write)

        timer = asyncio.get_running_loop().call_later(NOTE_AFTER, record)
        try:
            yield
        except asyncio.CancelledError:
            record()
            raise
        finally:
            timer.cancel()
            if writing:
                with suppress(StoreUnavailable):
                    call.id = await writing

    def settle(self, tx: Tx, task: Task, call: Call) -> None:
        """Record the real cost. It needs no lock: at worst a reservation waits a little longer."""
        calls.record(tx, task, call)
        if not call.reserved:
            return
        tx.signal(SPEND_SETTLED)
        for cap in caps_on(self._config, task, tx.now):
            before = cap.account.forgiven(tx)
            mark = before + cap.limit * _WARN_AT - _EPSILON
            if (
                cap.account.total(tx) >= mark
                and _WARNED.get(tx, warned := f"{cap.key}|{before}") is None
                and (spent := cap.account.spent_and_reserved(tx)[0]) >= mark
                and _WARNED.once(tx, warned)
            ):
                text = self._notice(_NEARLY, task, cap, spent=spent - before)
                outbox.add(tx, Post(task.origin.address, text), task)

    def _reserve(
        self, tx: Tx, task: Task, call: Call, cases: Sequence[Charge], per_minute: int | None
    ) -> int | Cap | RateLimited | CapReached:
        """The call's row, the cap to wait at, or an error to raise once this has committed."""
        call.at, totals = tx.now, {}
        caps = self.caps_for(task, call, any(case.cost for case in cases)) if cases else []
        if per_minute:
            SpendAccount("agent", task.agent).lock(tx)
        for cap in reversed(caps):  # the lock that the whole team shares is held the shortest
            cap.account.lock(tx)
            totals[cap] = cap.account.total(tx) - cap.account.forgiven(tx)
        for cap in caps:
            if not _fits(cap, totals[cap] + cases[0].under(cap)):
                spent, least = (
                    cap.account.spent_and_reserved(tx)[0] - cap.account.forgiven(tx),
                    cases[-1],
                )
                if not (cases := [case for case in cases if _fits(cap, spent + case.under(cap))]):
                    return self._stop(tx, task, cap, spent, least.under(cap))
        for cap in caps:
            if not _fits(cap, totals[cap] + cases[0].under(cap)):
                return cap
        if per_minute and (
            at := spend.nth_latest_call(tx, task.agent, per_minute, tx.now - MINUTE)
        ):
            return RateLimited(
                Reason(
                    "waiting for budget.requests_per_minute",
                    "正在等待 budget.requests_per_minute 的限额",
                ),
                at + MINUTE - tx.now,
            )
        if cases:
            cases[0].put_on(call)
        return calls.reserve(tx, task, call)

    def _stop(self, tx: Tx, task: Task, cap: Cap, spent: float, worst: float) -> CapReached:
        reason = Reason.verbatim(self._notice(_REACHED, task, cap, spent=spent, worst=worst))
        if cap.account.over in ("agent", "team"):
            refusals = REFUSALS.within(self._config.currency.code)
            refusals.put(tx, cap.key, Refusal(tx.now, task.agent, worst))
        if cap.account.over == "allowance" and _fits(cap, worst):
            return AllowanceSpent(reason)
        if Payload.of(task).step:  # its run tells the chat, with how to try again
            return CapReached(reason)
        # Each request hears once, however many tasks it has, and again if it is retried.
        retried = _STOPPED_AT.get(tx, task.id) not in (None, task.fence)
        _STOPPED_AT.put(tx, task.id, task.fence)
        if _TOLD.once(tx, f"{task.request}|{cap.key}") or retried:
            text = _STOPPED(self._config.language, reason=reason, request=task.request)
            outbox.add(tx, Post(task.origin.address, text, reply_to=task.origin.asked_in), task)
        return CapReached(reason)

    def _notice(self, phrase: Phrase, task: Task, cap: Cap, **amounts: float) -> str:
        config, over, unit = self._config, cap.account.over, cap.account.unit
        key = "budget." + _KEYS.get(over, "daily_tokens" if unit == "tokens" else "daily")
        name = _CAP_NAMES[over](config.language, who=config.label_of(task.agent), key=key)
        amounts["limit"] = cap.limit
        show = show_tokens if unit == "tokens" else config.currency.show
        shown = {key: show(amount) for key, amount in amounts.items()}
        return phrase(config.language, cap=name, share=_WARN_AT, **shown)


def _fits(cap: Cap, amount: float) -> bool:
    return amount <= cap.limit + _EPSILON


@contextmanager
def _settlements(store: Store) -> Iterator[asyncio.Event]:
    settled = asyncio.Event()

    def listen(signal: Signal) -> None:
        if signal[0] is SPEND_SETTLED:
            settled.set()

    store.listeners.append(listen)
    try:
        yield settled
    finally:
        store.listeners.remove(listen)

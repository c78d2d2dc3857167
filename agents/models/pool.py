"""Asks an agent's models in order, until one answers. Every call is metered and recorded."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart

from agents.budget import billed_failures, prices
from agents.budget.meter import FREE, Charge, Meter
from agents.budget.prices import Pricing, TokenUsage
from agents.config import Agent, AgentsConfig
from agents.journal import Journal
from agents.models import sizes
from agents.models.clients import open_client
from agents.models.errors import LONGEST_RETRY_AFTER, Away, Overflow, Refused, Unavailable
from agents.models.faults import BrokenAnswer, Fault, fault_in, fault_of, unsent
from agents.models.images import Shown, images_to_send
from agents.models.messages import as_messages
from agents.models.model_call import ModelAnswer, ModelCall
from agents.models.providers import SCRIPT, Endpoint, endpoint
from agents.models.remote import RemoteModel
from agents.models.script import load_script
from crewgate.errors import TaskFailed
from store import outages
from store.calls import Call
from store.engine import Store
from store.journal_entries import Entry, InputEntry, ResultEntry, TextEntry
from store.tasks import Task

_REST_SECONDS = 30.0  # a model that was away goes to the back of the line for this long
_LARGEST_IMAGE = TokenUsage(input=2000, output=8400)
_TOKENS_PER_SECOND = 32  # of audio
_CROSS_CHECKS = 4  # so many, that a provider which fails at random seldom passes them all
_CUT_OFF = "cut off before it answered"


@dataclass(slots=True)
class ModelState:
    """What is known of one model."""

    where: Endpoint
    pricing: Pricing | None
    window: int | None
    remote: RemoteModel | None = None
    streams: bool | None = None  # set if the server allows only one of the two ways
    longest_answer: int | None = None  # set if the server refused a longer `max_tokens`
    resting_until: float = 0.0
    barred_until: float = 0.0  # by its Retry-After


@dataclass(slots=True)
class CallOptions:
    """The way in which one model is being asked."""

    images: Sequence[Shown]
    stream: bool
    patience: float | None
    lengths: list[int]  # for `max_tokens`: the first, or the next if a cap cannot pay for that
    blind: bool = False


def _asked_too_much(
    fault: Fault, question: ModelCall, journal: Journal, manner: CallOptions
) -> bool:
    """Whether a shorter `max_tokens` may help. A long history is compacted instead."""
    longest, *shorter = manner.lengths
    if not shorter or not fault.blames_length(longest):
        return False
    return fault.kind != "overflow" or sizes.likely_tokens(question, journal.entries) < longest


def _may_blame_request(fault: Fault) -> bool:
    """A server can crash on one request, and a firewall or a guardrail can block one."""
    blocked = fault.status == 403 or fault.status >= 500 or fault.in_stream
    return fault.unavailable and blocked and not fault.wait


class Models:
    def __init__(self, config: AgentsConfig, folder: Path, variables: Mapping[str, str]) -> None:
        self._config, self._folder, self._variables = config, folder, variables
        self._meter = Meter(config)
        self._clients: dict[str, Any] = {}
        self._standings: dict[str, ModelState] = {}

    def endpoint(self, model: str) -> Endpoint:
        provider = model.partition("/")[0]
        return endpoint(provider, self._config.providers.get(provider), self._variables)

    def client(self, model: str) -> Any:
        """The SDK client of a model's provider."""
        where = self.endpoint(model)
        if where.missing_variable:
            raise TaskFailed(f"{where.missing_variable} is not set; add it to .env")
        if where.name not in self._clients:
            self._clients[where.name] = open_client(where)
        return self._clients[where.name]

    def window_of(self, model: str) -> int | None:
        """In tokens, if the catalogue knows it."""
        return self._standing(model).window

    def warm_up(self) -> None:
        """Import the SDKs now rather than in the middle of someone's turn."""
        for name in {name for agent in self._config.agents for name in agent.models}:
            if not name.startswith(f"{SCRIPT}/") and not self.endpoint(name).missing_variable:
                self.remote(name)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def ask(self, question: ModelCall, journal: Journal) -> ModelAnswer:
        """Answer the journal's entries. Raises `Unavailable` if a model may come back."""
        now = time.monotonic()
        names = sorted(question.agent.models, key=lambda n: self._standing(n).resting_until > now)
        faults: dict[str, Fault] = {}
        parked = outages.parked(journal.task)
        for name in names:
            attempt = partial(self._try, name, question, journal, name != names[-1])
            async with journal.asking():
                outcome = await attempt()
                # A 403 cannot wait for later tries: a caller gets none if the key is blamed.
                forbidden = isinstance(outcome, Fault) and outcome.status == 403
                if (parked and parked.is_suspect) or (forbidden and name == names[-1]):
                    outcome = await self._cross_check(name, question, journal, outcome, attempt)
            if isinstance(outcome, ModelAnswer):
                if parked:
                    journal.later(outages.end, name)
                return outcome
            faults[name] = outcome
            if outcome.kind == "overflow":
                break
        await journal.flush()
        reason = "; ".join(f"{name}: {fault.reason}" for name, fault in faults.items())
        kinds = {fault.kind for fault in faults.values()}
        if "overflow" in kinds:
            raise Overflow(reason)
        away = {
            name: Away(f.reason, f.wait, f.status == 429 or f.wait > 0, f.account)
            for name, f in faults.items()
            if f.unavailable
        }
        # A fallback with a bad key is no reason to wait, if another model is there.
        if "passing" in kinds or len(away) == len(faults):
            raise Unavailable(reason, away)
        if "unusable" not in kinds and any(fault.refused for fault in faults.values()):
            raise Refused(reason)
        raise TaskFailed(reason, retry="unusable" in kinds)

    @asynccontextmanager
    async def metered(
        self,
        store: Store,
        task: Task,
        model: str,
        *,
        purpose: str,
        cost: float | None = None,
        audio_seconds: float = 0,
    ) -> AsyncIterator[Call]:
        """Put one image or transcription under the caps, at `cost` or else the model's price.

        Set the call's token counts if the provider reports them. Raises `CapReached`.
        """
        pricing = self._standing(model).pricing if cost is None else prices.flat(cost)
        tokens = int(audio_seconds * _TOKENS_PER_SECOND)
        most = (
            TokenUsage(tokens, tokens // 2, audio_seconds=audio_seconds)
            if tokens
            else _LARGEST_IMAGE
        )
        call, journal = Call(purpose, model, at=time.time()), Journal(store, task, [])
        call.cost = pricing.cost(most, call.at) if pricing else None
        if self._meter.caps_for(task, call, bool(call.cost)):
            await self._meter.admit(journal, call, [Charge(most, call.cost)])
        try:
            async with self._meter.noting(journal, call, lambda: call.cost):
                yield call
        except Exception as error:
            call.error = type(error).__name__
            if (
                getattr(error, "status_code", None)
                or isinstance(error, TaskFailed)
                or unsent(error)
            ):
                FREE.put_on(call)  # refused or never sent, so not billed
            raise
        else:
            if not (call.input_tokens or call.output_tokens) and call.reserved:
                Charge(most, call.cost).put_on(call)  # no report does not make it free
            elif pricing and call.output_tokens:
                used = replace(most, input=call.input_tokens, output=call.output_tokens)
                call.cost = pricing.cost(used, call.at)
        finally:
            call.seconds = max(time.time() - call.at, 0)
            await journal.commit(self._meter.settle, task, call)

    async def _cross_check(
        self,
        name: str,
        question: ModelCall,
        journal: Journal,
        outcome: ModelAnswer | Fault,
        attempt: Callable[[], Awaitable[ModelAnswer | Fault]],
    ) -> ModelAnswer | Fault:
        """A request that keeps failing, while a tiny one is served in between, is refused."""
        tiny = ModelCall(question.agent, "Answer in one word.", purpose="probe")
        # A 403 does not come at random, and a guardrail may count each one against the account.
        for _ in range(1 if isinstance(outcome, Fault) and outcome.account else _CROSS_CHECKS):
            if not (isinstance(outcome, Fault) and _may_blame_request(outcome)):
                return outcome
            side = await journal.side_request(tiny.purpose, "Hello")
            control = await self._try(name, tiny, side, has_fallback=True)
            if isinstance(control, Fault):
                return outcome
            outcome = await attempt()
        if isinstance(outcome, Fault) and _may_blame_request(outcome):
            journal.later(outages.end, name)
            return replace(outcome, kind="lasting", refused=True, account=False)
        return outcome

    async def _try(
        self, name: str, question: ModelCall, journal: Journal, has_fallback: bool
    ) -> ModelAnswer | Fault:
        """One model, asked again in another way if it objects to streaming, length or images."""
        standing = self._standing(name)
        if (wait := standing.barred_until - time.monotonic()) > 0:
            return Fault("the provider asked us to wait", "passing", wait)
        # Only a stream tells a model that hangs from one that writes at length.
        patience = (standing.where.fallback_after or None) if has_fallback else None
        stream = (
            bool(patience or question.on_text) if standing.streams is None else standing.streams
        )
        agent, images = question.agent, await images_to_send(journal.entries, self._folder)
        lengths = agent.answer_lengths(standing.longest_answer)
        manner = CallOptions(images, stream, patience, lengths)
        call = partial(self._call, name, question, journal, manner)

        outcome = await call()
        if isinstance(outcome, Fault) and outcome.blames_streaming:
            manner.stream = not stream
            outcome = await call()
            standing.streams = None if isinstance(outcome, Fault) else manner.stream
        while isinstance(outcome, Fault) and _asked_too_much(outcome, question, journal, manner):
            del manner.lengths[0]
            lasting, outcome = outcome.kind == "lasting", await call()
            if lasting and not isinstance(outcome, Fault):
                standing.longest_answer = manner.lengths[0]
        if isinstance(outcome, Fault) and images and outcome.may_blame_images:
            manner.images, manner.blind = (), True
            outcome = await call()
        if not isinstance(outcome, Fault):
            return ModelAnswer(outcome, name, manner.blind)
        if outcome.kind == "passing":
            bar = outcome.wait if outcome.wait <= LONGEST_RETRY_AFTER else 0
            standing.barred_until = max(standing.barred_until, time.monotonic() + bar)
            standing.resting_until = standing.barred_until + _REST_SECONDS
        return outcome

    async def _call(
        self, name: str, question: ModelCall, journal: Journal, manner: CallOptions
    ) -> ModelResponse | Fault:
        standing, budget, entries = self._standing(name), question.agent.budget, journal.entries
        if barred := billed_failures.barred(journal.task, name):
            return barred
        call = Call(
            question.purpose,
            name,
            journal.history,
            journal.last_id,
            question.prefix(manner.blind),
            time.time(),
        )
        pricing, length, cases = standing.pricing, manner.lengths[0], []

        def charge_for(used: TokenUsage) -> Charge:
            return Charge(used, pricing.cost(used, call.at) if pricing else None)

        def cost_of_input() -> float | None:
            return charge_for(TokenUsage(sizes.likely_tokens(question, entries))).cost

        caps = self._meter.caps_for(journal.task, call, prices.is_paid(pricing))
        if caps and (standing.where.name != SCRIPT or name in self._config.prices):
            given = sizes.most_tokens(question, entries, name, manner.images)
            most = (TokenUsage(given, each) for each in manner.lengths)
            cases = [
                Charge(m, prices.worst_case(pricing, m, call.at) if pricing else None) for m in most
            ]
        if cases or budget.requests_per_minute:
            call.cost = None if cases else cost_of_input()
            await self._meter.admit(journal, call, cases, budget.requests_per_minute)
            length = call.output_tokens if cases else length
        try:
            call.error = _CUT_OFF  # stands, with the reservation, if we are cancelled
            if standing.where.name == SCRIPT:
                response = self._rehearse(name, question.agent, entries[-1])
            else:
                messages = as_messages(entries, name, manner.images)
                async with self._meter.noting(journal, call, cost_of_input):
                    response = await self.remote(name).request(
                        question, messages, length, manner.stream, manner.patience
                    )
        except Exception as error:
            fault = fault_of(error, standing.where)
            call.error = fault.reason
            if not fault.billable:
                FREE.put_on(call)
            elif not call.reserved:
                made = sizes.tokens_in(error.so_far) if isinstance(error, BrokenAnswer) else 0
                charge_for(TokenUsage(sizes.likely_tokens(question, entries), made)).put_on(call)
            if fault.billable and fault.unavailable and (call.reserved or call.cost != 0):
                return billed_failures.count(journal, name, fault)
            return fault
        else:
            billed_failures.forget(journal, name)
            charge_for(sizes.used_by(response, question, entries, length)).put_on(call)
            if response.usage.cost is not None and name not in self._config.prices:
                call.cost = float(response.usage.cost) * self._config.currency.per_usd
            unusable = fault_in(response, length, question.empty_is_refusal)
            call.error = unusable.reason if unusable else None
            return unusable or response
        finally:
            call.seconds = max(time.time() - call.at, 0)
            journal.later(self._meter.settle, journal.task, call)

    def _rehearse(self, name: str, agent: Agent, last: Entry) -> ModelResponse:
        after = "results" if isinstance(last, InputEntry) and last.results else "message"
        text = last.text if isinstance(last, TextEntry) else ""
        script = load_script(self._folder, name.partition("/")[2])
        line = script.line_for(agent.id, "tool" if isinstance(last, ResultEntry) else after, text)
        tool_calls = [ToolCallPart(tool, arguments) for tool, arguments in line.call.items()]
        return ModelResponse([TextPart(line.say), *tool_calls], provider_name=SCRIPT)

    def _standing(self, name: str) -> ModelState:
        if name not in self._standings:
            where = self.endpoint(name)
            listed = None if where.is_local else prices.listing(self._config, where, name)
            pricing = prices.pricing_of(self._config, where, name)
            window = listed.model.context_window if listed else None
            self._standings[name] = ModelState(where, pricing, window)
        return self._standings[name]

    def remote(self, name: str) -> RemoteModel:
        standing = self._standing(name)
        standing.remote = standing.remote or RemoteModel(name, standing.where, self.client(name))
        return standing.remote

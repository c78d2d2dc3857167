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
from agents.budget.meter import FREE, Charge, Meter, worst_charge
from agents.budget.prices import Pricing, TokenUsage
from agents.config import Agent, AgentsConfig
from agents.journal import Journal
from agents.models import sizes
from agents.models.clients import open_client
from agents.models.errors import LONGEST_RETRY_AFTER, CapReached, ContextOverflow, RequestRefused
from agents.models.faults import BrokenAnswer, Fault, error_for, fault_in, fault_of, unsent
from agents.models.images import PromptImage, images_to_send
from agents.models.messages import as_messages
from agents.models.model_call import ModelAnswer, ModelCall
from agents.models.ollama import OllamaProbe
from agents.models.probes import as_probe, harmless_history
from agents.models.providers import SCRIPT, Endpoint, endpoint
from agents.models.remote import RemoteModel
from agents.models.script import load_script
from crewgate.errors import TaskFailed
from crewgate.phrases import Phrase, Reason
from store import outages
from store.calls import Call
from store.engine import Store
from store.journal_entries import Entry, InputEntry, ResultEntry, TextEntry
from store.tasks import Task

_DEMOTED_SECONDS = 30.0  # after an outage, a model is tried last for this long
_LARGEST_IMAGE = TokenUsage(input=2000, output=8400)
_TOKENS_PER_SECOND = 32  # of audio
_CROSS_CHECKS = 4  # enough that a provider which fails at random seldom passes them all
_TOO_LONG = Phrase(
    "the request does not fit its window of {window} tokens",
    "请求超出了它 {window} 个 token 的窗口",
)
CUT_OFF = "cut off before it answered"


@dataclass(slots=True)
class ModelState:
    """One model's endpoint and price, and what this process has learnt by calling it."""

    endpoint: Endpoint
    pricing: Pricing | None
    window: int | None
    ollama: OllamaProbe
    remote: RemoteModel | None = None
    streams: bool | None = None  # set if the server allows only one of the two ways
    longest_answer: int | None = None  # set if the server refused a longer `max_tokens`
    demoted_until: float = 0.0
    retry_at: float = 0.0  # from its Retry-After


@dataclass(slots=True)
class CallOptions:
    """The options of one attempt, which change if the model objects to them."""

    images: Sequence[PromptImage]
    stream: bool
    start_timeout: float | None
    lengths: list[int]  # for `max_tokens`: the first, or the next if a cap cannot pay for that
    without_images: bool = False


def _shorter_may_help(
    fault: Fault, prompt: ModelCall, journal: Journal, lengths: list[int]
) -> bool:
    """Whether a shorter `max_tokens` may help. A long history is compacted instead."""
    longest, *shorter = lengths
    if not shorter or not fault.blames_length(longest):
        return False
    return fault.kind != "overflow" or sizes.likely_tokens(prompt, journal.entries) < longest


def _may_blame_request(fault: Fault) -> bool:
    """A server can crash on one request, and a firewall or a guardrail can block one."""
    blocked = fault.status == 403 or fault.status >= 500 or fault.in_stream
    return fault.unavailable and blocked and not fault.wait


class Models:
    def __init__(self, config: AgentsConfig, folder: Path, variables: Mapping[str, str]) -> None:
        self._config, self._folder, self._variables = config, folder, variables
        self.meter = Meter(config)
        self._clients: dict[str, Any] = {}
        self._states: dict[str, ModelState] = {}

    def endpoint(self, model: str) -> Endpoint:
        provider = model.partition("/")[0]
        return endpoint(provider, self._config.providers.get(provider), self._variables)

    def client(self, model: str) -> Any:
        """The SDK client of a model's provider."""
        endpoint = self.endpoint(model)
        if endpoint.missing_variable:
            raise TaskFailed(
                Reason(
                    f"{endpoint.missing_variable} is not set; add it to .env",
                    f"未设置 {endpoint.missing_variable}，请把它加到 .env",
                )
            )
        if endpoint.name not in self._clients:
            self._clients[endpoint.name] = open_client(endpoint)
        return self._clients[endpoint.name]

    def window_of(self, model: str) -> int | None:
        """In tokens, if the catalogue knows it or the server has said."""
        return self.state(model).window

    async def learn_window(self, model: str, tokens: int) -> None:
        """Before a request of this size, for a server that would not refuse one that is too long."""
        state = self.state(model)
        if not state.window and state.ollama.is_due(tokens):
            window = await state.ollama.window(self.client(model), model.partition("/")[2])
            state.window = state.window or window

    async def _too_long_for(self, name: str, prompt: ModelCall, journal: Journal) -> Fault | None:
        """For a fallback, since a history is sized for the first model only.

        Raises `ContextOverflow` if a shorter history would fit.
        """
        state, tokens = self.state(name), sizes.likely_tokens(prompt, journal.entries)
        await self.learn_window(name, tokens)
        if not (state.ollama.is_ollama and state.window):
            return None
        if tokens <= (room := sizes.input_room(state.window, prompt.agent.max_tokens)):
            return None
        reason = _TOO_LONG.reason(window=state.window)
        if prompt.size // sizes.BYTES_PER_TOKEN >= room:
            return Fault(reason, "permanent")
        await journal.flush()
        overflow = ContextOverflow(reason.about(name))
        overflow.room = room
        raise overflow

    def warm_up(self) -> None:
        """Import the SDKs now rather than in the middle of someone's turn."""
        for name in {name for agent in self._config.agents for name in agent.models}:
            if not name.startswith(f"{SCRIPT}/") and not self.endpoint(name).missing_variable:
                self.remote(name)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def ask(self, prompt: ModelCall, journal: Journal) -> ModelAnswer:
        """Answer the journal's entries. Raises `ModelsUnavailable` if a model may come back."""
        now = time.monotonic()
        names = sorted(prompt.agent.models, key=lambda n: self.state(n).demoted_until > now)
        faults: dict[str, Fault] = {}
        parked = outages.parked(journal.task)
        for name in names:
            is_fallback = name != prompt.agent.models[0]
            if is_fallback and (unfit := await self._too_long_for(name, prompt, journal)):
                faults[name] = unfit
                continue
            attempt = partial(self._try, name, prompt, journal, name != names[-1])
            async with journal.during_model_call():
                outcome = await attempt()
                # Check a 403 now: if the key is blamed, a waiting caller gets no second try.
                forbidden = isinstance(outcome, Fault) and outcome.status == 403
                if (parked and parked.is_suspect) or (forbidden and name == names[-1]):
                    outcome = await self._cross_check(name, prompt, journal, outcome, attempt)
            if isinstance(outcome, ModelAnswer):
                if parked:
                    journal.later(outages.end, name)
                return outcome
            faults[name] = outcome
            if outcome.kind == "overflow":
                break
        await journal.flush()
        raise error_for(faults)

    async def probe(self, prompt: ModelCall, journal: Journal) -> None:
        """Raises `RequestRefused` if the request is refused."""
        try:
            await self.ask(as_probe(prompt), journal)
        except (RequestRefused, CapReached):
            raise
        except TaskFailed:
            pass  # a useless answer, but the request was accepted

    async def probe_harmless(self, prompt: ModelCall, journal: Journal) -> None:
        """Raises `RequestRefused` if the instructions and tools are refused with any history."""
        await self.probe(prompt, await harmless_history(journal))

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
        pricing = self.state(model).pricing if cost is None else prices.flat(cost)
        tokens = int(audio_seconds * _TOKENS_PER_SECOND)
        most = (
            TokenUsage(tokens, tokens // 2, audio_seconds=audio_seconds)
            if tokens
            else _LARGEST_IMAGE
        )
        call, journal = Call(purpose, model, at=time.time()), Journal(store, task, [])
        call.cost = pricing.cost(most, call.at) if pricing else None
        if self.meter.caps_for(task, call, bool(call.cost)):
            await self.meter.admit(journal, call, [Charge(most, call.cost)])
        try:
            async with self.meter.record_if_slow(journal, call, lambda: call.cost):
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
            await journal.commit(self.meter.settle, task, call)

    async def _cross_check(
        self,
        name: str,
        prompt: ModelCall,
        journal: Journal,
        outcome: ModelAnswer | Fault,
        attempt: Callable[[], Awaitable[ModelAnswer | Fault]],
    ) -> ModelAnswer | Fault:
        """A request that keeps failing, while a tiny one is served in between, is refused."""
        tiny = as_probe(ModelCall(prompt.agent, "Answer in one word."))  # a tool may be to blame
        # A 403 does not come at random, and a guardrail may count each one against the account.
        for _ in range(1 if isinstance(outcome, Fault) and outcome.account else _CROSS_CHECKS):
            if not (isinstance(outcome, Fault) and _may_blame_request(outcome)):
                return outcome
            side = await harmless_history(journal)
            control = await self._try(name, tiny, side, has_fallback=True)
            if isinstance(control, Fault):
                return outcome
            outcome = await attempt()
        if isinstance(outcome, Fault) and _may_blame_request(outcome):
            journal.later(outages.end, name)
            return replace(outcome, kind="permanent", refused=True, account=False)
        return outcome

    async def _try(
        self, name: str, prompt: ModelCall, journal: Journal, has_fallback: bool
    ) -> ModelAnswer | Fault:
        """One model, asked again in another way if it objects to streaming, length or images."""
        state = self.state(name)
        if (wait := state.retry_at - time.monotonic()) > 0:
            return Fault(
                Reason("the provider asked us to wait", "模型服务商要求稍后再试"), "transient", wait
            )
        # Only a stream tells a model that hangs from one that writes at length.
        start_timeout = (state.endpoint.fallback_after or None) if has_fallback else None
        stream = bool(start_timeout or prompt.on_text) if state.streams is None else state.streams
        agent, images = prompt.agent, await images_to_send(journal.entries, self._folder)
        lengths = agent.answer_lengths(state.longest_answer)
        options = CallOptions(images, stream, start_timeout, lengths)
        call = partial(self._call, name, prompt, journal, options)

        outcome = await call()
        if isinstance(outcome, Fault) and outcome.blames_streaming:
            options.stream = not stream
            outcome = await call()
            state.streams = None if isinstance(outcome, Fault) else options.stream
        while isinstance(outcome, Fault) and _shorter_may_help(outcome, prompt, journal, lengths):
            del lengths[0]
            is_permanent, outcome = outcome.kind == "permanent", await call()
            if is_permanent and not isinstance(outcome, Fault):
                state.longest_answer = lengths[0]
        if isinstance(outcome, Fault) and images and outcome.may_blame_images:
            options.images, options.without_images = (), True
            outcome = await call()
        if not isinstance(outcome, Fault):
            return ModelAnswer(outcome, name, options.without_images)
        if outcome.kind == "transient":
            bar = outcome.wait if outcome.wait <= LONGEST_RETRY_AFTER else 0
            state.retry_at = max(state.retry_at, time.monotonic() + bar)
            state.demoted_until = state.retry_at + _DEMOTED_SECONDS
        return outcome

    async def _call(
        self, name: str, prompt: ModelCall, journal: Journal, options: CallOptions
    ) -> ModelResponse | Fault:
        state, budget, entries = self.state(name), prompt.agent.budget, journal.entries
        if barred := billed_failures.barred(journal.task, name):
            return barred
        call = Call(
            prompt.purpose,
            name,
            journal.history,
            journal.last_id,
            prompt.prefix(options.without_images),
            time.time(),
        )
        pricing, length, cases = state.pricing, options.lengths[0], []

        def charge_for(used: TokenUsage) -> Charge:
            return Charge(used, pricing.cost(used, call.at) if pricing else None)

        def cost_of_input() -> float | None:
            return charge_for(TokenUsage(sizes.likely_tokens(prompt, entries))).cost

        caps = self.meter.caps_for(journal.task, call, prices.is_paid(pricing))
        if caps and (state.endpoint.name != SCRIPT or name in self._config.prices):
            most_input = sizes.most_tokens(prompt, entries, name, options.images)
            most = (TokenUsage(most_input, each) for each in options.lengths)
            cases = [worst_charge(pricing, each, call.at) for each in most]
        if cases or budget.requests_per_minute:
            call.cost = None if cases else cost_of_input()
            await self.meter.admit(journal, call, cases, budget.requests_per_minute)
            length = call.output_tokens if cases else length
        try:
            call.error = CUT_OFF  # kept, with the reservation, if we are cancelled
            if state.endpoint.name == SCRIPT:
                response = self._scripted_response(name, prompt.agent, entries[-1])
            else:
                messages = as_messages(entries, name, options.images)
                async with self.meter.record_if_slow(journal, call, cost_of_input):
                    response = await self.remote(name).request(
                        prompt, messages, length, options.stream, options.start_timeout
                    )
        except Exception as error:
            fault = fault_of(error, state.endpoint)
            call.error = fault.reason.en
            if not fault.billable:
                FREE.put_on(call)
            elif not call.reserved:
                output = sizes.tokens_in(error.so_far) if isinstance(error, BrokenAnswer) else 0
                charge_for(TokenUsage(sizes.likely_tokens(prompt, entries), output)).put_on(call)
            if fault.billable and fault.unavailable and (call.reserved or call.cost != 0):
                return billed_failures.count(journal, name, fault)
            return fault
        else:
            billed_failures.forget(journal, name)
            charge_for(sizes.used_by(response, prompt, entries, length)).put_on(call)
            if response.usage.cost is not None and name not in self._config.prices:
                call.cost = float(response.usage.cost) * self._config.currency.per_usd
            unusable = fault_in(response, length, prompt.empty_is_refusal)
            call.error = unusable.reason.en if unusable else None
            return unusable or response
        finally:
            call.seconds = max(time.time() - call.at, 0)
            journal.later(self.meter.settle, journal.task, call)

    def _scripted_response(self, name: str, agent: Agent, last: Entry) -> ModelResponse:
        after = "results" if isinstance(last, InputEntry) and last.results else "message"
        text = last.text if isinstance(last, TextEntry) else ""
        text = text[last.preface :].lstrip() if isinstance(last, InputEntry) else text
        script = load_script(self._folder, name.partition("/")[2])
        after = "tool" if isinstance(last, ResultEntry) else after
        line = script.line_for(agent.id, after, text, self._config.language)
        tool_calls = [ToolCallPart(tool, arguments) for tool, arguments in line.call.items()]
        return ModelResponse([TextPart(line.say), *tool_calls], provider_name=SCRIPT)

    def state(self, name: str) -> ModelState:
        if name not in self._states:
            endpoint = self.endpoint(name)
            listed = None if endpoint.is_local else prices.listing(self._config, endpoint, name)
            pricing = prices.pricing_of(self._config, endpoint, name)
            window = listed.model.context_window if listed else None
            self._states[name] = ModelState(endpoint, pricing, window, OllamaProbe(endpoint))
        return self._states[name]

    def remote(self, name: str) -> RemoteModel:
        state = self.state(name)
        state.remote = state.remote or RemoteModel(name, state.endpoint, self.client(name))
        return state.remote

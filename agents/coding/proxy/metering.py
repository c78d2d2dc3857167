"""Serves the model calls of one turn. Each is reserved, settled and recorded like our own."""

import asyncio
import time
from dataclasses import replace
from functools import partial

from aiohttp import web

from agents.budget import billed_failures, prices
from agents.budget.meter import FREE, Charge, worst_charge
from agents.budget.prices import TokenUsage
from agents.coding.proxy.files import FileTexts
from agents.coding.proxy.relay import ProgramLeft, Relay, error_response
from agents.coding.proxy.requests import MESSAGES, Api, BadRequest, OtherModel, ProgramRequest
from agents.coding.served_turn import ServedTurn
from agents.models.errors import RateLimited, RequestRefused
from agents.models.faults import Fault, error_for, fault_of
from agents.models.pool import CUT_OFF
from agents.models.sizes import BYTES_PER_TOKEN
from crewgate.errors import RetryLater, TaskFailed
from crewgate.phrases import Phrase, Reason
from store import outages
from store.calls import Call

PURPOSE = "program"
RETRY_SECONDS = 0.5
_LONGEST_WAIT = 5.0  # for one more try, which is quicker than ending the program and resuming it
_UNSENT = Phrase(
    "the gateway refused its program's request to the model: {words}",
    "网关拒绝了其程序对模型的请求：{words}",
)


class ModelProxy:
    def __init__(self, turn: ServedTurn) -> None:
        self._turn, self._agent = turn, turn.context.agent
        self._model = self._agent.model or ""
        self._state = turn.models.state(self._model)
        self._was_parked = bool(outages.parked(turn.journal.task))
        self._counted: tuple[ProgramRequest | None, int] = None, 0  # the latest, and its tokens
        self._failure: RetryLater | TaskFailed | None = None  # after which nothing is served
        self._has_seen_tools = self._is_watched = self._is_refused = False
        self._file_texts = FileTexts()

    async def serve(self, api: Api, http: web.Request) -> web.StreamResponse:
        endpoint = self._state.endpoint
        try:
            if (api is MESSAGES) != (endpoint.api == "anthropic"):
                raise BadRequest(f"this agent's model speaks the `{endpoint.api}` API")
            request = ProgramRequest(api, await http.read(), self._model, endpoint)
        except (BadRequest, web.HTTPRequestEntityTooLarge) as error:
            words = str(error)
            is_aside = isinstance(error, OtherModel) and self._has_seen_tools
            if not (is_aside and self._is_refused):  # the provider's reason says more
                refusal = RequestRefused(_UNSENT.reason(words=Reason.quoted(words)))
                self._turn.model_failed(refusal, is_aside=is_aside)
            return error_response(400, f"crewgate: {words}")
        self._has_seen_tools |= request.has_tools
        if self._failure or not await self._turn.before_model_call():
            return error_response(400, str(self._failure or "the turn is over"))
        relay = Relay(http, request, endpoint)
        try:
            if not (fault := await self._ask_watched(relay)):
                return await relay.finish()
            failure = error_for({self._model: fault})
        except ProgramLeft:
            return await relay.finish()
        except TaskFailed as error:  # a cap, or no key
            fault, failure = None, error
        if not (fault and isinstance(failure, RequestRefused)):
            self._failure = failure
            self._turn.model_failed(failure)
            return await relay.fail(400, str(failure))
        self._is_refused = True
        self._turn.model_failed(failure, is_aside=self._is_aside(request))
        code = "context_length_exceeded" if fault.kind == "overflow" else ""
        return await relay.fail(400, relay.refusal or fault.reason.en, code)

    def _is_aside(self, request: ProgramRequest) -> bool:
        """Programs ask for titles, and for summaries of their history, beside their work."""
        return self._has_seen_tools and not request.has_tools

    def _on_progress(self, relay: Relay) -> None:
        if not self._is_aside(relay.request):
            reader, self._is_refused = relay.reader, False
            self._turn.model_progress(has_answered=reader.has_ended and not reader.calls_tools)

    def _lengths(self, asked: int | None) -> list[int]:
        """The program's own limit stands, unless `max_tokens` is set or a cap cannot pay for it."""
        state, agent = self._state, self._agent
        ours = agent.answer_lengths(state.longest_answer)
        if asked is None:
            return ours
        if "max_tokens" in agent.model_fields_set or state.longest_answer:
            asked = min(asked, ours[0])
        return [asked, *(each for each in ours if each < asked)]

    async def _ask_watched(self, relay: Relay) -> Fault | None:
        """The chat is told of a slow model. The turn can time one call at once."""
        if self._is_watched or not relay.request.has_tools:
            return await self._ask(relay)
        self._is_watched = True
        try:
            async with self._turn.journal.during_model_call():
                return await self._ask(relay)
        finally:
            self._is_watched = False

    async def _ask(self, relay: Relay) -> Fault | None:
        lengths, may_retry = self._lengths(relay.request.limit), True
        fault, is_too_long = None, False
        while not (barred := billed_failures.barred(self._turn.journal.task, self._model)):
            try:
                fault = await self._call(relay, lengths)
            except RateLimited as error:
                await asyncio.sleep(error.wait or RETRY_SECONDS)
                continue
            if not fault and is_too_long:
                self._state.longest_answer = lengths[0]
            if not fault or fault.billable or relay.has_sent:
                return fault
            if lengths[1:] and fault.kind == "permanent" and fault.blames_length(lengths[0]):
                lengths, is_too_long = lengths[1:], True
            elif may_retry and fault.kind == "transient" and fault.wait <= _LONGEST_WAIT:
                may_retry = False
                await asyncio.sleep(fault.wait or RETRY_SECONDS)
            else:
                return fault
        return barred

    async def _call(self, relay: Relay, lengths: list[int]) -> Fault | None:
        turn, model, request = self._turn, self._model, relay.request
        journal, meter, client = turn.journal, turn.models.meter, turn.models.client(model)
        call = Call(PURPOSE, model, prefix=request.prefix(), at=time.time())
        likely = await self._admit(call, request, lengths)
        limit, fault = call.output_tokens if call.reserved else lengths[0], None
        call.error = CUT_OFF  # kept, with the reservation, if the turn or the program ends it
        try:
            async with meter.record_if_slow(journal, call, partial(self._cost, call, likely)):
                await relay.run(client, limit, partial(self._on_progress, relay))
        except ProgramLeft:
            raise
        except Exception as error:
            fault = fault_of(error, self._state.endpoint)
            fault = replace(fault, billable=fault.billable or relay.reader.written > 0)
            call.error = fault.reason.en
        else:
            call.error = None
        finally:
            if fault and not fault.billable:
                FREE.put_on(call)
            elif not (call.error and call.reserved):
                self._charge(call, relay, likely, limit)
            call.seconds = max(time.time() - call.at, 0)
            journal.later(meter.settle, journal.task, call)
        if not fault:
            billed_failures.forget(journal, model)
            if self._was_parked:
                self._was_parked = False
                journal.later(outages.end, model)
        elif fault.billable and fault.unavailable and (call.reserved or call.cost != 0):
            return billed_failures.count(journal, model, fault)
        return fault

    async def _admit(self, call: Call, request: ProgramRequest, lengths: list[int]) -> TokenUsage:
        """Returns the likely input."""
        journal, meter, pricing = self._turn.journal, self._turn.models.meter, self._state.pricing
        cases, per_minute = [], self._agent.budget.requests_per_minute
        if meter.caps_for(journal.task, call, prices.is_paid(pricing)):
            await request.bound_tokens(self._file_texts)
            most = request.most_tokens(*self._counted)
            cases = [worst_charge(pricing, TokenUsage(most, each), call.at) for each in lengths]
        likely = TokenUsage(request.text_size // BYTES_PER_TOKEN)
        if cases or per_minute:
            call.cost = None if cases else self._cost(call, likely)
            await meter.admit(journal, call, cases, per_minute)
        return likely

    def _cost(self, call: Call, used: TokenUsage) -> float | None:
        return self._state.pricing.cost(used, call.at) if self._state.pricing else None

    def _charge(self, call: Call, relay: Relay, likely: TokenUsage, limit: int) -> None:
        """A server that reports no usage still charges, so that is estimated."""
        reader, config = relay.reader, self._turn.context.config
        used, written = reader.usage, min(reader.written // BYTES_PER_TOKEN + 1, limit)
        if call.error or not used.input:
            used = replace(used, input=used.input or likely.input, output=max(used.output, written))
        elif not self._is_aside(relay.request):
            # With the output, since the next request may bring its reasoning back by a short id.
            self._counted = relay.request, used.input + used.output
        Charge(used, self._cost(call, used)).put_on(call)
        if reader.dollars is not None and self._model not in config.prices:
            call.cost = reader.dollars * config.currency.per_usd

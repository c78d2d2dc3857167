"""A turn that a program takes. Like our own, it picks up wherever its journal stops."""

import hashlib
import os
from dataclasses import dataclass, replace

from acp import schema
from pydantic_ai.messages import ModelResponse, TextPart

from agents.coding import prompts
from agents.coding.call_log import add_response, open_calls
from agents.coding.home import session_home
from agents.coding.idle import IdlePrograms
from agents.coding.program import Block, Program, ProgramError, ProgramFailed
from agents.coding.supervisor import Supervisor, served_tools
from agents.compaction import compact_without_model
from agents.models.errors import RequestRefused
from agents.models.messages import response_of
from agents.tool_calls import INTERRUPTED, record_result, run_tool
from agents.tools.tool import Defer, ToolError
from agents.turn import NeedsApproval, Reply, Suspended, Turn
from crewgate.errors import TaskFailed
from crewgate.phrases import Phrase
from store.coding_sessions import SESSIONS, CodingSession
from store.journal_entries import InputEntry, ResponseEntry, of_type
from store.sql import Tx
from store.tasks import TurnPayload

_MOST_REFUSALS = 2  # then the session itself is to blame, and a new one starts from a record
_NO_ANSWER = Phrase(
    "its program, {name}, stopped without an answer ({why})",
    "其程序 {name} 没有作答就停止了（{why}）",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class CodingTurn(Turn):
    idle: IdlePrograms
    node: str

    async def run(self, *, resumed: bool) -> Reply | Suspended:
        journal = self.journal
        if not of_type(InputEntry, journal.this_turn()):
            await journal.reload()
        if waiting := await self._settle_open_calls():
            return Suspended(waiting)
        await self.steering.deliver()
        last = journal.this_turn()[-1]
        # An answer that was held back for a message, which has since been withdrawn.
        held = response_of(last) if isinstance(last, ResponseEntry) else None
        if held and not held.tool_calls and (reply := await self._reply(held, self.output_format)):
            return reply
        session = await journal.commit(self._claim_session)
        try:
            outcome = None
            while outcome is None:
                outcome = await self._run_program(session)
            return outcome
        except ToolError as error:
            raise TaskFailed(error.reason) from None
        except (RequestRefused, ProgramError):
            session.refusals += 1
            session.id = session.id if session.refusals < _MOST_REFUSALS else ""
            await journal.commit(self._store_session, session)
            raise

    def _claim_session(self, tx: Tx) -> CodingSession:
        runtime = self.context.agent.runtime
        assert runtime
        session = SESSIONS.get(tx, self.journal.history)
        if not session or session.runtime != runtime.name:
            session = CodingSession(runtime.name)
        session.node = self.node
        self._store_session(tx, session)
        return session

    def _store_session(self, tx: Tx, session: CodingSession) -> None:
        SESSIONS.put(tx, self.journal.history, session)

    async def _settle_open_calls(self) -> dict[str, Defer | NeedsApproval]:
        """Run those of ours that a person has approved. What else is open was cut off."""
        journal, ours = self.journal, served_tools(self)
        calls = open_calls(journal)
        for call in calls.others:
            await record_result(journal, call.key, INTERRUPTED, "cut_off")
        waiting: dict[str, Defer | NeedsApproval] = {}
        for call in calls.approved:
            tool = self.offer.find(call.name) if call.name in ours else None
            if tool and isinstance(call.arguments, dict):
                result = await run_tool(self.context, journal, call.key, tool, call.arguments)
                if isinstance(result, Defer):
                    waiting[call.key] = result
                else:
                    await record_result(journal, call.key, result)
        return waiting

    async def _run_program(self, session: CodingSession) -> Reply | Suspended | None:
        """None if it had to be ended midway, and a new process must go on."""
        context, tools = self.context, served_tools(self)
        program = self.idle.take(context, tools, session.id) or Program(context)
        outcome = None
        try:
            await self.idle.ended()
            outcome = await self._converse(program, session)
            return outcome
        finally:
            if isinstance(outcome, Reply) and program.is_alive:
                self.idle.keep(program, tools)
            else:
                await program.close()

    async def _converse(self, program: Program, session: CodingSession) -> Reply | Suspended | None:
        journal = self.journal
        briefs = (
            self.offer.brief,
            prompts.repository_guides(self.context),
            self.output_format.brief,
        )
        instructions = "\n\n".join(filter(None, (self.instructions, prompts.RULES, *briefs)))
        digest = hashlib.sha256(instructions.encode(errors="replace")).hexdigest()[:20]

        def note_progress(is_cut_off: bool = True) -> None:
            known = journal.entries[-1]  # it has an id by the time this is committed

            def store(tx: Tx) -> None:
                session.told, session.instructions = max(session.told, known.id), digest
                session.is_cut_off = is_cut_off
                self._store_session(tx, session)

            journal.later(store)

        supervisor = Supervisor(self, program, note_progress)
        if is_new := not program.session:
            await supervisor.watch(program.start(instructions))
        async with program.loopback.serving(supervisor):
            try:
                is_known = not is_new or await supervisor.watch(program.open_session(session.id))
            except ProgramFailed:
                if program.session or not session.id:
                    raise
                session.id = ""  # what it stored ends or hangs it, and would do so in every turn
                return None
            if not is_known:
                session.id, session.told, session.refusals = program.session, 0, 0
                session.instructions = digest if program.plan.has_instructions else ""
                await journal.commit(self._store_session, replace(session))
            while program.is_alive or is_new:
                is_new = False
                news = "" if session.instructions == digest else instructions
                reason = await supervisor.prompt(await self._blocks(program, session, news))
                session.is_cut_off, session.refusals = False, 0
                journal.later(self._store_session, session)
                if supervisor.waiting:
                    return Suspended(supervisor.waiting)
                if reason is None:
                    await self._settle_open_calls()
                    await self.steering.deliver()
                    continue
                response = _answer(program, supervisor, reason)
                add_response(journal, self.context.agent.model or "", response)
                note_progress(is_cut_off=False)
                if reply := await self._reply(response, self.output_format):
                    if not self.output_format.schema and not TurnPayload.of(journal.task).speaks:
                        self.steering.answer(reply.text, is_last=True)
                    os.utime(session_home(self.context))
                    compact_without_model(journal)
                    return reply
        return None

    async def _blocks(self, program: Program, session: CodingSession, news: str) -> list[Block]:
        await self.journal.flush()
        text = prompts.prompt_text(self.journal, session, news)
        blocks: list[Block] = [schema.TextContentBlock(type="text", text=text)]
        if program.takes_images:
            untold = prompts.untold(self.journal, session)
            blocks += await prompts.prompt_images(untold, self.context.folder)
        return blocks


def _answer(program: Program, supervisor: Supervisor, reason: str) -> ModelResponse:
    text = supervisor.text.strip() or "\n\n".join(dict.fromkeys(supervisor.said))
    if not text or reason in ("cancelled", "max_turn_requests"):
        raise ProgramFailed(_NO_ANSWER.reason(name=program.name, why=f"`{reason}`"))
    parts = [TextPart(text.encode(errors="replace").decode())]
    return ModelResponse(parts, finish_reason="length" if reason == "max_tokens" else "stop")

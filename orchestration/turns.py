"""Runs the task in which an agent answers: begins each turn, and acts on how it ends."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from agents.journal import Journal
from agents.memory.references import condense
from agents.silence import without_silence
from agents.tools.tool import Defer, ToolContext
from agents.turn import NeedsApproval, Reply, Suspended, Turn
from crewgate.errors import TaskFailed
from crewgate.phrases import Phrase, Reason
from orchestration import agent_pause, parking, questions, steering, turn_input
from orchestration.chat_models import CHAT_MODELS, agent_of, usable
from orchestration.crew import Crew, MakeTurn, Work
from orchestration.failures import fail, give_up, notify
from orchestration.handoffs import post_reply
from orchestration.payloads import QuestionPayload
from orchestration.situation import time_after_waiting
from orchestration.stopped_replies import keep_if_stopped
from orchestration.unanswered import run_insisting, tell_if_unanswered
from orchestration.wait_notices import SlowModel
from orchestration.workflows.notices import report_pause
from store import allowances, journal, kv, tasks
from store.engine import Store
from store.journal_entries import ApprovedEntry, Entry, ResultEntry
from store.sql import Tx
from store.tasks import Payload, Task, TurnPayload

_OUT_OF_TURNS = Phrase(
    "Paused: request {request} has used its {turns} turns. Send /continue for more, or /stop.",
    "已暂停：请求 {request} 已用完 {turns} 轮。发送 /continue 继续，或 /stop 结束。",
)
_AGENT_STOPPED = Phrase(
    "{who} is stopped, and will answer once started again (request {request}).",
    "{who} 已停用，重新启用后会回复（请求 {request}）。",
)


def begin_turn(tx: Tx, crew: Crew, task: Task) -> Work | None:
    if task.agent not in crew.config.by_id:
        return fail(
            tx,
            crew,
            task,
            Reason("this agent is no longer in crewgate.yaml", "crewgate.yaml 中已没有这位成员"),
        )
    around = [] if task.mid_turn else tasks.around(tx, task)
    if steering.hold_for_work(tx, crew, task, around):
        return None
    stopped_at, model = kv.get_both(tx, agent_pause.STOPPED, task.agent, CHAT_MODELS, task.room)
    if task.attempt.model != (model := usable(crew, model)):
        task.attempt.model = model
        tasks.save(tx, task)
    if stopped_at is not None and agent_pause.is_stopped(tx, task.agent):
        who = crew.config.label_of(task.agent)
        notify(tx, task, crew.say(_AGENT_STOPPED, who=who, request=task.request))
        return tasks.wait(tx, task, "agent")
    if (verdict := parking.may_ask(tx, crew, task)) is not True:
        return give_up(tx, crew, task, verdict) if verdict else None
    if not task.mid_turn and not allowances.use_turn(tx, task):
        if allowances.pause(tx, task):
            turns = crew.config.limits.turns_per_request
            notify(tx, task, crew.say(_OUT_OF_TURNS, request=task.request, turns=turns))
            report_pause(tx, crew, task)
        return None

    entries = journal.load(tx, task.history)
    ended = tasks.collect(tx, task) if task.turn else []
    if resumed := bool(task.mid_turn):
        added = [_call_outcome(tx, crew, task, child) for child in ended]
    else:
        task.turn, task.mid_turn = task.turn + 1, 1
        results = [] if task.attempt.afresh else ended
        task.attempt.afresh = False
        added = [opening := turn_input.opening_input(tx, crew, task, entries, results, around)]
        if warning := steering.out_of_reach(crew, task, around):
            opening.text += f"\n\n{warning}"
        opening.text += crew.toolbox.remarks(crew.config.by_id[task.agent], opening.text)
        tasks.save(tx, task)
    for entry in added:
        entry.task, entry.turn = task.id, task.turn
        journal.add(tx, task.history, entry)
    return partial(_run, crew, task, entries + added, resumed)


def _call_outcome(tx: Tx, crew: Crew, task: Task, child: Task) -> Entry:
    """The journal entry that answers the tool call which waited for this child."""
    payload = Payload.of(child)
    call = payload.call
    if payload.confirms and questions.is_approval(child):
        return ApprovedEntry(call)
    reader, text = crew.config.by_id[task.agent], turn_input.outcome_text(child)
    time = time_after_waiting(crew.config, task, child, tx.now)
    text = text if payload.uncut else condense(tx, reader, task.origin.scope, text)
    images = QuestionPayload.of(child).images if child.kind == questions.QUESTION else ()
    return ResultEntry(time + text, images, call=call)


async def _run(crew: Crew, task: Task, entries: list[Entry], resumed: bool, store: Store) -> None:
    task_journal = Journal(store, task, entries)
    inbox = steering.TurnSteering(crew, task_journal)
    has_runtime = crew.config.by_id[task.agent].runtime
    async with crew.coding_turn(crew, task) if has_runtime else nullcontext(Turn) as make_turn:
        if make_turn is None:
            return
        outcome, slot = await _take_turn(crew, make_turn, task_journal, inbox, resumed)
    if isinstance(outcome, Suspended):
        await task_journal.commit(_suspend, crew, task, outcome.calls)
    else:
        await task_journal.commit(_finish_unless_corrected, crew, task, outcome, slot, inbox)


async def _take_turn(
    crew: Crew,
    make_turn: MakeTurn,
    task_journal: Journal,
    inbox: steering.TurnSteering,
    resumed: bool,
) -> tuple[Reply | Suspended, str]:
    """Also returns the slot of the preview that a reply should replace."""
    task, store = task_journal.task, task_journal.store
    agent = agent_of(crew, task)
    context = ToolContext(crew.config, crew.folder, agent, task, store)
    instructions = (
        f"{crew.personas[agent.id]}\n\n{turn_input.chat_instructions(crew, task)}".strip()
    )
    if resumed and not agent.runtime and (hint := steering.order_hint(task_journal)):
        instructions += f"\n\n{hint}"
    seconds = TurnPayload.of(task).timeout or agent.turn_timeout
    preview = crew.preview(task)
    watcher = SlowModel(crew, task, store, preview.watcher if preview else None)
    task_journal.during_model_call = watcher.during_model_call
    try:
        async with asyncio.timeout(seconds or None):
            offer = await crew.toolbox.offer(context)
            turn = make_turn(
                context, task_journal, crew.models, instructions, offer, inbox, watcher
            )
            outcome = await run_insisting(crew, turn, resumed=resumed)
    except TimeoutError:
        await task_journal.flush()
        retry = not agent.fallback_agent  # a stand-in is quicker than waiting as long again
        raise TaskFailed(
            Reason(f"it timed out after {seconds:g} s", f"超过 {seconds:g} 秒仍未完成"), retry=retry
        ) from None
    except asyncio.CancelledError:
        await keep_if_stopped(store, crew, task, watcher.written)
        raise
    finally:
        slot = await preview.close() if preview else ""
    return outcome, slot


def _finish_unless_corrected(
    tx: Tx, crew: Crew, task: Task, reply: Reply, slot: str, inbox: steering.TurnSteering
) -> None:
    if inbox.holds_answer(tx, reply.text):
        tasks.lanes.retry(tx, task, 0, "")
    else:
        finish_turn(tx, crew, task, reply, slot)


def _suspend(tx: Tx, crew: Crew, task: Task, calls: dict[str, Defer | NeedsApproval]) -> None:
    for key, call in calls.items():
        if isinstance(call, Defer):
            child = call.spawn(tx)
        else:
            child = questions.confirm_call(tx, crew, task, call.tool, call.arguments)
        replace(Payload.of(child), call=key, confirms=isinstance(call, NeedsApproval)).put_in(child)
        tasks.save(tx, child)
    tasks.save(tx, task)
    tasks.wait(tx, task, "children")


def finish_turn(tx: Tx, crew: Crew, task: Task, reply: Reply, slot: str) -> None:
    """Post the reply, start the teammates that it mentions, and end the task or wait for them."""
    payload = TurnPayload.of(task)
    text = without_silence(reply.text, heartbeat=payload.heartbeat)
    message, asked = None, False
    if text and payload.speaks:
        message, asked = post_reply(tx, crew, task, replace(reply, text=text), slot)
    elif not text:
        message = tell_if_unanswered(tx, crew, task)
    if asked:
        task.mid_turn = 0
        tasks.save(tx, task)
        tasks.wait(tx, task, "children")
    else:
        tasks.end(tx, task, "done", text, message)

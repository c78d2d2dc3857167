"""Tells an agent of a mention that wakes nobody, so that it does not wait for an answer."""

from agents.journal import Journal
from agents.models.omissions import TextSpan
from agents.silence import is_silence
from agents.turn import Reply, Suspended, Turn
from orchestration.crew import Crew
from store import journal
from store.journal_entries import InputEntry, RepairEntry, ResponseEntry, of_type
from store.sql import Tx
from store.tasks import Task, TurnPayload

_ANSWER_AGAIN = (
    "[Your answer was not posted. {names} would wake nobody: you can set only your teammates to "
    "work. Give your whole answer again. Do that part yourself, or say whom the person should ask. "
    "To refer to someone, write the plain name.]"
)
_WOKE_NOBODY = "[In your last answer, {names} woke nobody, and no answer will come. {why}]"
_NO_TEAMMATE = "You can set only your teammates to work."
_IS_WAITING = "An agent that waits for this work cannot be asked."


def may_wake(crew: Crew, task: Task) -> set[str]:
    """Not those who wait for this task, so that agents cannot loop."""
    return set(crew.config.teammates[task.agent]) - {task.agent, *task.origin.chain}


def _idle(crew: Crew, task: Task, text: str) -> dict[str, str]:
    """Each agent's mention as it was written. Whoever asked gets the answer, so is not one."""
    reached = {*may_wake(crew, task), task.agent, *task.origin.chain[-1:]}
    mentions = crew.router.names.mentioned_in(text)
    return {each.id: each.label for each in mentions if each.id not in reached}


async def run_checking_mentions(crew: Crew, turn: Turn, *, resumed: bool) -> Reply | Suspended:
    """Run the turn. An answer that asks an agent in vain is given back, once."""
    first = await turn.run(resumed=resumed)
    if not (isinstance(first, Reply) and (names := _asked_in_vain(crew, turn.journal, first))):
        return first
    turn.journal.add(RepairEntry(_ANSWER_AGAIN.format(names=", ".join(names)), fault="mention"))
    await turn.journal.flush()
    second = await turn.run(resumed=False)
    return first if isinstance(second, Reply) and is_silence(second.text) else second


def _asked_in_vain(crew: Crew, history: Journal, reply: Reply) -> list[str]:
    """A mention of someone who has a part in this exchange is taken for thanks or a reference."""
    task = history.task
    idle = _idle(crew, task, reply.text)
    if not idle or reply.scripted or not TurnPayload.of(task).speaks:
        return []
    entries = history.this_turn()
    steps = max((each.step for each in of_type(ResponseEntry, entries)), default=0)
    was_told = any(each.fault == "mention" for each in of_type(RepairEntry, entries))
    if was_told or steps >= crew.config.limits.steps_per_turn:
        return []
    names = crew.router.names
    spans = (TextSpan(*span) for each in of_type(InputEntry, entries) for span in each.spans)
    taking_part = {names.get(span.who) for span in spans}
    taking_part.update(task.origin.chain, (each.id for each in names.mentioned_in(task.input)))
    return [label for agent, label in idle.items() if agent not in taking_part]


def note_for_next_turn(tx: Tx, crew: Crew, task: Task, text: str) -> None:
    """For an answer that was posted. It costs no model call."""
    if idle := _idle(crew, task, text):
        why = _IS_WAITING if idle.keys() <= set(task.origin.chain) else _NO_TEAMMATE
        note = _WOKE_NOBODY.format(names=", ".join(idle.values()), why=why)
        journal.add(tx, task.history, RepairEntry(note, task=task.id, turn=task.turn))

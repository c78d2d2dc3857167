"""Finds the stopped requests that an agent has seen, so that it does not carry them out."""

from collections.abc import Sequence

from agents.compaction import openings
from store import stops, tasks, transcript
from store.history import TaskOutline
from store.journal_entries import Entry
from store.sql import Tx
from store.tasks import Payload, Task

_MOST = 200
_EXCERPT = 200


def newly_stopped(
    tx: Tx, task: Task, entries: Sequence[Entry], seen: int
) -> tuple[list[tuple[str, str]], list[int]]:
    """The asker and text of each stopped request that the agent has not been told of.

    Also returns the ids to store as told. `seen` is the last message that this turn shows.
    """
    told = next((e.stopped for e in reversed(openings(entries))), ())
    begun = {entry.task for entry in entries}
    start = transcript.start_of(task.conversation)
    lines, settled = [], []
    for row in stops.latest_stopped(tx, task.room, _MOST):
        if row.id in told:
            settled.append(row.id)
            continue
        asked = _asking_message(tx, row) if start is not None else None
        if asked and asked.id > seen and row.id not in begun:
            continue  # a later turn will show it
        settled.append(row.id)
        is_shown = asked and start is not None and asked.id > start
        if (is_shown or row.id in begun) and (stopped := tasks.get(tx, row.id)):
            who, text = (asked.name, asked.text) if asked else ("Earlier", stopped.input)
            is_asked_again = stopped.attempt.retried_as or Payload.of(stopped).step
            if not is_asked_again:
                lines.append((who, " ".join(text[:_EXCERPT].split())))
    return list(dict.fromkeys(lines)), settled


def _asking_message(tx: Tx, stopped: TaskOutline) -> transcript.Message | None:
    """For a root task, what a person wrote in the chat to ask for it."""
    if stopped.parent is not None:
        return None
    first = transcript.asking(tx, stopped.request, stopped.message)
    return first if first and first.role == "person" else None

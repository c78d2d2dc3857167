"""Finds the stopped requests that an agent has seen, so that it does not carry them out."""

from collections.abc import Sequence

from store import stops, tasks, transcript
from store.journal_entries import Entry, InputEntry
from store.sql import Row, Tx
from store.tasks import Task

_MOST = 200
_EXCERPT = 200


def newly_stopped(
    tx: Tx, task: Task, entries: Sequence[Entry], seen: int
) -> tuple[list[tuple[str, str]], list[int]]:
    """Who asked what, for each that is news to the agent; and the ids to keep as `stopped`.

    `seen` is the last of the room's messages that this turn shows.
    """
    told = next((e.stopped for e in reversed(entries) if isinstance(e, InputEntry)), ())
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
            if not stopped.data.keys() & {"retried_as", "step"}:  # these are being asked again
                lines.append((who, " ".join(text[:_EXCERPT].split())))
    return list(dict.fromkeys(lines)), settled


def _asking_message(tx: Tx, stopped: Row) -> Row | None:
    """For a root task, what a person wrote in the chat to ask for it."""
    if stopped.parent is not None:
        return None
    first = transcript.asking(tx, stopped.request, stopped.message)
    return first if first and first.role == "person" else None

"""What an agent is told at the start of a turn: what it missed, then what is asked of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agents.compaction import (
    bytes_in,
    input_token_limit,
    last_message_seen,
    messages_that_steered,
    shortened,
)
from agents.memory.digest import digest
from agents.models.omissions import PartKind, TextSpan
from agents.models.sizes import BYTES_PER_TOKEN
from orchestration.attempts import work_so_far
from orchestration.chat_models import agent_of
from orchestration.crew import Crew
from orchestration.note_scopes import note_scope
from orchestration.situation import local_time, situation_line
from orchestration.stopped_requests import newly_stopped
from store import tasks, transcript
from store.journal_entries import Entry, InputEntry
from store.sql import Tx
from store.tasks import Task, TurnPayload

MAX_MISSED = 50
_LONGEST_MISSED = 8000
_SHARES = 4  # missed messages may fill one such share of the window, and joined ones another

_STOPPED = (
    "[These were stopped. Do not carry them out or go on with them, unless you are asked again]"
)
_GROUP_RULES = (
    "People share this chat. Messages start with the speaker's name; yours must not. "
    "With nothing to add, answer only NO_REPLY."
)
_HAND_OFF_RULES = (
    "To give teammates work, write @Name and the task; answers come together. "
    "To thank or refer to one, use the plain name. Your asker needs no mention."
)


def chat_instructions(crew: Crew, task: Task) -> str:
    """Rules for the system prompt. They vary only by kind of chat, so that providers cache them."""
    config, speaks = crew.config, TurnPayload.of(task).speaks
    rules = [_GROUP_RULES] if speaks and task.origin.address.kind == "group" else []
    if teammates := [config.by_id[each] for each in config.teammates[task.agent]]:
        lines = (f"- {each.label}: {each.description}".rstrip(": ") for each in teammates)
        rules += ["Your teammates:\n" + "\n".join(lines), *([_HAND_OFF_RULES] if speaks else [])]
    return "\n\n".join(rules)


def with_speaker(name: str, text: str) -> str:
    """`name: text`, with later lines indented so that nobody can write in another's name."""
    return f"{name}: " + "\n  ".join(text.splitlines())


@dataclass(slots=True)
class _Input:
    """A text, and where each message lies in it, so that one can be left out later."""

    text: str = ""
    spans: list[TextSpan] = field(default_factory=list)

    def section(self, heading: str = "") -> None:
        self.text += ("\n\n" if self.text else "") + heading

    def add(self, kind: PartKind, text: str, who: str = "", images: int = 0) -> None:
        self.text += "\n" if self.text and not self.text.endswith("\n\n") else ""
        self.spans.append(TextSpan(kind, len(self.text), len(self.text) + len(text), who, images))
        self.text += text


def message_share(crew: Crew, task: Task) -> int:
    """The most bytes of messages to give the task's agent at once."""
    limit = input_token_limit(crew.models, agent_of(crew, task))
    return limit * BYTES_PER_TOKEN // _SHARES


def opening_input(
    tx: Tx,
    crew: Crew,
    task: Task,
    entries: list[Entry],
    results: Sequence[Task],
    around: Sequence[Task],
) -> InputEntry:
    """A turn's first entry. Messages that join this turn will end with its task."""
    share = message_share(crew, task)
    behind = [each for each in around if (each.lane, each.state) == (task.lane, "queued")]
    asking = [] if results else [task, *tasks.joined_to(tx, task)]
    while asking and behind and _joins(task, behind[0]):
        if bytes_in([each.input for each in (*asking, behind[0])]) > share:
            break
        asking.append(behind.pop(0))
        tasks.join(tx, asking[-1], task)
    given = {each.message for each in asking} | {each.reply for each in results}
    given.update(messages_that_steered(entries))
    given.update(part for each in asking for part in TurnPayload.of(each).earlier_parts)
    before = min((each.message for each in behind if each.message), default=None)
    missed, seen = _missed(tx, task, entries, given, before)

    agent, now = crew.config.by_id[task.agent], local_time(crew.config, task.origin, tx.now)
    opening = _Input(situation_line(task.origin, now))
    notes = digest(tx, crew.folder, agent, note_scope(crew.config, agent, task), entries)
    if notes.lines:
        opening.add("notes", "\n".join(notes.lines))
    preface = len(opening.text)
    if missed:
        _add_missed(opening, missed, share)
    stopped, stops_told = newly_stopped(tx, task, entries, seen)
    if stopped:
        opening.section(_STOPPED)
    for who, text in stopped:
        opening.add("remark", f"- {with_speaker(who, text)}", who)
    if missed or stopped:
        opening.section("[Now, for you]")
    if results:
        opening.section("[Answers to what you asked]")
    for child in results:
        name = crew.config.label_of(child.agent)
        opening.add("answer", with_speaker(name, outcome_text(child)), name)
    for each in asking:
        opening.section()
        kind: PartKind = "message" if each is task else "joined"
        opening.add(
            kind, each.input + work_so_far(tx, crew, each), images=len(TurnPayload.of(each).images)
        )
    images = [image for each in asking for image in TurnPayload.of(each).images]
    return InputEntry(
        opening.text,
        images,
        opening.spans,
        seen,
        f"{now:%a %Y-%m-%d}",
        stops_told,
        bool(results),
        preface=preface,
        notes=notes.shown or (),
        deleted_notes=notes.deleted or (),
    )


def _joins(task: Task, later: Task) -> bool:
    return (
        TurnPayload.of(task).joins
        and TurnPayload.of(later).joins
        and (later.kind, later.turn, later.conversation) == (task.kind, 0, task.conversation)
        and later.origin.sender == task.origin.sender
    )


def _missed(
    tx: Tx, task: Task, entries: Sequence[Entry], given: set[int | None], before: int | None
) -> tuple[list[transcript.Message], int]:
    if (start := transcript.start_of(task.conversation)) is None:
        return [], 0
    seen = last_message_seen(entries) if entries else start
    rows = transcript.spoken(tx, task.room, after=seen, before=before, most=MAX_MISSED)
    missed = [row for row in rows if row.id not in given and row.history != task.history]
    return missed, rows[-1].id if rows else seen


def _add_missed(opening: _Input, missed: Sequence[transcript.Message], most_bytes: int) -> None:
    """Long messages are shortened, and then the oldest give way."""
    texts = shortened([row.text[:_LONGEST_MISSED] for row in missed], most_bytes)
    first = next((n for n in range(len(texts)) if bytes_in(texts[n:]) <= most_bytes), len(texts))
    unshown = f", without the first {first} message(s)" if first else ""
    opening.section(f"[Said in this chat meanwhile{unshown}]")
    for row, text in zip(missed[first:], texts[first:], strict=True):
        opening.add("remark", with_speaker(row.name, text), row.name)


def outcome_text(child: Task) -> str:
    if child.state == "done":
        return child.result or "(no reply)"
    return f"({child.state}: {child.result})"

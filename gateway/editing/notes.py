"""Agents' notes, and the files of shared memories."""

import asyncio
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel, Field

from agents.memory import files
from agents.memory.notes import LONGEST_NOTE, forget, save
from crewgate.errors import CrewgateError, InputError, NotFoundError
from crewgate.phrases import Phrase, Reason
from gateway.editing.editor import TheEditor
from gateway.editing.text_files import read_file, write_file
from gateway.team.loading import Team
from gateway.web.api import Before, Body, Limit, Page
from gateway.web.dependencies import TheAdmin, TheStore, TheTeam
from gateway.web.revisions import CHANGED_MEANWHILE, FromRevision, require_revision, revision_of
from store import audit, notes
from store.sql import LAST_ID, Tx

router = APIRouter(prefix="/api/v1/settings", tags=["settings"])

_SPACE = "`conversation:ROOM`, `agent:ID` or `person:CHANNEL:ID`."
_EMPTY = Reason("The note is empty.", "笔记不能为空。")
_NO_MEMORY = Phrase("No agent shares a memory called `{name}`.", "没有名为 `{name}` 的共享记忆。")


class StoredNote(BaseModel):
    id: int
    space: str = Field(description=_SPACE)
    key: str = Field(description="It changes with the text, and so is also its revision.")
    text: str
    at: float


class InSpace(Body):
    space: str = Field(pattern=r"^(conversation|agent|person):\S", description=_SPACE)


class NoteKey(InSpace):
    key: str


class NoteChange(InSpace):
    key: str = Field("", description="The note to replace. Without it, one is added.")
    text: str = Field("", max_length=LONGEST_NOTE)


class MemoryFile(BaseModel):
    name: str
    revision: str
    text: str


class MemoryChange(FromRevision):
    text: str = Field(max_length=files.LARGEST_FILE // 4)


@router.get("/notes")
async def list_notes(
    who: TheAdmin, store: TheStore, space: str = "", before: Before = 0, limit: Limit = 30
) -> Page[StoredNote]:
    """The notes of one space, or of all."""
    rows = await store.read(notes.page, space, before or LAST_ID, limit + 1, LONGEST_NOTE)
    return Page[StoredNote].of(rows, limit, lambda row: StoredNote(**row._asdict()))


def _drop(tx: Tx, space: str, key: str) -> None:
    notes.lock(tx, space)
    if not (note := notes.by_key(tx, space, key)):
        raise CrewgateError(CHANGED_MEANWHILE)
    forget(tx, note)


@router.post("/notes", status_code=204)
async def save_note(given: NoteChange, who: TheAdmin, store: TheStore) -> None:
    """Add a note, or replace one."""
    if not (text := given.text.strip()):
        raise InputError(_EMPTY)

    def write(tx: Tx) -> None:
        if given.key:
            _drop(tx, given.space, given.key)
        save(tx, given.space, text)
        audit.record(tx, who.name, "note.edit" if given.key else "note.add", given.space)

    await store.run(write)


@router.post("/notes/remove", status_code=204)
async def remove_note(given: NoteKey, who: TheAdmin, store: TheStore) -> None:
    """A conversation that has shown the note keeps its words until /new."""

    def remove(tx: Tx) -> None:
        _drop(tx, given.space, given.key)
        audit.record(tx, who.name, "note.remove", given.space)

    await store.run(remove)


def memory_names(team: Team) -> list[str]:
    return sorted({name for agent in team.config.agents for name in agent.shared_memory})


def _memory_path(team: Team, name: str) -> Path:
    if name not in memory_names(team):
        raise NotFoundError(_NO_MEMORY.reason(name=name))
    return files.shared_file(team.folder.path, name)


@router.get("/memories/{name}")
async def memory_file(name: str, team: TheTeam) -> MemoryFile:
    """A shared memory's file."""
    text = await asyncio.to_thread(read_file, _memory_path(team, name))
    return MemoryFile(name=name, revision=revision_of(text), text=text)


@router.post("/memories/{name}")
async def save_memory(name: str, given: MemoryChange, editor: TheEditor) -> MemoryFile:
    """Replace it, unless a person or an agent has added to it meanwhile."""
    path = _memory_path(editor.team, name)

    def write() -> None:
        with files.writing_lock(editor.folder.path):
            require_revision(given.revision, revision_of(read_file(path)))
            write_file(path, given.text)

    await editor.save(write, "note.edit", f"memory/{path.name}")
    return await memory_file(name, editor.team)

"""Shared memories, and the team context under the name `context`."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel, Field, JsonValue

from agents.memory import files
from agents.memory.config import CONTEXT, memory_name
from agents.memory.notes import LONGEST_NOTE
from agents.memory.search import search
from agents.memory.values import shared_values
from crewgate.errors import InputError
from crewgate.phrases import Reason
from gateway.web.api import Body
from gateway.web.dependencies import TheStore, TheTeam

router = APIRouter(prefix="/api/v1/memory/{name}", tags=["memory"])


async def _valid_name(name: str) -> str:
    try:
        return memory_name(name)
    except ValueError as error:
        raise InputError(str(error)) from None


Name = Annotated[str, Depends(_valid_name)]


class Value(Body):
    key: str
    value: JsonValue = Field(description="Null removes the key.")


class Stored(BaseModel):
    ref: str


class Note(Body):
    text: str = Field(pattern=r"\S", max_length=LONGEST_NOTE)


@router.get("/values")
async def all_values(memory: Name, store: TheStore, team: TheTeam) -> dict[str, Any]:
    """Every key, with its value."""
    return await store.read(shared_values(team.config.context, memory).all)


@router.get("/value")
async def get_value(memory: Name, key: str, store: TheStore, team: TheTeam) -> dict[str, Any]:
    """The `key` and its `value`, which is null if it has none."""
    values = shared_values(team.config.context, memory)
    return {"key": key, "value": await store.run(values.get, key)}


@router.put("/value")
async def put_value(memory: Name, given: Value, store: TheStore, team: TheTeam) -> Stored:
    """Store a value. An agent reads its `ref` with `memory_get`."""
    values = shared_values(team.config.context, memory)
    await store.run(values.put, given.key, given.value)
    return Stored(ref=f"{files.SHARED}{memory}/{given.key}")


@router.get("/notes")
async def read_notes(memory: Name, team: TheTeam) -> str:
    """The memory's file."""
    return await asyncio.to_thread(files.text_of, files.shared_file(team.folder.path, memory))


@router.post("/notes", status_code=204)
async def add_note(memory: Name, note: Note, team: TheTeam) -> None:
    """Add a note to the memory's file."""
    if memory == CONTEXT:
        raise InputError(
            Reason(
                "The team context holds values, not notes.", "团队上下文保存的是键值，不是笔记。"
            )
        )
    await asyncio.to_thread(files.append, team.folder.path, memory, note.text)


@router.get("/search")
async def search_notes(
    memory: Name, query: Annotated[str, Query(max_length=1000)], store: TheStore, team: TheTeam
) -> list[str]:
    """The notes that match best."""
    path = files.shared_file(team.folder.path, memory)
    hits = await store.read(search, (), {memory: path} if path.is_file() else {}, query)
    return [hit.text for hit in hits]

"""The tools of `group:memory`. What a call may touch comes from its task, never from the model."""

import asyncio
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator

from agents.memory import files, notes
from agents.memory.config import CONTEXT
from agents.memory.search import search
from agents.memory.values import Values, as_text, shared_values
from agents.tools.tool import Commit, Tool, ToolContext, ToolError, Toolset, make_tool
from crewgate.errors import InputError
from store.sql import Tx

PAGE = 12_000
_MAX_KEYS = 100


def _spaces(context: ToolContext) -> tuple[str, ...]:
    return notes.spaces_of(context.agent, context.task.origin.scope)


def _require_shared(context: ToolContext, name: str) -> None:
    if name not in (known := context.agent.shared_memory):
        choice = f"Yours: {', '.join(known)}." if known else "Leave `shared` out."
        raise ToolError(f"you have no shared memory `{name}`. {choice}")


def _values(context: ToolContext, shared: str) -> list[Values]:
    if not shared:
        return list(map(Values, _spaces(context)))
    if shared != CONTEXT:
        _require_shared(context, shared)
    return [shared_values(context.config.context, shared)]


def _page(text: str, offset: int, reference: str) -> str:
    offset = max(offset, 0)
    if (end := offset + PAGE) >= len(text):
        return text[offset:] or "(empty)"
    more = f"{len(text) - end} more characters: memory_get {reference} with offset={end}"
    return f"{text[offset:end]}\n[{more}]"


async def memory_save(
    context: ToolContext, text: str, shared: str = "", replaces: str = ""
) -> Commit | str:
    """Save a note for later. `replaces`: the ref of one to drop."""
    if len(text := text.strip()) > notes.LONGEST_NOTE:
        raise ToolError(f"a note holds at most {notes.LONGEST_NOTE} characters; write a file.")
    if not (text or replaces):
        raise ToolError("`text` is empty.")
    if shared:
        _require_shared(context, shared)
        if replaces:
            raise ToolError("only people remove notes from a shared memory; add a correction.")
        try:
            await asyncio.to_thread(files.append, context.folder, shared, text)
        except InputError as error:
            raise ToolError(str(error)) from None
        return f"Saved in {files.SHARED}{shared}"

    def change(tx: Tx) -> str:
        spaces = _spaces(context)
        if replaces:
            if not (old := notes.find(tx, spaces, replaces)):
                raise ToolError(f"there is no note {replaces}.")
            notes.forget(tx, old)
        return f"Saved as {notes.save(tx, spaces[0], text)}" if text else "Dropped."

    return Commit(change)


async def memory_search(context: ToolContext, query: str) -> str:
    """Search saved notes by keywords."""
    hits = await context.store.read(
        lambda tx: search(
            tx, _spaces(context), files.files_of(context.folder, context.agent), query[:1000]
        )
    )
    zone = ZoneInfo(context.config.timezone)
    days = (f" ({datetime.fromtimestamp(hit.at, zone):%Y-%m-%d})" if hit.at else "" for hit in hits)
    found = (f"{hit.reference}{day}\n{hit.text}" for hit, day in zip(hits, days, strict=True))
    return "\n\n".join(found) or "Nothing found."


async def memory_get(context: ToolContext, ref: str, offset: int = 0) -> str:
    """Read a memory:// ref."""
    ref = ref.strip()

    def read(tx: Tx) -> str | None:
        if path := files.files_of(context.folder, context.agent).get(ref):
            return files.text_of(path)
        if ref.startswith(files.SHARED):
            name, _, key = ref.removeprefix(files.SHARED).partition("/")
            value = _values(context, name or "?")[0].get(tx, key) if key else None
            return None if value is None else as_text(value)
        note = notes.find(tx, _spaces(context), ref)
        return note.text if note else None

    if (text := await context.store.read(read)) is None:
        raise ToolError(f"there is nothing at {ref[:300]} for this conversation.")
    return _page(text, offset, ref)


async def kv_get(context: ToolContext, key: str, shared: str = "") -> Commit:
    """Read a stored value."""
    stores = _values(context, shared)

    def read(tx: Tx) -> str:
        for store in stores:
            if (value := store.get(tx, key)) is None:
                continue
            if len(text := as_text(value)) <= PAGE:
                return text or '""'
            return _page(text, 0, notes.save(tx, _spaces(context)[-1], text))
        keys = [key for store in stores for key in store.all(tx)][:_MAX_KEYS]
        return f"Not set. Keys: {', '.join(keys) or 'none'}."

    return Commit(read)


async def kv_set(
    context: ToolContext,
    key: str,
    value: Annotated[str, BeforeValidator(lambda raw: "" if raw is None else as_text(raw))],
    shared: str = "",
) -> Commit:
    """Store a value; an empty one removes the key."""
    if shared == CONTEXT and context.agent.id not in (writers := context.config.context.writers):
        raise ToolError(f"only {', '.join(writers) or 'people'} may change the team context.")
    store = _values(context, shared)[0]

    def change(tx: Tx) -> str:
        try:
            store.put(tx, key, value or None)
        except InputError as error:
            raise ToolError(str(error)) from None
        return "Stored." if value else "Removed."

    return Commit(change)


@cache
def memory_tools() -> dict[str, Tool]:
    functions = (memory_save, memory_search, memory_get, kv_get, kv_set)
    return {each.__name__: make_tool(each, "group:memory", repeatable=True) for each in functions}


class MemoryTools(Toolset):
    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        return tuple(memory_tools().values())

    async def brief(self, context: ToolContext, offered: Collection[str]) -> str:
        agent, team, lines = context.agent, context.config.context, []
        if agent.shared_memory and any(name in offered for name in memory_tools()):
            lines.append(
                f"Shared memories: {', '.join(agent.shared_memory)}. Name one as `shared` in the "
                "memory tools to share with other agents and chats; keep private matters out."
            )
        if team.values or team.writers:
            values = await context.store.run(shared_values(team, CONTEXT).all)
            lines.append(f"Team context: {as_text(values)}")
            if agent.id in team.writers and "kv_set" in offered:
                lines.append(
                    'Every agent in every chat reads it. Change it: kv_set, shared="context".'
                )
        return "\n".join(lines)

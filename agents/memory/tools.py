"""The tools of `group:memory`. What a call may touch comes from its task, never from the model."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, WithJsonSchema

from agents.config import Agent
from agents.memory import files, lookalikes, notes, privacy
from agents.memory.config import CONTEXT
from agents.memory.search import search
from agents.memory.values import Values, as_text, shared_values
from agents.shared_turns import not_in_this_turn, others_who_joined
from agents.tools.tool import Call, Commit, Result, Tool, ToolContext, ToolError, Toolset, make_tool
from crewgate.errors import InputError
from store.notes import Note
from store.sql import Tx
from store.tasks import Origin, Task

PAGE = 12_000
_MAX_KEYS = 100
_PERSONAL = "`personal`: private, about the speaker."
_IN_ALL_CHATS = (
    "Everyone who talks to you is shown it, groups too. If it is about the speaker, save it again "
    "with `personal` and `replaces`."
)
_FOLLOWS = "for this person's direct chats with every agent."
_SAVED_ELSEWHERE = (
    "Saved for the speaker's direct chats with agents. It will not be shown in this chat; tell "
    "them so."
)

OptionalFlag = Annotated[bool | None, WithJsonSchema({"type": "boolean"})]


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


def _is_personal(context: ToolContext, scope: notes.NoteScope, replaced: Note | None) -> bool:
    """For a model that does not say. What is saved in a direct chat is its person's."""
    if replaced:
        return replaced.space in scope.personal
    return bool(scope.personal) and context.agent.memory != "agent"


def _require_one_speaker(tx: Tx, context: ToolContext) -> None:
    """A personal note goes to whoever began the turn, so it must not be about one who joined it."""
    if others_who_joined(tx, context.task):
        why = "several people spoke in this turn. Whoever began it can tell you in a direct chat."
        raise not_in_this_turn(tx, context, why)


async def kv_get(context: ToolContext, key: str, shared: str = "") -> Commit:
    """Read a kv_set value."""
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
    """Keep exact text; empty deletes."""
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


class MemoryTools(Toolset):
    def __init__(
        self,
        scope_of: Callable[[Agent, Task], notes.NoteScope],
        personal_spaces: Callable[[Origin], tuple[str, ...]],
    ) -> None:
        self._scope_of, self._personal_spaces = scope_of, personal_spaces
        functions = (self.memory_save, self.memory_search, self.memory_get, kv_get, kv_set)
        self._tools = [make_tool(each, "group:memory", repeatable=True) for each in functions]
        plain = self._tools[0]
        self._save_for_people = replace(plain, description=f"{plain.description} {_PERSONAL}")

    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        agent, team = context.agent, context.config.context
        save, search, get, get_value, set_value = self._tools
        for_people = self._scope_of(agent, context.task).offers_personal
        save = self._save_for_people if for_people else save.without("personal")
        if not agent.shared_memory:
            save = save.without("shared")
            get_value = get_value if team.values or team.writers else get_value.without("shared")
            set_value = set_value if agent.id in team.writers else set_value.without("shared")
        return save, search, get, get_value, set_value

    async def run_call(
        self, context: ToolContext, tool: Tool, arguments: dict[str, Any], run: Call
    ) -> Result:
        task = context.task
        spaces = self._personal_spaces(task.origin) if privacy.may_know_notes(task) else ()
        if spaces and privacy.reaches_others(context, tool, arguments):
            await context.store.read(
                privacy.refuse_repeated_notes, context, spaces, tool, arguments
            )
        if tool.name in lookalikes.NAMED_IN:
            return await lookalikes.run_with_warning(context, tool, arguments, run)
        return await run()

    async def brief(self, context: ToolContext, offered: Collection[str]) -> str:
        agent, team, lines = context.agent, context.config.context, []
        if agent.shared_memory and any(tool.name in offered for tool in self._tools):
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

    async def memory_save(
        self,
        context: ToolContext,
        text: str,
        shared: str = "",
        replaces: str = "",
        personal: OptionalFlag = None,
    ) -> Commit | str:
        """When asked to remember. `replaces`: a ref to drop."""
        if len(text := text.strip()) > notes.LONGEST_NOTE:
            raise ToolError(f"a note holds at most {notes.LONGEST_NOTE} characters; write a file.")
        if not (text or replaces):
            raise ToolError("`text` is empty.")
        if shared:
            _require_shared(context, shared)
            if personal:
                raise ToolError("a personal note is never shared. Leave `shared` out.")
            if replaces:
                raise ToolError("only people remove notes from a shared memory; add a correction.")
            try:
                await asyncio.to_thread(files.append, context.folder, shared, text)
            except InputError as error:
                raise ToolError(str(error)) from None
            return f"Saved in {files.SHARED}{shared}"

        scope = self._scope_of(context.agent, context.task)
        if personal and not scope.saves_personal_to:
            raise ToolError("no known person is speaking to you here. Leave `personal` out.")

        def change(tx: Tx) -> str:
            old = notes.find(tx, scope.readable, replaces) if replaces else None
            if replaces and not old:
                raise ToolError(f"there is no note {replaces[:300]}.")
            is_personal = _is_personal(context, scope, old) if personal is None else personal
            if is_personal and not scope.personal:
                _require_one_speaker(tx, context)
            if old:
                notes.forget(tx, old)
            if not text:
                return "Dropped."
            if not is_personal:
                saved = f"Saved as {notes.save(tx, scope.spaces[0], text)}"
                unmeant = personal is None and scope.personal and context.agent.memory == "agent"
                return f"{saved} {_IN_ALL_CHATS}" if unmeant else saved
            reference = notes.save(tx, scope.saves_personal_to, text)
            return f"Saved as {reference} {_FOLLOWS}" if scope.personal else _SAVED_ELSEWHERE

        return Commit(change)

    async def memory_search(self, context: ToolContext, query: str) -> str:
        """Search notes before saying you don't know."""
        spaces = self._scope_of(context.agent, context.task).readable
        hits = await context.store.read(
            lambda tx: search(
                tx, spaces, files.files_of(context.folder, context.agent), query[:1000]
            )
        )
        zone = ZoneInfo(context.config.timezone)
        days = (
            f" ({datetime.fromtimestamp(hit.at, zone):%Y-%m-%d})" if hit.at else "" for hit in hits
        )
        found = (f"{hit.reference}{day}\n{hit.text}" for hit, day in zip(hits, days, strict=True))
        return "\n\n".join(found) or "Nothing found."

    async def memory_get(self, context: ToolContext, ref: str, offset: int = 0) -> str:
        """Read a memory:// ref."""
        ref, spaces = ref.strip(), self._scope_of(context.agent, context.task).readable

        def read(tx: Tx) -> str | None:
            if path := files.files_of(context.folder, context.agent).get(ref):
                return files.text_of(path)
            if ref.startswith(files.SHARED):
                name, _, key = ref.removeprefix(files.SHARED).partition("/")
                value = _values(context, name or "?")[0].get(tx, key) if key else None
                return None if value is None else as_text(value)
            note = notes.find(tx, spaces, ref)
            return note.text if note else None

        if (text := await context.store.read(read)) is None:
            raise ToolError(f"there is nothing at {ref[:300]} for this conversation.")
        return _page(text, offset, ref)

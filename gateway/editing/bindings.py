"""Adds, changes, moves and removes bindings. They go by number, so the list has one revision."""

import asyncio
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from crewgate.errors import NotFoundError
from crewgate.phrases import Phrase
from gateway.editing.editor import Editor, TheEditor
from gateway.editing.entries import (
    SettingChanges,
    Settings,
    change_settings,
    described,
    settings_of,
)
from gateway.team.editing import edit_values
from gateway.team.yaml_changes import list_at
from gateway.web.revisions import FromRevision, require_revision, revision_of
from routing.config import Match
from store.audit import Action

router = APIRouter(prefix="/api/v1/settings/bindings", tags=["settings"])

NAMES = ("agent", "llm.router", "llm.among", *(f"match.{key}" for key in Match.model_fields))
_UNKNOWN = Phrase("There is no binding {number}.", "没有第 {number} 条绑定。")


class BindingList(BaseModel):
    revision: str
    items: list[Settings] = Field(description="In the file's order. The first is number 1.")


class BindingChange(FromRevision):
    settings: SettingChanges = {}


class BindingMove(FromRevision):
    to: int = Field(ge=1, description="Its new number.")


def _read(data: Any) -> BindingList:
    items = [settings_of(each, NAMES) for each in list_at(dict(data), "bindings")]
    return BindingList(revision=revision_of(items), items=items)


async def _save(
    editor: Editor,
    revision: str,
    number: int | None,
    edit: Callable[[list[Any]], object],
    action: Action,
    changed: Settings,
) -> BindingList:
    def change(data: Any) -> None:
        require_revision(revision, _read(data).revision)
        entries = list_at(data, "bindings")
        if number is not None and not 0 < number <= len(entries):
            raise NotFoundError(_UNKNOWN.reason(number=number))
        edit(entries)
        if not entries:
            del data["bindings"]

    before = (await bindings(editor)).items
    was = before[number - 1] if number and 0 < number <= len(before) else {}
    detail = described({key: value for key, value in (was | changed).items() if value})
    subject = f"#{number or len(before) + 1}"
    await editor.save(lambda: edit_values(editor.folder, change), action, subject, detail)
    return await bindings(editor)


@router.get("")
async def bindings(editor: TheEditor) -> BindingList:
    """The bindings, as crewgate.yaml has them."""
    return _read(await asyncio.to_thread(editor.typed_config))


@router.post("")
async def add_binding(given: BindingChange, editor: TheEditor) -> BindingList:
    """Add one at the end."""

    def append(entries: list[Any]) -> None:
        entries.append({})
        change_settings(entries[-1], given.settings, NAMES)

    return await _save(editor, given.revision, None, append, "binding.add", given.settings)


@router.post("/{number}")
async def change_binding(number: int, given: BindingChange, editor: TheEditor) -> BindingList:
    """Change what it matches, or who answers."""

    def edit(entries: list[Any]) -> None:
        change_settings(entries[number - 1], given.settings, NAMES)

    return await _save(editor, given.revision, number, edit, "binding.edit", given.settings)


@router.post("/{number}/move")
async def move_binding(number: int, given: BindingMove, editor: TheEditor) -> BindingList:
    """Of two bindings that are equally specific, the earlier wins."""

    def move(entries: list[Any]) -> None:
        entries.insert(min(given.to, len(entries)) - 1, entries.pop(number - 1))

    return await _save(editor, given.revision, number, move, "binding.move", {"to": given.to})


@router.post("/{number}/remove")
async def remove_binding(number: int, given: FromRevision, editor: TheEditor) -> BindingList:
    """Remove it. Those after it move up a number."""
    return await _save(
        editor, given.revision, number, lambda each: each.pop(number - 1), "binding.remove", {}
    )

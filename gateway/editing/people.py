"""Adds, changes and removes the entries of `people`."""

import asyncio
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from channels import channel_names
from crewgate.errors import NotFoundError
from crewgate.phrases import Phrase
from gateway.core.credentials import end_those_of_removed
from gateway.editing.editor import TheEditor
from gateway.editing.entries import (
    SettingChanges,
    Settings,
    change_settings,
    described,
    settings_of,
)
from gateway.team.editing import edit_values
from gateway.team.yaml_changes import list_at
from gateway.web.api import Body
from gateway.web.revisions import FromRevision, require_revision, revision_of
from routing.config import PERSON_KEYS

router = APIRouter(prefix="/api/v1/settings/people", tags=["settings"])

_UNKNOWN = Phrase("Nobody in `people` is called `{name}`.", "`people` 中没有叫 `{name}` 的人。")


class PersonSettings(BaseModel):
    name: str
    revision: str
    settings: Settings = Field(description="Its keys in crewgate.yaml, with ids by channel.")


class NewPerson(Body):
    settings: SettingChanges = {}


class PersonRevision(FromRevision):
    name: str


class PersonChange(PersonRevision):
    settings: SettingChanges = {}


def _names() -> list[str]:
    return [*PERSON_KEYS, *channel_names(), "gitea"]


def _read(entry: dict[str, Any]) -> PersonSettings:
    settings = settings_of(entry, list(dict.fromkeys((*PERSON_KEYS, *entry))))
    name = str(entry.get("name"))
    return PersonSettings(name=name, revision=revision_of(settings), settings=settings)


def _unchanged_entry(data: Any, given: PersonRevision) -> dict[str, Any]:
    entries: list[dict[str, Any]] = list_at(data, "people")
    for entry in entries:
        if (found := _read(entry)).name == given.name:
            require_revision(given.revision, found.revision)
            return entry
    raise NotFoundError(_UNKNOWN.reason(name=given.name))


@router.get("")
async def people(editor: TheEditor) -> list[PersonSettings]:
    """Those in crewgate.yaml. People admitted by a code are under /pairing."""
    return [*map(_read, list_at(await asyncio.to_thread(editor.typed_config), "people"))]


@router.post("", status_code=204)
async def add_person(given: NewPerson, editor: TheEditor) -> None:
    """Add a person: `name`, and their id on each channel."""

    def change(data: Any) -> None:
        change_settings(entry := dict[str, Any](), given.settings, _names())
        list_at(data, "people").append(entry)

    name, detail = str(given.settings.get("name")), described(given.settings)
    await editor.save(lambda: edit_values(editor.folder, change), "person.add", name, detail)


@router.post("/change", status_code=204)
async def change_person(given: PersonChange, editor: TheEditor) -> None:
    """A change of role applies at once. A new name ends their sessions and tokens."""

    def change(data: Any) -> None:
        entry = _unchanged_entry(data, given)
        change_settings(entry, given.settings, [*_names(), *entry])

    detail = described(given.settings)
    await editor.save(lambda: edit_values(editor.folder, change), "person.edit", given.name, detail)
    await editor.store.run(end_those_of_removed, editor.team)


@router.post("/remove", status_code=204)
async def remove_person(given: PersonRevision, editor: TheEditor) -> None:
    """Their sessions and tokens end for good."""

    def change(data: Any) -> None:
        entry = _unchanged_entry(data, given)
        data["people"].remove(entry)
        if not data["people"]:
            del data["people"]

    await editor.save(lambda: edit_values(editor.folder, change), "person.remove", given.name)
    await editor.store.run(end_those_of_removed, editor.team)

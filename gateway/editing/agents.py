"""Adds, changes and removes agents."""

import asyncio
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from agents.persona import soul_file
from crewgate.errors import InputError, NotFoundError
from crewgate.phrases import Phrase, Reason
from gateway.editing.editor import Editor, TheEditor
from gateway.editing.entries import SettingChanges, Settings, change_settings, settings_of
from gateway.editing.text_files import read_file, write_file
from gateway.team.editing import edit_values
from gateway.team.new_agent import add_agent
from gateway.team.yaml_changes import list_at
from gateway.web.api import Body
from gateway.web.revisions import FromRevision, require_revision, revision_of

router = APIRouter(prefix="/api/v1/settings/agents", tags=["settings"])

# Not `env`, `sandbox`, `workspace` or `runtime`: each decides which secrets are within reach.
NAMES = (
    *("name", "description", "aliases", "default", "prompt", "model", "fallbacks", "talks_to"),
    *("tools.allow", "tools.deny", "confirm", "commands", "paths", "repos", "shared_memory"),
    *("budget.per_task", "budget.daily", "budget.daily_tokens", "budget.requests_per_minute"),
    "heartbeat.every",
)
_UNKNOWN = Phrase("No agent has the id `{id}`.", "没有 id 为 `{id}` 的成员。")
_LAST = Reason("A team needs at least one agent.", "团队至少要有一位成员。")


class AgentSettings(BaseModel):
    id: str
    revision: str
    persona: str = Field(description="Its SOUL.md.")
    settings: Settings = Field(description="As crewgate.yaml has them. Null: the default applies.")


class NewAgent(Body):
    id: str = Field(max_length=64)
    name: str = ""
    description: str = ""


class AgentChange(FromRevision):
    persona: str | None = Field(None, max_length=1_000_000)
    settings: SettingChanges = {}


def _entry(data: Any, agent: str) -> dict[str, Any]:
    for entry in list_at(data, "agents"):
        if isinstance(entry, dict) and str(entry.get("id")) == agent:
            return entry
    raise NotFoundError(_UNKNOWN.reason(id=agent))


def _read(editor: Editor, data: Any, agent: str) -> AgentSettings:
    settings, team = settings_of(_entry(data, agent), NAMES), editor.team
    if agent not in team.config.by_id:
        raise NotFoundError(_UNKNOWN.reason(id=agent))
    persona = read_file(soul_file(team.folder.path, team.config.by_id[agent]))
    return AgentSettings(
        id=agent, revision=revision_of(settings, persona), persona=persona, settings=settings
    )


@router.get("/{agent}")
async def agent_settings(agent: str, editor: TheEditor) -> AgentSettings:
    """An agent's persona, and the settings that can be changed here."""
    return await asyncio.to_thread(lambda: _read(editor, editor.typed_config(), agent))


@router.post("")
async def new_agent(new: NewAgent, editor: TheEditor) -> AgentSettings:
    """Add an agent, with a persona to start from."""
    given, config = new.model_dump(exclude={"id"}), editor.team.config
    await editor.save(lambda: add_agent(editor.folder, config, new.id, given), "agent.add", new.id)
    return await agent_settings(new.id, editor)


@router.post("/{agent}")
async def change_agent(agent: str, given: AgentChange, editor: TheEditor) -> AgentSettings:
    """Change its persona or settings. They are in effect when this returns."""

    def change(data: Any) -> None:
        require_revision(given.revision, _read(editor, data, agent).revision)
        for other in data["agents"] if given.settings.get("default") else ():
            other.pop("default", None)
        change_settings(_entry(data, agent), given.settings, NAMES)

    def write() -> None:
        config = edit_values(editor.folder, change)
        if given.persona is not None:
            write_file(soul_file(editor.folder.path, config.by_id[agent]), given.persona)

    changed = [*["persona"] * (given.persona is not None), *given.settings]
    await editor.save(write, "agent.edit", agent, ", ".join(changed))
    return await agent_settings(agent, editor)


@router.post("/{agent}/remove", status_code=204)
async def remove_agent(agent: str, given: FromRevision, editor: TheEditor) -> None:
    """Also from others' `talks_to`. Its files stay. Refused while anything else names it."""

    def change(data: Any) -> None:
        require_revision(given.revision, _read(editor, data, agent).revision)
        data["agents"].remove(_entry(data, agent))
        if not data["agents"]:
            raise InputError(_LAST)
        for other in (*data["agents"], data.get("defaults", {})):
            asked = [str(each) for each in list_at(dict(other), "talks_to")]
            if agent in asked:
                other["talks_to"] = [each for each in asked if each != agent]

    await editor.save(lambda: edit_values(editor.folder, change), "agent.remove", agent)

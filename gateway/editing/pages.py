"""The pages under Settings."""

from fastapi import APIRouter, Request, Response

from agents.memory.notes import conversation_space, person_space
from agents.tools.toolbox import DEFAULT_TOOLS, GROUPS
from crewgate.message import LOCAL, LOCAL_CHAT, Address
from gateway.editing import agents, bindings, changes, notes, people, secrets, workflows
from gateway.editing.editor import TheEditor
from gateway.editing.entries import settings_of
from gateway.web.api import Before
from gateway.web.dependencies import TheAdmin, TheStore, TheTeam
from gateway.web.rendering import page
from orchestration.workflows.library import read_library

router = APIRouter(prefix="/settings")


@router.get("")
async def agents_page(request: Request) -> Response:
    return await page(request, "editing/agents")


@router.get("/agents/{agent}")
async def agent_page(agent: str, request: Request, editor: TheEditor) -> Response:
    found = await agents.agent_settings(agent, editor)
    defaults = editor.typed_config().get("defaults", {})
    inherited = settings_of({"tools": {"allow": DEFAULT_TOOLS}} | defaults, agents.NAMES)
    return await page(request, "editing/agent", agent=found, inherited=inherited, groups=GROUPS)


@router.get("/bindings")
async def bindings_page(request: Request, editor: TheEditor) -> Response:
    return await page(request, "editing/bindings", found=await bindings.bindings(editor))


@router.get("/people")
async def people_page(request: Request, editor: TheEditor) -> Response:
    return await page(request, "editing/people", people=await people.people(editor))


@router.get("/notes")
async def notes_page(
    request: Request,
    who: TheAdmin,
    store: TheStore,
    team: TheTeam,
    space: str = "",
    before: Before = 0,
) -> Response:
    found, config = await notes.list_notes(who, store, space, before), team.config
    names = {
        person_space(channel, each): person.name
        for person in config.people
        for channel, ids in person.ids.items()
        for each in ids[:1]
    }
    spaces = [
        space,
        conversation_space(Address(LOCAL, "main", LOCAL_CHAT, "group").room),
        *(f"agent:{agent.id}" for agent in config.agents if agent.memory == "agent"),
        *names,
        *(note.space for note in found.items),
    ]
    return await page(
        request,
        "editing/notes",
        found=found,
        space=space,
        names=names,
        spaces=list(dict.fromkeys(filter(None, spaces))),
        memories=notes.memory_names(team),
    )


@router.get("/memories/{name}")
async def memory_page(name: str, request: Request, team: TheTeam) -> Response:
    return await page(request, "editing/memory", file=await notes.memory_file(name, team))


@router.get("/workflows")
async def workflows_page(request: Request, team: TheTeam) -> Response:
    return await page(request, "editing/workflows", library=team.crew.part(read_library))


@router.get("/workflows/{name}")
async def workflow_page(name: str, request: Request, editor: TheEditor) -> Response:
    return await page(request, "editing/workflow", file=await workflows.workflow_file(name, editor))


@router.get("/secrets")
async def secrets_page(request: Request, editor: TheEditor) -> Response:
    return await page(request, "editing/secrets", secrets=await secrets.secrets(editor))


@router.get("/changes")
async def changes_page(
    request: Request, who: TheAdmin, store: TheStore, before: Before = 0
) -> Response:
    return await page(request, "editing/changes", found=await changes.changes(who, store, before))

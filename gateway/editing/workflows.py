"""Reads, checks, saves and removes workflow files."""

import asyncio
import re
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel, Field

from crewgate.errors import InputError, NotFoundError
from crewgate.files import YamlFile
from crewgate.phrases import Phrase, Reason
from gateway.editing import exposure
from gateway.editing.editor import Editor, TheEditor
from gateway.editing.text_files import read_file, write_file
from gateway.web.api import Body
from gateway.web.revisions import FromRevision, require_revision, revision_of
from orchestration.workflows.library import read_library, read_workflow, workflow_files
from store.audit import Action

router = APIRouter(prefix="/api/v1/settings/workflows", tags=["settings"])

_BAD_NAME = Reason(
    "A workflow's name holds up to 64 letters, digits, - and _.",
    "工作流的名称最多 64 个字符，只能包含字母、数字、- 和 _。",
)
_UNKNOWN = Phrase("There is no workflow `{name}`.", "没有工作流 `{name}`。")


class WorkflowFile(BaseModel):
    name: str
    revision: str = Field(description="Empty if there is no such file yet.")
    text: str


class WorkflowText(Body):
    text: str = Field(max_length=1_000_000)


class WorkflowChange(WorkflowText, FromRevision):
    pass


def _path(editor: Editor, name: str) -> Path:
    folder = editor.team.folder.path
    if found := next((each for each in workflow_files(folder) if each.stem == name), None):
        return found
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise InputError(_BAD_NAME)
    return folder / "workflows" / f"{name}.yaml"


def _read(editor: Editor, name: str) -> WorkflowFile:
    text = read_file(path := _path(editor, name))
    return WorkflowFile(name=name, revision=revision_of(text) if path.exists() else "", text=text)


def _check(editor: Editor, name: str, text: str) -> None:
    team, path = editor.team, _path(editor, name)
    new = read_workflow(team.crew, YamlFile(path.relative_to(team.folder.path), text))
    exposure.refuse_new_steps(team.config, team.crew.part(read_library).graphs.get(name), new)


@router.get("/{name}")
async def workflow_file(name: str, editor: TheEditor) -> WorkflowFile:
    """A workflow's file as it is typed, even if it has a fault."""
    return await asyncio.to_thread(_read, editor, name)


@router.post("/{name}/check", status_code=204)
async def check_workflow(name: str, given: WorkflowText, editor: TheEditor) -> None:
    """Saves nothing. A 400 has a line for each fault, which starts with `file:line:`."""
    await asyncio.to_thread(_check, editor, name, given.text)


@router.post("/{name}")
async def save_workflow(name: str, given: WorkflowChange, editor: TheEditor) -> WorkflowFile:
    """Replace the file, or with an empty `revision` add it. One with a fault is refused."""

    def write() -> None:
        require_revision(given.revision, _read(editor, name).revision)
        _check(editor, name, given.text)
        write_file(_path(editor, name), given.text)

    action: Action = "workflow.edit" if given.revision else "workflow.add"
    await editor.save(write, action, name)
    return await workflow_file(name, editor)


@router.post("/{name}/remove", status_code=204)
async def remove_workflow(name: str, given: FromRevision, editor: TheEditor) -> None:
    """Delete its file."""

    def remove() -> None:
        if not (revision := _read(editor, name).revision):
            raise NotFoundError(_UNKNOWN.reason(name=name))
        require_revision(given.revision, revision)
        _path(editor, name).unlink()

    await editor.save(remove, "workflow.remove", name)

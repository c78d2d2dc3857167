"""One save: checked as a whole team, written, put into effect, and recorded."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from crewgate.errors import CrewgateError, InputError
from crewgate.files import YamlFile
from crewgate.phrases import Reason
from gateway.core.principals import Principal
from gateway.editing import exposure
from gateway.reload import Reload
from gateway.team.folder import ConfigDraft, Folder
from gateway.team.loading import CurrentTeam, Team
from gateway.team.yaml_changes import plain_copy
from gateway.web.dependencies import part
from orchestration.workflows.library import read_library
from store import audit
from store.engine import Store

T = TypeVar("T")

_BREAKS = Reason("This would break a workflow:\n", "这样修改会使工作流出错：\n")
_NOT_IN_EFFECT = Reason(
    "It is saved, but not in effect, because a file has a fault:\n",
    "已保存，但因为有文件写错了，尚未生效：\n",
)


@dataclass(frozen=True)
class Editor:
    """Edits on behalf of one admin."""

    who: Principal
    store: Store
    current: CurrentTeam
    reload: Reload

    @property
    def team(self) -> Team:
        return self.current.team

    @property
    def folder(self) -> Folder:
        """The team's, where an edit of crewgate.yaml must also pass `check_draft`."""
        return replace(self.team.folder, check_draft=self.check_draft)

    def typed_config(self) -> Any:
        """crewgate.yaml as it is on disk, with no `${NAME}` filled in."""
        return plain_copy(YamlFile(self.team.folder.config_file).data() or {})

    def check_draft(self, draft: ConfigDraft) -> None:
        # First, since a validator's message may quote a value that has been filled in.
        exposure.refuse_new_references(self.typed_config(), draft)
        new = self.current.load(draft)
        exposure.refuse_new_commands(self.team.config, new.config)
        exposure.refuse_new_writing(self.team.folder.path, self.team.config, new.config)
        known = self.team.crew.part(read_library).faults
        faults = new.crew.part(read_library).faults
        if broken := [fault for name, fault in faults.items() if name not in known]:
            raise InputError(_BREAKS + Reason.verbatim("\n".join(broken)))

    @asynccontextmanager
    async def saving(
        self, action: audit.Action, subject: str, detail: str = ""
    ) -> AsyncIterator[None]:
        """The block writes files. If it does not raise, they are in effect when this ends."""
        try:
            yield
        except InputError as error:
            raise type(error)(self.within_folder(error.reason)) from None
        except OSError as error:
            why = Reason.quoted(str(error.strerror)).about(str(error.filename))
            raise CrewgateError(self.within_folder(why)) from None
        await self.reload.now()
        await self.store.run(audit.record, self.who.name, action, subject, detail)
        if fault := self.current.reload_error:
            raise CrewgateError(_NOT_IN_EFFECT + Reason.verbatim(fault))

    async def save(
        self, write: Callable[[], T], action: audit.Action, subject: str, detail: str = ""
    ) -> T:
        """Runs `write` on a thread, while no other edit does."""

        def alone() -> T:
            with self.folder.edit_lock():
                return write()

        async with self.saving(action, subject, detail):
            return await asyncio.to_thread(alone)

    def within_folder(self, reason: Reason) -> Reason:
        """With its files named as the team folder has them."""
        prefix = f"{self.team.folder.path}{os.sep}"
        return Reason(reason.en.replace(prefix, ""), reason.zh.replace(prefix, ""))


async def _editor(request: Request) -> Editor:
    return Editor(
        request.state.who, part(request, Store), part(request, CurrentTeam), part(request, Reload)
    )


TheEditor = Annotated[Editor, Depends(_editor)]

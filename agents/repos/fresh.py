"""A clone of one commit in a conversation of its own, which ends with it."""

import os
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from shlex import quote

from agents.files import disk
from agents.repos.clone import Clone, remove_tree
from agents.repos.config import as_script
from agents.repos.places import ORIGINS, all_clones
from agents.sandbox.running import MAX_KEPT
from agents.sandbox.shell import CommandResult
from agents.tools.output import cut
from agents.tools.tool import ToolContext, ToolError
from crewgate.phrases import Phrase, Reason

HOME_ARCHIVE = "home.tar"
_MARK, _ABANDONED_SECONDS = "fresh", 86400
_SETUP_FAILED = Phrase(
    "the setup of `{repo}`, `{command}`, failed with exit code {code}:\n{output}",
    "`{repo}` 的 setup `{command}` 失败，退出码 {code}：\n{output}",
)


class SetupFailed(ToolError):
    def __init__(self, reason: Reason, refused_hosts: tuple[str, ...]) -> None:
        super().__init__(reason)
        self.refused_hosts = refused_hosts


class FreshClone:
    def __init__(self, context: ToolContext, name: str, keep_paths: bool) -> None:
        scope = f"fresh clone:{secrets.token_hex(8)}"
        origin = replace(context.task.origin, scope=scope, project="", stage="")
        paths = context.agent.paths if keep_paths else {}
        agent = context.agent.model_copy(update={"repos": {name: "write"}, "paths": paths})
        own = replace(context, agent=agent, task=replace(context.task, origin=origin))
        self.clone, self._asker = Clone(own, name), context

    async def run(self, command: str, seconds: float | None = None) -> CommandResult:
        """The output goes through a file, so that a long one is kept where the asker can read it."""
        log, output = self.clone.context.home / "command.log", b""
        script = f"exec >{quote(str(log))} 2>&1\n{command}"
        ran = await self.clone.run(script, seconds, as_agent=True)
        with suppress(OSError), disk.reading(log) as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - MAX_KEPT))
            output = file.read(MAX_KEPT)
        text = cut(self._asker, output.decode(errors="replace").replace("\0", "\ufffd").rstrip())
        return replace(ran, output=f"{text}\n{ran.output}".strip())


@asynccontextmanager
async def fresh_clone(
    context: ToolContext,
    name: str,
    commit: str,
    packs: Path | None = None,
    *,
    keep_paths: bool = False,
    setup: bool = True,
) -> AsyncIterator[FreshClone]:
    """With `setup` done, or `ToolError`. The commit is in the mirror, or in the folder `packs`."""
    clone = (fresh := FreshClone(context, name, keep_paths)).clone
    top = all_clones(context.folder, clone.context.task.origin.scope)
    try:
        await _remove_abandoned(top.parent)
        (top / _MARK).mkdir(parents=True)
        await clone.create(await clone.mirror.base(), checkout=False, packs=packs)
        await clone.must_run(f"git checkout --quiet --force --detach {quote(commit)}")
        if setup and clone.repo.setup:
            await clone.must_run(unpack(name, HOME_ARCHIVE, "~"), as_agent=True)
            require_setup(clone, await fresh.run(as_script(clone.repo.setup)))
        yield fresh
    finally:
        await _remove(top)


def unpack(name: str, archive: str, target: str) -> str:
    """A command that adds what `setup` once installed, if anything, and replaces no file."""
    path = quote(f"../{ORIGINS}/{name}.setup/{archive}")
    return f"{{ [ ! -f {path} ] || tar -xf {path} --no-same-owner --skip-old-files -C {target}; }}"


def require_setup(clone: Clone, ran: CommandResult) -> None:
    if ran.code:
        output, command = Reason.quoted(ran.output[-4000:]), clone.repo.setup
        why = _SETUP_FAILED.reason(repo=clone.name, command=command, code=ran.code, output=output)
        raise SetupFailed(why, ran.refused)


async def _remove(top: Path) -> None:
    for suffix in ("", ".agents", top.suffix):
        await remove_tree(top.with_suffix(suffix))


async def _remove_abandoned(conversations: Path) -> None:
    """Those of a gateway that was killed."""
    for mark in list(conversations.glob(f"*.repos/{_MARK}")):
        with suppress(OSError):
            if mark.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                await _remove(mark.parent)

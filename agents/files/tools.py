"""`read`, `search`, `write`, `edit` and `apply_patch`.

Nothing here awaits between reading a file and writing it, so calls that run together lose no edit.
"""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from agents.files import disk
from agents.files.encodings import SAMPLE, decode_part, encoding_of, saved_as
from agents.files.patch import LINE_END, added_text, line_end_of, parse_patch, updated_text
from agents.files.policy import describe_paths, project_of
from agents.files.view import Files, as_tool_errors
from agents.media import keep_picture
from agents.pictures import BadPicture, image_suffix
from agents.tools.output import LONGEST, cut
from agents.tools.tool import Result, ToolContext, ToolError, ToolOutput, Toolset, make_tool

# Given the context, the project's name and the new text of its STATUS.yaml.
BoardWriter = Callable[[ToolContext, str, str], Awaitable[Result]]

_PAGE = 2 * LONGEST
_LARGEST_PICTURE = 50 << 20


@dataclass(frozen=True, slots=True)
class _Text:
    """A file's text, and the encoding that it is kept in."""

    text: str
    encoding: str = "utf-8"

    @classmethod
    def of(cls, files: Files, path: str) -> "_Text":
        encoding = encoding_of(data := files.read(path))
        try:
            return cls(data.decode(encoding), encoding)
        except UnicodeDecodeError:
            raise ToolError(f"{path} is not text, or some of its bytes are damaged.") from None

    def changed_to(self, path: str, text: str) -> "_Text":
        if not (code_page := saved_as(self.encoding)).startswith("utf"):
            added = "".join(sorted(set(text) - set(self.text)))
            if unfit := [c for c in added if not c.encode(code_page, "ignore")]:
                raise ToolError(
                    f"{path} is saved as {code_page}, which cannot hold {''.join(unfit[:20])!r}. "
                    "Nothing was changed. Use other characters, or `write` the file anew as UTF-8."
                )
        return _Text(text, self.encoding)

    def encoded(self, path: str) -> bytes:
        with as_tool_errors(path):
            return self.text.encode(self.encoding)


def _read_page(real: Path, path: str, offset: int) -> str | None:
    """None for an image."""
    with as_tool_errors(path), disk.reading(real) as file:
        size = os.fstat(file.fileno()).st_size
        if not 0 <= offset <= size:
            raise ToolError(f"{path} has {size} bytes, so there is no offset {offset}.")
        # From the file's start: a page by itself has no byte order mark, and may split a character.
        if image_suffix(start := file.read(SAMPLE + 1)):  # one more shows that it goes on
            return None
        encoding = encoding_of(start)
        offset -= offset % len(" ".encode(encoding))
        file.seek(offset)
        page = file.read(_PAGE)
    text, used = decode_part(page, encoding, is_last=offset + len(page) >= size)
    if "\0" in text or start.startswith(b"%PDF-"):
        raise ToolError(f"{path} is a binary file of {size} bytes, not text.")
    if "\ufffd" in text:
        text += f"\n[\ufffd stands for bytes that are not {encoding.upper()}.]"
    elif text and encoding != "utf-8":  # a command that opens the file must be told
        text += f"\n[Read as {encoding}.]"
    if (end := offset + used) < size:
        return f'{text}\n[{size - end} more bytes: read(path="{path}", offset={end})]'
    return text or "(empty)"


async def _read_image(files: Files, path: str) -> ToolOutput:
    data = await asyncio.to_thread(files.read, path, _LARGEST_PICTURE)
    try:
        with as_tool_errors(path):
            return ToolOutput(
                f"The image {path}:", (await keep_picture(files.policy.context, data),)
            )
    except BadPicture as why:
        raise ToolError(f"{path} cannot be shown: {why}.") from None


def _apply(files: Files, planned: Mapping[Path, tuple[str, _Text | None]]) -> str:
    """Write each path's text, or delete it for None. If a write fails, the others are undone."""
    done = []
    with ExitStack() as undo:
        for real, (path, text) in planned.items():
            if text is not None:
                old = files.read(path) if real.is_file() and not real.is_symlink() else None
                files.write(path, text.encoded(path))
                undo.callback(_restore, files, path, real, old)
                done.append(f"Wrote {path}")
        undo.pop_all()
    for real, (path, text) in planned.items():
        if text is None:
            with as_tool_errors(path):
                disk.remove(real)
            done.append(f"Deleted {path}")
    return "\n".join(done)


def _restore(files: Files, path: str, real: Path, old: bytes | None) -> None:
    with as_tool_errors(f"the patch failed, and {path} keeps its part of it"):
        disk.remove(real) if old is None else files.put(real, old)


class FileTools(Toolset):
    def __init__(self, skills: Mapping[str, str], board_writer: BoardWriter | None = None) -> None:
        """`skills` maps each agent's id to the list of its skills, as its instructions give it."""
        self._skills, self._board_writer = skills, board_writer
        self._tools = [
            make_tool(self.read, "group:fs", repeatable=True),
            make_tool(self.search, "group:fs", repeatable=True),
            make_tool(self.write, "group:fs", exact=True),
            *(make_tool(each, "group:fs") for each in (self.edit, self.apply_patch)),
        ]

    async def brief(self, context: ToolContext, offered: Collection[str]) -> str:
        has_own = bool(context.agent.runtime)  # a coding agent brings its file tools
        if not (has_own or {"read", "write", "edit", "exec", "process"}.intersection(offered)):
            return ""
        text = "Paths start in this conversation's folder."
        paths = describe_paths(context.agent, project_of(context))
        opened = [f"{path} ({how})" for path, how in paths.items() if path != context.agent.folder]
        text += f" The team's paths: {', '.join(opened)}." if opened else ""
        skills = self._skills[context.agent.id] if has_own or "read" in offered else ""
        return f"{text} All else is closed.\n\n{skills}".rstrip()

    async def read(self, context: ToolContext, path: str, offset: int = 0) -> Result:
        """Read a file, image or folder."""
        files = Files(context)
        with as_tool_errors(path):
            if (real := files.readable(path)).is_dir() or real == files.policy.home:
                return cut(context, "\n".join(files.listing(path))) or "(empty folder)"
        page = await asyncio.to_thread(_read_page, real, path, offset)
        return await _read_image(files, path) if page is None else page

    async def search(
        self, context: ToolContext, pattern: str = "", path: str = "", glob: str = ""
    ) -> Result:
        """Grep names and text."""
        from agents.files.search import search_files

        return await search_files(Files(context), pattern, path, glob)

    async def write(self, context: ToolContext, path: str, content: str) -> Result:
        """Write a file."""
        if path.endswith("/"):
            raise ToolError("name a file. The folders above it are made as needed.")
        return await self._save(Files(context), path, _Text(content))

    async def edit(
        self, context: ToolContext, path: str, old_text: str, new_text: str, all: bool = False
    ) -> Result:
        """Replace unique exact text, or `all`."""
        files = Files(context)
        files.writable(path)
        text = (before := _Text.of(files, path)).text
        old = f"(?:{LINE_END.pattern})".join(map(re.escape, LINE_END.split(old_text)))
        around = re.split(old, text) if old else [text]
        if not (count := len(around) - 1):
            raise ToolError(
                f"`old_text` is not in {path}. Read the file, and copy the text exactly."
            )
        if count > 1 and not all:
            raise ToolError(
                f"`old_text` is in {path} {count} times. Give more of it, or set `all`."
            )
        new = LINE_END.sub(line_end_of(text), new_text)
        return await self._save(files, path, before.changed_to(path, new.join(around)))

    async def apply_patch(self, context: ToolContext, input: str) -> Result:
        """Per file `*** Add File: path` (+lines), Delete, or Update (`@@`, context, -/+ lines)."""
        files = Files(context)
        planned: dict[Path, tuple[str, _Text | None]] = {}  # all is checked before any is written
        for change in parse_patch(input):
            real = files.writable(change.path)
            if change.action == "Add":
                planned[real] = change.path, _Text(added_text(change))
                continue
            if change.action == "Update":
                before = planned[real][1] if real in planned else _Text.of(files, change.path)
                before = before or _Text("")
                after = before.changed_to(change.path, updated_text(change, before.text))
                target = change.move_to or change.path
                planned[files.writable(target)] = target, after
                if files.writable(target) == real:
                    continue
            if not real.is_file():
                raise ToolError(f"{change.path} is not a file that you can delete or move.")
            planned[real] = change.path, None
        for real, (path, text) in planned.items():
            if files.policy.board_of(real):
                if text is None or len(planned) > 1:
                    raise ToolError(f"{path} can only be updated, in a patch of its own.")
                return await self._save(files, path, text)
            if text:
                text.encoded(path)
            if real.is_dir() or any(each.is_file() or each in planned for each in real.parents):
                raise ToolError(f"{path} is a folder, or lies below a file.")
        return _apply(files, planned)

    async def _save(self, files: Files, path: str, text: _Text) -> Result:
        data = text.encoded(path)
        if self._board_writer and (project := files.policy.board_of(files.writable(path))):
            return await self._board_writer(files.policy.context, project, text.text)
        files.write(path, data)
        return f"Wrote {path} ({len(data)} bytes)."

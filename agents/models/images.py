"""Which of a history's pictures go to the model."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agents.pictures import BadPicture, parts_of, save_parts
from crewgate.folders import stored_path
from store.journal_entries import Entry, ResponseEntry, ResultEntry, TextEntry

_MAX_PICTURES = 8
MAX_PARTS = 20

_left_whole: set[Path] = set()  # these could not be shrunk, so the provider judges them


@dataclass(frozen=True, slots=True)
class PromptImage:
    """One image in a request: a picture, or a part of a long one."""

    source: tuple[int, int, str]  # `entry_key` its entry
    number: int  # of the picture in its entry
    file: Path


def entry_key(entry: Entry) -> tuple[int, int, str]:
    """Identifies an entry, which has no id until it is committed."""
    return entry.task, entry.turn, entry.call if isinstance(entry, ResultEntry) else entry.kind


def prompt_images(entries: Sequence[Entry], team_folder: Path) -> list[PromptImage]:
    images: list[PromptImage] = []
    for entry, number, picture in reversed(_latest(entries, team_folder)):
        files = parts_of(picture) or ([picture] if picture.is_file() else [])
        if len(images) + len(files) > MAX_PARTS:
            break
        images[:0] = (PromptImage(entry_key(entry), number, file) for file in files)
    return images


async def images_to_send(entries: Sequence[Entry], team_folder: Path) -> list[PromptImage]:
    """`prompt_images`, after shrinking those that were stored at their full size."""
    for _, _, picture in _latest(entries, team_folder):
        if picture.is_file() and picture not in _left_whole and not parts_of(picture):
            try:
                data = await asyncio.to_thread(picture.read_bytes)
                await save_parts(picture, data, picture.stat().st_mtime)
            except (BadPicture, OSError):
                _left_whole.add(picture)
    return prompt_images(entries, team_folder)


def _latest(entries: Sequence[Entry], team_folder: Path) -> list[tuple[Entry, int, Path]]:
    """The last few pictures, or as many as this task was sent at once. None that a model refused."""
    found: list[tuple[Entry, int, str]] = []
    most = _MAX_PICTURES
    for entry in entries:
        if isinstance(entry, ResponseEntry) and entry.images_refused:
            found.clear()
        elif isinstance(entry, TextEntry) and entry.images:
            found += ((entry, number, name) for number, name in enumerate(entry.images))
            if entry.task == entries[-1].task:
                most = max(most, len(entry.images))
    return [(e, n, stored_path(team_folder, name)) for e, n, name in found[-most:]]

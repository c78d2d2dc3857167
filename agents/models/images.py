"""Which of a history's pictures go to the model."""

from collections.abc import Sequence
from pathlib import Path

from agents.models.messages import images_shown
from store.journal import Entry

Shown = str


async def images_to_send(entries: Sequence[Entry], team_folder: Path) -> list[Shown]:
    return images_shown(entries)

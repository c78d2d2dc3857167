"""Where a conversation's files live. Nothing in one scope's folder is visible from another."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from agents.files import disk
from crewgate.folders import STATE_NAME

CONVERSATIONS = f"{STATE_NAME}/conversations"
INBOX = "inbox"
KEPT = "kept"  # in an agent's folder: long outputs, pictures that it saw and files that it posted
SESSIONS = "sessions"  # in an agent's folder: a coding agent's home for each conversation


def scope_folder(team_folder: Path, scope: str) -> Path:
    """Not created until something is put in it."""
    name = hashlib.sha256(scope.encode()).hexdigest()[:20]
    return _all_scopes(team_folder) / name


def agent_folder(team_folder: Path, scope: str, agent: str) -> Path:
    """What one agent keeps in a conversation, out of sight of the others there."""
    return scope_folder(team_folder, scope).with_suffix(".agents") / agent


def receive(home: Path, name: str, data: bytes | IO[bytes]) -> None:
    """Save a file in a scope's inbox. If an agent made `inbox` a file or link, rename that."""
    inbox = home / INBOX
    if inbox.is_symlink() or inbox.is_file():
        with suppress(FileNotFoundError):
            inbox.rename(f"{inbox}.{secrets.token_hex(3)}")
    disk.copy_to(inbox / name, BytesIO(data) if isinstance(data, bytes) else data)


def drop_old_files(team_folder: Path, cutoff: float, earlier: Mapping[str, float]) -> None:
    """Delete attachments, kept copies and sessions from before then, but no agent's work. It blocks.

    `earlier` gives some scopes cutoffs of their own.
    """
    scopes = _all_scopes(team_folder)
    own = {scope_folder(team_folder, scope).name: at for scope, at in earlier.items()}
    for inbox in scopes.glob(f"{'?' * 20}/{INBOX}"):
        _drop_from(inbox, own.get(inbox.parent.name, cutoff))
    for folder in scopes.glob(f"*.agents/*/{KEPT}/*"):
        _drop_from(folder, own.get(folder.parents[2].stem, cutoff))
        with suppress(OSError):
            folder.rmdir()
    for home in scopes.glob(f"*.agents/*/{SESSIONS}/*"):
        with suppress(OSError):
            if home.lstat().st_mtime < own.get(home.parents[2].stem, cutoff):
                shutil.rmtree(home)


def _drop_from(folder: Path, cutoff: float) -> None:
    for name in disk.names_in(folder):
        with suppress(OSError):
            if os.lstat(folder / name).st_mtime < cutoff:
                disk.remove(folder / name)


def _all_scopes(team_folder: Path) -> Path:
    return (team_folder / CONVERSATIONS).resolve()

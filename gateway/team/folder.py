"""The team folder: where it is, its variables, and the state kept in it."""

import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from crewgate.atomic import write_whole
from crewgate.errors import CrewgateError, InputError
from crewgate.folders import CONFIG_NAME as CONFIG_NAME
from crewgate.folders import ENV_NAME, find_team_folder, state_folder
from crewgate.phrases import Reason
from crewgate.text import read_text
from crewgate.variables import read_variables

NODE_HEADER = "crewgate-node"  # in which a node gives the id that its file in `nodes` holds
CONSENT_KEY = "consent.key"  # seals people's tokens; no backup holds it


class FolderBusy(CrewgateError):
    pass


@dataclass(frozen=True)
class ConfigDraft:
    """What crewgate.yaml and .env are about to become."""

    text: str
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Folder:
    path: Path
    # Sees each edit before it is written, and raises to refuse it.
    check_draft: Callable[[ConfigDraft], object] = field(default=lambda _: None, compare=False)

    @classmethod
    def find(cls, given: Path | None = None) -> "Folder":
        return cls(find_team_folder(given))

    @property
    def config_file(self) -> Path:
        return self.path / CONFIG_NAME

    @property
    def env_file(self) -> Path:
        return self.path / ENV_NAME

    @property
    def state(self) -> Path:
        return state_folder(self.path)

    @property
    def database_file(self) -> Path:
        return self.state / "crewgate.db"

    @property
    def url_file(self) -> Path:
        """Holds the address of the server while one runs."""
        return self.state / "url"

    @property
    def nodes(self) -> Path:
        """Holds a file for each running node of a cluster, with its id and its address."""
        return self.state / "nodes"

    def require_team(self) -> None:
        if not self.config_file.is_file():
            raise InputError(
                Reason(
                    f"{self.config_file} does not exist. Write one with `crewgate init`.",
                    f"{self.config_file} 不存在。可用 `crewgate init` 生成。",
                )
            )

    def variables(self) -> dict[str, str]:
        return read_variables(self.path)

    def token(self) -> str:
        """`CREWGATE_TOKEN`, or one that is generated once and kept."""
        if given := self.variables().get("CREWGATE_TOKEN"):
            return given
        return self.secret("token")

    def secret(self, name: str) -> str:
        """32 random bytes in base64, generated once and kept in the state folder."""
        path = self.state / name
        with FileLock(self.state / f"{name}.lock"):
            if not (path.is_file() and path.stat().st_size):
                write_whole(path, secrets.token_urlsafe(32).encode(), 0o600)
        return read_text(path).strip()

    def edit_lock(self) -> FileLock:
        """Held from reading a file to writing it, so that two edits never undo each other."""
        return FileLock(self.state / "edit.lock", is_singleton=True)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held by the one process that may run this folder's tasks."""
        lock = FileLock(self.state / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise FolderBusy(
                f"Another crewgate is already running on {self.path}. Stop it, or use --dir."
            ) from None
        try:
            self.url_file.unlink(missing_ok=True)  # left by a crash
            yield
        finally:
            self.url_file.unlink(missing_ok=True)
            lock.release()

"""Project boards: the tools for them, and their files."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from agents.files.tools import BoardWriter
from agents.tools.tool import Toolset
from crewgate.errors import InputError
from gateway.core.capability import Capability
from gateway.core.changes import Changes
from gateway.team.loading import CurrentTeam, Team
from gateway.workflows.status_files import StatusFileSync
from orchestration.crew import Crew
from orchestration.workflows import status_file
from orchestration.workflows.project_tools import ProjectTools
from store.engine import Store, StoreUnavailable

_NEAR_MISSES = ("status.yaml", "status.yml", "status.yaml.txt")


def board_writer(crew: Crew) -> BoardWriter:
    """What the file tools call when an agent writes a STATUS.yaml."""
    return crew.part(ProjectTools).file_written


class Boards(Capability):
    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._new_sync = partial(StatusFileSync, store, current, changes)

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        """A broken file must not keep the gateway from starting, so it is only a warning."""
        for path in sorted((team.crew.folder / "projects").glob("[!.]*/*")):
            try:
                if path.name != status_file.NAME:
                    if path.name.lower() in _NEAR_MISSES:
                        yield f"{path} is not read. For a board, name it {status_file.NAME}."
                elif (text := status_file.read(path)).strip():
                    status_file.validate(team.crew, path, text)
            except InputError as error:
                yield str(error)

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        return [crew.part(ProjectTools)]

    async def run(self) -> None:
        await self._new_sync().run()

    async def close(self) -> None:
        with suppress(StoreUnavailable):
            await self._new_sync().catch_up()

"""Project boards: the tools for them, and their files."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from agents.tools.tool import Toolset
from crewgate.errors import InputError
from gateway.core.capability import Capability
from gateway.team.loading import Team
from gateway.tools.files_and_shell import FileAndShellTools
from gateway.workflows.status_files import StatusFileSync
from orchestration.crew import Crew
from orchestration.workflows import status_file
from orchestration.workflows.project_tools import ProjectTools
from store.engine import StoreUnavailable

_NEAR_MISSES = ("status.yaml", "status.yml", "status.yaml.txt")


class Boards(Capability):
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
        projects = ProjectTools(crew)
        self.gateway.feature(FileAndShellTools).board_writer = projects.file_written
        return [projects]

    async def run(self) -> None:
        await StatusFileSync(self.gateway).run()

    async def close(self) -> None:
        with suppress(StoreUnavailable):
            await StatusFileSync(self.gateway).catch_up()


FEATURE = Boards

"""Project boards: the tools for them, and their files."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from agents.tools.tool import Kit
from crewgate.errors import InputError
from gateway.features import Feature
from gateway.features.workbench import Workbench
from gateway.team.loading import Team
from gateway.team.status_files import Mirror
from orchestration.crew import Crew
from orchestration.graphs import status_file
from orchestration.graphs.project_tools import Projects
from store.engine import StoreUnavailable

_NEAR_MISSES = ("status.yaml", "status.yml", "status.yaml.txt")


class Boards(Feature):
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

    def kits(self, crew: Crew) -> Iterable[Kit]:
        projects = Projects(crew)
        self.gateway.feature(Workbench).board_writer = projects.file_written
        return [projects]

    async def run(self) -> None:
        await Mirror(self.gateway).run()

    async def close(self) -> None:
        with suppress(StoreUnavailable):
            await Mirror(self.gateway).catch_up()


FEATURE = Boards

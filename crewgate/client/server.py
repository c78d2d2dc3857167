"""Finds the running gateway and calls it. A call holds its own connection, so nothing is closed."""

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

from yarl import URL

from crewgate.client.api import Unreachable, call_api, checked_url, open_http
from crewgate.folders import STATE_NAME, find_team_folder
from crewgate.variables import read_variables


class Location(NamedTuple):
    url: str
    token: str
    is_here: bool = False  # it is the team folder's own server, so no proxy applies


@dataclass(frozen=True)
class Server:
    url: str | None = None
    token: str | None = field(default=None, repr=False)
    folder: str | os.PathLike[str] | None = None

    def locate(self) -> Location:
        """As it is now: a restarted server may have another port."""
        if self.url and self.token:
            return Location(self.url, self.token)
        folder = find_team_folder(self.folder)
        variables = read_variables(folder)

        def setting(name: str) -> str | None:
            return variables.get(f"CREWGATE_{name}")

        def state(name: str) -> str:
            path = folder / STATE_NAME / name
            return path.read_text().strip() if path.is_file() else ""

        if not (token := self.token or setting("TOKEN") or state("token")):
            raise Unreachable(
                f"No gateway has run on {folder}. Start `crewgate serve`, or set CREWGATE_DIR, "
                "or CREWGATE_URL and CREWGATE_TOKEN."
            )
        if url := self.url or setting("URL"):
            return Location(url, token)
        if url := state("url"):
            return Location(url, token, is_here=True)
        if (port := setting("PORT") or "8080") == "0":
            raise Unreachable(f"No gateway is running on {folder}. Start `crewgate serve`.")
        host = setting("HOST") or "127.0.0.1"
        return Location(
            str(URL.build(scheme="http", host=host, port=int(port))), token, is_here=True
        )

    async def call(self, method: str, *path: str, body: Any = None, **query: str | float) -> Any:
        url, token, is_here = self.locate()
        route = "".join(f"/{quote(part, safe='').replace('.', '%2E')}" for part in path)
        async with open_http(checked_url(url, "The gateway's URL"), token, is_here=is_here) as http:
            return await call_api(http, method, route, body, params=query)

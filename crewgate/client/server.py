"""Finds the running gateway and calls it. A call holds its own connection, so nothing is closed."""

import json
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
from yarl import URL

from crewgate.errors import CrewgateError, InputError, NotFoundError
from crewgate.folders import STATE_NAME, find_team_folder
from crewgate.network.connector import NEVER_SENT, Connector, cause_of
from crewgate.variables import read_variables

_TIMEOUT = aiohttp.ClientTimeout(total=90, sock_connect=10)
_NEVER_SENT = (*NEVER_SENT, aiohttp.InvalidURL)
_ERRORS = {400: InputError, 404: NotFoundError, 413: InputError}


class Unreachable(CrewgateError):
    """The gateway is not running, or not ready."""

    def __init__(self, reason: str, in_doubt: bool = False) -> None:
        super().__init__(reason)
        self.in_doubt = in_doubt  # the call may have taken effect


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
        base, token, is_here = self.locate()
        if not base.startswith(("http://", "https://")):
            raise InputError("Write the gateway's URL with http:// or https:// at its start.")
        route = "/".join(quote(part, safe="") for part in path)
        url = URL(f"{base.rstrip('/')}/api/v1/{route}", encoded=True).with_query(query)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        data = None if body is None else _as_json(body)
        try:
            async with (
                aiohttp.ClientSession(
                    connector=None if is_here else Connector(), timeout=_TIMEOUT
                ) as http,
                http.request(
                    method, url, data=data, headers=headers, allow_redirects=False
                ) as response,
            ):
                answer = await response.json() if "json" in response.content_type else None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unreachable(
                f"Cannot reach the gateway at {base} ({cause_of(error)}). "
                "Is `crewgate serve` running?",
                in_doubt=not isinstance(error, _NEVER_SENT),
            ) from None
        if response.status == 204 or (response.status < 300 and answer is not None):
            return answer
        if response.status == 401:
            raise CrewgateError(f"The gateway at {base} refused the token. Check CREWGATE_TOKEN.")
        detail = answer.get("detail") if isinstance(answer, dict) else None
        detail = detail or f"{base} answered HTTP {response.status}, and not as a gateway does."
        if response.status >= 500:
            raise Unreachable(detail, in_doubt=True)
        raise _ERRORS.get(response.status, CrewgateError)(detail)


def _as_json(body: Any) -> bytes:
    try:
        return json.dumps(body, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"JSON cannot hold this: {error}") from None

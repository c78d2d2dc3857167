"""Git's own HTTP server behind a token, as a forge would run it."""

import asyncio
import os
from base64 import b64encode
from subprocess import PIPE

from aiohttp import web

from tests.support.wire import LocalServer


class GitServer(LocalServer):
    """Serves the repositories in `root`. What `await intercept(request)` returns is sent instead."""

    def __init__(self, root, token):
        super().__init__()
        self._root, self.token, self.intercept = root, token, None
        self.app.router.add_route("*", "/{path:.*}", self._serve)

    async def _serve(self, request):
        login = b64encode(f"x-access-token:{self.token}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {login}":
            return web.Response(status=401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        if self.intercept and (response := await self.intercept(request)) is not None:
            return response
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self._root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "bot",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.content_type,
        }
        body = await request.read()
        child = await asyncio.create_subprocess_exec(
            "git", "http-backend", env=env, stdin=PIPE, stdout=PIPE
        )
        head, _, content = (await child.communicate(body))[0].partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        status = int(headers.pop("Status", "200")[:3])
        return web.Response(status=status, headers=headers, body=content)

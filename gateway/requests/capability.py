"""Traces of requests, and the ways to stop, continue and retry one."""

from gateway.core.capability import Capability, Routers
from gateway.requests.commands import COMMANDS
from gateway.requests.stop_command import STOP_COMMANDS


class Requests(Capability):
    commands = (*STOP_COMMANDS, *COMMANDS)

    def routes(self) -> Routers:
        from gateway.requests import routes

        return [routes.router]

    def pages(self) -> Routers:
        from gateway.requests import pages

        return [pages.router]

"""Commands and routes that admit people. `core/intake/admission.py` makes the pairing codes."""

from gateway.access.commands import COMMANDS
from gateway.core.capability import Capability, Routers


class Access(Capability):
    commands = COMMANDS

    def routes(self) -> Routers:
        from gateway.access import routes

        return [routes.router]

"""The team's agents, in the API and the console."""

from gateway.core.capability import Capability, Routers


class Teammates(Capability):
    def routes(self) -> Routers:
        from gateway.teammates import routes

        return [routes.router]

    def pages(self) -> Routers:
        from gateway.teammates import pages

        return [pages.router]

"""The accounts' webhooks, and their health in the API and the console."""

from gateway.core.capability import Capability, Routers


class Platforms(Capability):
    def routes(self) -> Routers:
        from gateway.platforms import routes

        return [routes.router]

    def open_routes(self) -> Routers:
        from gateway.platforms import webhooks

        return [webhooks.open_router]

    def pages(self) -> Routers:
        from gateway.platforms import pages

        return [pages.router]

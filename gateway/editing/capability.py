"""The operations and pages that edit the team."""

from gateway.core.capability import Capability, Routers


class Editing(Capability):
    def routes(self) -> Routers:
        from gateway.editing import agents, bindings, changes, notes, people, secrets, workflows

        parts = (agents, bindings, people, notes, workflows, secrets, changes)
        return [each.router for each in parts]

    def pages(self) -> Routers:
        from gateway.editing import pages

        return [pages.router]

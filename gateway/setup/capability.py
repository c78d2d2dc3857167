"""The set-up page and its operations. The CLI's `connect` and `init` take the same steps."""

from typing import TYPE_CHECKING

from gateway.core.capability import Capability, Routers

if TYPE_CHECKING:
    from gateway.setup.scan import Scan


class Setup(Capability):
    scan: "Scan | None" = None  # the latest QR code on this node

    def routes(self) -> Routers:
        from gateway.setup import routes

        return [routes.router]

    def pages(self) -> Routers:
        from gateway.setup import pages

        return [pages.router]

    async def close(self) -> None:
        if self.scan:
            await self.scan.close()

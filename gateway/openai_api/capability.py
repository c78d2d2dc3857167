"""Serves OpenAI's chat API under /v1."""

from gateway.core.capability import Capability, Routers


class OpenAiApi(Capability):
    def routes(self) -> Routers:
        from gateway.openai_api import routes

        return [routes.router]

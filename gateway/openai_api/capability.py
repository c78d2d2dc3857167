"""Serves OpenAI's chat API under /v1."""

from gateway.core.capability import Capability, Routers

CHAT_PREFIX = "openai-"  # starts the names of its local chats


class OpenAiApi(Capability):
    def routes(self) -> Routers:
        from gateway.openai_api import routes

        return [routes.router]

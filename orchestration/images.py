"""The `image_generate` tool, for providers with an OpenAI-style images endpoint."""

import base64
from typing import Any
from urllib.parse import urlsplit

from agents.files.view import Files
from agents.media import file_name
from agents.pictures import image_suffix
from agents.services import ImageService
from agents.tools.tool import Commit, ToolContext, ToolError, Toolset, make_tool
from orchestration.crew import Crew
from orchestration.messaging import post_now
from store.sql import Tx
from store.tasks import TurnPayload


class ImageTools(Toolset):
    def __init__(self, crew: Crew, service: ImageService) -> None:
        self._crew, self._service = crew, service
        self._tools = [make_tool(self.image_generate, "group:media")]

    async def image_generate(
        self, context: ToolContext, prompt: str, size: str = ""
    ) -> Commit | str:
        """Make an image and save it. `size` is such as 1024x1024."""
        if not prompt.strip():
            raise ToolError("`prompt` is empty.")
        data = await self._bytes(context, await self._ask(context, prompt, size))
        if not (suffix := image_suffix(data)):
            raise ToolError("the provider's answer is not an image.")
        files, name = Files(context), file_name("image", suffix)
        files.write(name, data)
        if not TurnPayload.of(context.task).speaks:
            return f"Saved as {name}"
        copy = files.keep(name, data)

        def post(tx: Tx) -> str:
            post_now(tx, self._crew, context, context.task.origin.address, "", [copy])
            return f"Saved as {name} and posted in this chat."

        return Commit(post)

    async def _ask(self, context: ToolContext, prompt: str, size: str) -> Any:
        import openai

        models, model = self._crew.models, self._service.model
        if missing := (where := models.endpoint(model)).missing_variable:
            raise ToolError(f"image generation is not set up: {missing} is missing from .env.")
        try:
            async with models.metered(
                context.store, context.task, model, purpose="image", cost=self._service.price
            ) as call:
                answer = await models.client(model).images.generate(
                    model=model.partition("/")[2], prompt=prompt, size=size or openai.omit
                )
                usage = getattr(answer, "usage", None)
                call.input_tokens = getattr(usage, "input_tokens", None) or 0
                call.output_tokens = getattr(usage, "output_tokens", None) or 0
        except openai.AuthenticationError:
            raise ToolError(f"{model} refused the API key.") from None  # its words quote the key
        except openai.APIError as error:
            reason = where.without_secrets(error.message)
            raise ToolError(f"{model}: {reason[:300]}") from None
        if not (images := getattr(answer, "data", None)):
            raise ToolError(f"{model} returned no image.")
        return images[0]

    async def _bytes(self, context: ToolContext, image: Any) -> bytes:
        if image.b64_json:
            return base64.b64decode(image.b64_json)
        from agents.web.fetch import download

        # A provider on a private network may serve its images itself.
        provider = urlsplit(self._crew.models.endpoint(self._service.model).base_url).netloc
        hosts = (*context.agent.hosts, provider.rpartition("@")[2])
        return (await download(hosts, image.url or "")).body

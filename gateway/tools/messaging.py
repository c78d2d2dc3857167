"""Messages between agents, posts with files, and generated images."""

from collections.abc import Iterator

from agents.models.providers import SCRIPT, endpoint
from agents.tools.tool import Toolset
from agents.tools.toolbox import allows
from crewgate.phrases import Reason
from crewgate.schema import Invalid, under_key
from gateway.core.capability import Capability
from gateway.team.loading import Team
from orchestration.crew import Crew
from orchestration.images import ImageTools
from orchestration.messaging import MessageTool
from orchestration.sessions import SessionTools


def _check_places(team: Team) -> None:
    for index, agent in enumerate(team.config.agents):
        for name, place in agent.posts_to.items():
            with under_key("agents", index, "posts_to", name):
                team.config.address_of(place)


def _check_image_model(team: Team, model: str) -> None:
    at, (provider, _, name) = ("services", "image", "model"), model.partition("/")
    if not name:
        raise Invalid(
            Reason(
                "write it as provider/model, such as openai/gpt-image-2",
                "请写成“服务商/模型”，例如 openai/gpt-image-2",
            ),
            *at,
        )
    team.config.require_provider(model, *at)
    given = team.config.providers.get(provider)
    if provider == SCRIPT or endpoint(provider, given, team.crew.variables).api != "openai":
        raise Invalid(
            Reason(
                f"`{provider}` has no OpenAI-style images endpoint",
                f"`{provider}` 没有 OpenAI 格式的图片接口",
            ),
            *at,
        )


class Messaging(Capability):
    @classmethod
    def load(cls, team: Team) -> None:
        _check_places(team)
        if image := team.config.services.image:
            _check_image_model(team, image.model)

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for agent in team.config.agents:
            wants_images = {"image_generate", "group:media"} & {*(agent.tools.allow or ())}
            if wants_images and not team.config.services.image:
                yield f"{agent.id} is not offered image_generate until `services.image` is set."
            if agent.posts_to and not (agent.tools.allow and allows(agent, "message")):
                yield f"{agent.id} has posts_to but may not use `message` there. Allow that tool."

    def toolsets(self, crew: Crew) -> Iterator[Toolset]:
        yield from (SessionTools(crew), MessageTool(crew))
        if image := crew.config.services.image:
            yield ImageTools(crew, image)

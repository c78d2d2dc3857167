"""The board named comic: its state, its file and its tools."""

from ruamel.yaml import YAML

from tests.simulators.model import call
from tests.support.wire import until

FILE = "projects/comic/STATUS.yaml"


def on_file(site):
    path = site.path / FILE
    data = YAML(typ="safe").load(path.read_text()) if path.exists() else None
    return {name: stage.get("status") for name, stage in (data or {"stages": {}})["stages"].items()}


async def board(site, state=None):
    async def found():
        response = await site.http.get("/api/v1/projects/comic")
        return response.is_success and state in (None, response.json()["state"]) and response.json()

    return await until(found)


async def use(site, model, tool, agent="lead"):
    """What the agent is told when it calls the tool from a chat of its own."""
    stages = model.answer

    def reply(asked):
        if "use the tool" not in asked.everything or "[Project" in asked.everything:
            return stages(asked)
        return asked.results[0] if asked.results else tool

    model.answer = reply
    posts = await site.chat("use the tool", agent=agent)
    model.answer = stages
    return next(post["text"] for post in posts[::-1] if post["author"] == agent)


def update(stage, **keys):
    return call("project_update", name="comic", stage=stage, **keys)

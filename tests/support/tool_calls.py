"""Has the fake model call tools, through the real gateway."""

import shutil

from agents.tools.tool import ToolContext
from store import tasks
from tests.simulators.model import call
from tests.support.wire import need

EVERYTHING = {"allow": ["group:fs", "group:runtime"]}


async def start(site, *others, **settings):
    need(shutil.which("bwrap"), "bubblewrap")
    agents = [{"id": "dev", "tools": EVERYTHING, "talks_to": "*"} | settings, *others]
    return await site.configure(agents).start()


async def use(site, *calls, agent=None, chat=""):
    """The results of calls that are made in one response. Agents share each `chat`."""
    site.model.answer = lambda asked: "done" if asked.results else list(calls)
    await site.chat(f"@{agent} go" if agent else "go", chat=chat)
    return site.model.asked[-1].results


async def one(site, name, /, agent=None, chat="", **arguments):
    (result,) = await use(site, call(name, **arguments), agent=agent, chat=chat)
    return result


async def sh(site, command, **more):
    return await one(site, "exec", command=command, **more)


def passed(result):
    return result.endswith("[exit code 0]")


async def last_context(site):
    gateway = site.gateway
    ((row,),) = site.rows("SELECT max(id) FROM tasks")
    task, config = await gateway.store.run(tasks.get, row), gateway.team.config
    return ToolContext(config, site.path, config.by_id[task.agent], task, gateway.store)
